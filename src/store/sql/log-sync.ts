import { closeSync, fdatasync, openSync } from 'node:fs';
import { promisify } from 'node:util';
import type { Database } from 'better-sqlite3';

const sync = promisify(fdatasync);

/** In WAL mode this build's default would let a power cut take back the last commits. */
export const DURABLE = 'synchronous = FULL';

/**
 * Makes transactions durable without blocking the event loop. All that FULL adds to NORMAL is a sync of the write-ahead
 * log after each commit (https://www.sqlite.org/pragma.html#pragma_synchronous), so that sync is made on another thread.
 * Until then a transaction outlives its process, but a power cut may take it back.
 */
export class LogSync {
  /** SQLite locks the database and its index, but not the log, so closing this releases none of its locks. */
  readonly #log: number | undefined;
  #running: Promise<unknown> = Promise.resolve();
  /** The sync that starts when the running one ends. All who ask until then share it. */
  #next: Promise<void> | undefined;

  constructor(db: Database) {
    const [{ file }] = db.pragma('database_list') as [{ file: string }];
    if (db.pragma('journal_mode', { simple: true }) !== 'wal') return;
    this.#log = openSync(`${file}-wal`, 'r+');
    db.pragma('synchronous = NORMAL');
  }

  /** Resolves when all transactions so far are on disk. */
  synced(): Promise<void> {
    const log = this.#log;
    if (log === undefined) return Promise.resolve();
    if (this.#next) return this.#next;
    const next = this.#running.then(() => {
      this.#next = undefined;
      return sync(log);
    });
    this.#running = next.catch(() => {});
    return (this.#next = next);
  }

  async close(): Promise<void> {
    await this.#running;
    if (this.#log !== undefined) closeSync(this.#log);
  }
}
