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
  readonly #statement: Statement<unknown[], Row>;
  /** For each parameter, the name of its value, or the query that gives it. */
  readonly #sources: (string | SqliteStatement)[] = [];

  constructor(db: Database, text: string) {
    const plain = text.replaceAll(/:(\w+)|\{(.*?)\}/g, (_, name: string | undefined, query: string) => {
      this.#sources.push(name ?? new SqliteStatement(db, query));
      return '?';
    });
    this.#statement = db.prepare(plain);
    if (this.#statement.reader) this.#statement.raw();
  }

  /** For one with no list. */
  iterate(values: Step[1]): Iterable<Row> {
    return this.#statement.iterate(...this.#bind(values));
  }

  run(values: Step[1]): Outcome {
    const statement = this.#statement;
    const { reader } = statement;
    const given = this.#bind(values);
    const lists = given.flatMap((list, at) => (Array.isArray(list) ? [{ at, items: list as unknown[] }] : []));
    if (reader && lists.length === 0) return { rows: statement.all(...given), count: 0 };
    const outcome: Outcome = { rows: [], count: 0 };
    for (let index = 0, length = lists[0]?.items.length ?? 1; index < length; index++) {
      for (const { at, items } of lists) given[at] = items[index];
      if (reader) outcome.rows.push(statement.get(...given)!);
      else outcome.count += statement.run(...given).changes;
    }
    return outcome;
  }

  #bind(values: Step[1]): unknown[] {
    const now = Date.now();
    return this.#sources.map((source) => {
      if (typeof source !== 'string') return source.run(values).rows[0]?.[0] ?? null;
      return source === 'now' ? now : values[source];
    });
  }
}
