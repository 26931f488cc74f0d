import type { Database, Statement } from 'better-sqlite3';

/** Each write removes this many records that have expired, so they never pile up. */
const SWEEP = 4;

export class RecordTable {
  readonly #get: Statement<[string], string>;
  readonly #put: Statement<[string, string, number]>;
  readonly #delete: Statement<[string]>;
  readonly #sweep: Statement<[number]>;

  constructor(db: Database) {
    this.#get = db.prepare<[string], string>('SELECT value FROM millrace_records WHERE key = ?').pluck();
    this.#put = db.prepare('INSERT OR REPLACE INTO millrace_records VALUES (?, ?, ?)');
    this.#delete = db.prepare('DELETE FROM millrace_records WHERE key = ?');
    this.#sweep = db.prepare(
      `DELETE FROM millrace_records WHERE key IN (SELECT key FROM millrace_records WHERE expires_at < ? LIMIT ${SWEEP})`,
    );
  }

  get(key: string): string | undefined {
    return this.#get.get(key);
  }

  /** Call it in a transaction. */
  compareAndSet(key: string, expected: string | undefined, value: string | undefined, expiresAt: number): boolean {
    if (this.get(key) !== expected) return false;
    this.#sweep.run(Date.now());
    if (value === undefined) this.#delete.run(key);
    else this.#put.run(key, value, Math.ceil(expiresAt));
    return true;
  }
}
