import type { Database, Statement } from 'better-sqlite3';

/** One statement of a transaction, which is run once for each list of values. */
export interface Step {
  sql: string;
  runs: Iterable<unknown[]>;
  /** If it changes no row, the transaction fails with the code `NOT_MATCHED`. */
  mustMatch?: boolean;
  /** Set if the values are those of rows with these fields, unchanged, so that the rows could be made again. */
  fields?: string[] | undefined;
}

export const NOT_MATCHED = 'MILLRACE_NOT_MATCHED';

/** Sparse rows can need very many different statements. */
const MAX_STATEMENTS = 200;

/** With a rollback journal, only EXTRA makes a commit survive a power cut. */
export const DURABLE = 'synchronous = EXTRA';

/** Runs steps in a write transaction, which the first of them begins. It imports nothing, so a thread loads it fast. */
export class Transaction {
  readonly #db: Database;
  readonly #statements = new Map<string, Statement>();

  constructor(db: Database) {
    this.#db = db;
  }

  run({ sql, runs, mustMatch }: Step): void {
    // A transaction that starts by reading would fail at its first write without waiting for the lock.
    if (!this.#db.inTransaction) this.#prepare('BEGIN IMMEDIATE').run();
    const statement = this.#prepare(sql);
    for (const values of runs) {
      const { changes } = statement.run(...values);
      if (mustMatch && changes === 0) throw Object.assign(new Error('no row matched'), { code: NOT_MATCHED });
    }
  }

  commit(): void {
    this.#prepare('COMMIT').run();
  }

  rollback(): void {
    if (this.#db.inTransaction) this.#prepare('ROLLBACK').run();
  }

  #prepare(sql: string): Statement {
    let statement = this.#statements.get(sql);
    if (statement) return statement;
    if (this.#statements.size === MAX_STATEMENTS) this.#statements.clear();
    this.#statements.set(sql, (statement = this.#db.prepare(sql)));
    return statement;
  }
}
