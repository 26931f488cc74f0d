import Database, { type Statement } from 'better-sqlite3';

/** SQLite's own wait for a lock blocks the event loop, so it is short, and the whole call is repeated after a pause. */
const BLOCKING_WAIT = 50;

/** With a rollback journal, only EXTRA makes a commit survive a power cut. */
const DURABLE = 'synchronous = EXTRA';

/** Sparse rows can need very many different statements. */
const MAX_STATEMENTS = 200;

/**
 * Once a statement that nobody waits for has failed, those after it are passed over until `check` has said so. It imports
 * nothing of Millrace's, so a thread loads it fast.
 */
export class Connection {
  readonly db: Database.Database;
  readonly schema: { version: unknown; known: Map<string, unknown> } = { version: undefined, known: new Map() };
  readonly #statements = new Map<string, Statement>();
  #leavesSync = false;
  #failure: { error: unknown } | undefined;

  constructor(path: string) {
    this.db = new Database(path, { timeout: BLOCKING_WAIT });
    try {
      this.db.pragma(DURABLE);
    } catch (error) {
      this.db.close();
      throw error;
    }
  }

  /** Whether its commits leave their sync to the caller from now on. It must not be in a transaction. */
  leaveSync(leaves: boolean): void {
    if (leaves !== this.#leavesSync) this.db.exec(`PRAGMA ${leaves ? 'synchronous = NORMAL' : DURABLE}`);
    this.#leavesSync = leaves;
  }

  /** Runs the statement once for each list of values. */
  send(sql: string, runs: Iterable<readonly unknown[]>): void {
    if (this.#failure) return;
    try {
      const statement = this.prepare(sql);
      for (const values of runs) statement.run(...values);
    } catch (error) {
      this.#failure = { error };
    }
  }

  check(): void {
    const failure = this.#failure;
    this.#failure = undefined;
    if (failure) throw failure.error;
  }

  /** How many rows the statement matches or gives. */
  count(sql: string, values: readonly unknown[]): number {
    const statement = this.prepare(sql);
    return statement.reader ? statement.all(...values).length : statement.run(...values).changes;
  }

  rollback(): void {
    this.#failure = undefined;
    if (this.db.inTransaction) this.db.exec('ROLLBACK');
  }

  prepare(sql: string): Statement {
    let statement = this.#statements.get(sql);
    if (statement) return statement;
    if (this.#statements.size === MAX_STATEMENTS) this.#statements.clear();
    this.#statements.set(sql, (statement = this.db.prepare(sql)));
    return statement;
  }
}
