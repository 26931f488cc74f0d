import { closeSync, fdatasync, openSync } from 'node:fs';
import { promisify } from 'node:util';
import type { Database } from 'better-sqlite3';

const sync = promisify(fdatasync);

/** In WAL mode this build's default would let a power cut take back the last commits. */
export const DURABLE = 'synchronous = FULL';

/**
 * Makes a transaction durable without blocking the event loop. All that FULL adds to NORMAL is a sync of the write-ahead
 * log after each commit (https://www.sqlite.org/pragma.html#pragma_synchronous), so that sync is made on another thread.
 */
export class LogSync {
  readonly #db: Database;
  /** SQLite locks the database and its index, but not the log, so closing this releases none of its locks. */
  readonly #log: number | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(db: Database) {
    const [{ file }] = db.pragma('database_list') as [{ file: string }];
    this.#db = db;
    this.#log = db.pragma('journal_mode', { simple: true }) === 'wal' ? openSync(`${file}-wal`, 'r+') : undefined;
  }

  /** The transaction outlives the process, but a power cut before the next sync may take it back. */
  unsynced<T>(transaction: () => T): T {
    if (this.#log === undefined) return transaction();
    this.#db.exec('PRAGMA synchronous = NORMAL');
    try {
      return transaction();
    } finally {
      this.#db.exec(`PRAGMA ${DURABLE}`);
    }
  }

  /** Runs the transaction at once, and resolves when it is on disk. */
  async durably<T>(transaction: () => T): Promise<T> {
    const result = this.unsynced(transaction);
    if (this.#log === undefined) return result;
    const synced = sync(this.#log);
    this.#last = Promise.allSettled([this.#last, synced]).then(() => {});
    await synced;
    return result;
  }

  async close(): Promise<void> {
    await this.#last;
    if (this.#log !== undefined) closeSync(this.#log);
  }
}
