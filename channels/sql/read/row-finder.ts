import { type Finder, RecordError } from 'millrace';
import { show } from 'millrace/kit';
import type { Database } from '../database.ts';
import type { Result } from '../dialect.ts';
import { list, q, raw } from '../statement.ts';
import type { Column, Table } from '../table.ts';

/** Each row that is found is compared with half of them. */
export const KEYS_AT_ONCE = 200;

/** Finds a table's rows by one column. The database says which key a row belongs to, since only it knows what is equal. */
export class RowFinder<Row> implements Finder<unknown, Row> {
  readonly #database: Database;
  readonly #table: Table;
  readonly #column: Column;

  constructor(database: Database, table: Table, column: string) {
    this.#database = database;
    this.#table = table;
    this.#column = table.columns.get(column, 'the look-up by');
  }

  readonly find = async (keys: unknown[]): Promise<(Row | undefined)[]> => {
    const found = keys.map((): Row | undefined => undefined);
    // Of keys that are equal to the database, such as 'a' and 'A', one query answers only the first.
    for (let open = [...keys.keys()]; open.length > 0;) {
      const { columns, rows } = await this.#select(open.map((index) => keys[index]));
      if (rows.length === 0) break;
      const names = columns.slice(1).map(({ name }) => name);
      for (const [at, ...cells] of rows) {
        const index = open[at as number]!;
        if (found[index])
          throw new RecordError(
            `${this.#table.name} has several rows whose ${this.#column.name} is ${show(keys[index])}`,
          );
        found[index] = Object.fromEntries(names.map((name, place) => [name, cells[place]])) as Row;
      }
      open = open.filter((index) => !found[index]);
    }
    return found;
  };

  close(): Promise<void> {
    return this.#database.close();
  }

  async #select(keys: unknown[]): Promise<Result> {
    const database = this.#database;
    const column = this.#column;
    const values = keys.map((key) => database.dialect.bind(key, column));
    const cases = values.map((value, at) => q`WHEN ${column.sql} = ${value} THEN ${raw(String(at))}`);
    // One row more than there are keys is enough to show that a key has several.
    const query = q`SELECT CASE ${list(cases, ' ')} END, millrace_row.* FROM ${this.#table.sql} AS millrace_row
      WHERE ${column.sql} IN (${list(values)}) LIMIT ${raw(String(keys.length + 1))}`;
    const result = await database.use((session) =>
      session.read(query).catch((error: unknown) => database.asRowFault(error) ?? Promise.reject(error)),
    );
    if (result instanceof RecordError) throw result;
    return result;
  }
}
