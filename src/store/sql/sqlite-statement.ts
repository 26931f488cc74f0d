import type { Database, Statement } from 'better-sqlite3';
import type { Outcome, Row, Step } from './sql-database.ts';
import type { Dialect } from './statements.ts';

/** A statement runs once for each item of its lists, and a transaction that writes has the whole file to itself. */
export const SQLITE: Dialect = {
  text: 'TEXT',
  smallRows: 'WITHOUT ROWID',
  greatest: 'max',
  figure: (expression) => expression,
  rows: (expressions) => `VALUES (${expressions})`,
  anyOf: (list) => `:${list}`,
  bounded: (columns, _, rest) => `SELECT ${columns} ${rest}`,
  unlessLocked: '',
  hold: (condition) => `SELECT 1 FROM millrace_lanes WHERE ${condition}`,
  awaitTurn: undefined,
};

export class SqliteStatement {
  readonly #statement: Statement;
  /** The driver gives a lone value much faster than a row. */
  readonly #gives: 'nothing' | 'value' | 'row';
  /** For each parameter, the name of its value, or the query that gives it. */
  readonly #sources: (string | SqliteStatement)[] = [];

  constructor(db: Database, text: string) {
    const plain = text.replaceAll(/:(\w+)|\{(.*?)\}/g, (_, name: string | undefined, query: string) => {
      this.#sources.push(name ?? new SqliteStatement(db, query));
      return '?';
    });
    this.#statement = db.prepare(plain);
    this.#gives = !this.#statement.reader ? 'nothing' : this.#statement.columns().length === 1 ? 'value' : 'row';
    if (this.#gives === 'value') this.#statement.pluck();
    if (this.#gives === 'row') this.#statement.raw();
  }

  /** For one with several columns and no list. */
  iterate(values: Step[1]): Iterable<Row> {
    return this.#statement.iterate(...this.#bind(values)) as Iterable<Row>;
  }

  run(values: Step[1]): Outcome {
    const statement = this.#statement;
    const bound = this.#bind(values);
    const lists: number[] = [];
    for (let at = 0; at < bound.length; at++) if (Array.isArray(bound[at])) lists.push(at);
    let found: unknown[] = [];
    let count = 0;
    if (lists.length === 0) {
      if (this.#gives === 'nothing') count = statement.run(...bound).changes;
      else found = statement.all(...bound);
    } else {
      const given = [...bound];
      for (let index = 0; index < (bound[lists[0]!] as unknown[]).length; index++) {
        for (const at of lists) given[at] = (bound[at] as unknown[])[index];
        if (this.#gives === 'nothing') count += statement.run(...given).changes;
        else found.push(statement.get(...given));
      }
    }
    return { rows: (this.#gives === 'value' ? found.map((value) => [value]) : found) as Row[], count };
  }

  #bind(values: Step[1]): unknown[] {
    let now: number | undefined;
    return this.#sources.map((source) => {
      if (typeof source !== 'string') return source.run(values).rows[0]?.[0] ?? null;
      return source === 'now' ? (now ??= Date.now()) : values[source];
    });
  }
}
