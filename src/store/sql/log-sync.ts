import { closeSync, fdatasync, fdatasyncSync, openSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import { promisify } from 'node:util';
import type { Database } from 'better-sqlite3';

const syncOnThread = promisify(fdatasync);

/** A sync that takes less than this many milliseconds costs less in place than on a thread. */
const QUICK = 1;

/** After one in place that was slow, syncs go to a thread for this many times as long. */
const SHUN = 50;

/**
 * Makes transactions durable without holding up the event loop. All that FULL adds to NORMAL is a sync of the write-ahead
 * log after each commit (https://www.sqlite.org/pragma.html#pragma_synchronous), so a connection at NORMAL can leave that
 * to this. Until then a transaction outlives its process, but a power cut may take it back.
 */
export class SqliteLogSync {
  /** SQLite locks the database and its index, but not the log, so closing this releases none of its locks. */
  readonly #log: number;
  #isClosed = false;
  #running: Promise<unknown> = Promise.resolve();
  /** The sync that starts when the running one ends. All who ask until then share it. */
  #next: Promise<void> | undefined;
  #sharers = 0;
  #slowUntil = 0;

  /** The database must be in WAL mode, and have been read. */
  constructor(db: Database) {
    const [{ file }] = db.pragma('database_list') as [{ file: string }];
    this.#log = openSync(`${file}-wal`, 'r+');
  }

  /** Resolves when all transactions so far are on disk. */
  synced(): Promise<void> {
    if (this.#isClosed) return Promise.reject(new Error('the database has been closed'));
    this.#sharers++;
    if (this.#next) return this.#next;
    const next = this.#running.then(() => setImmediate()).then(() => this.#sync());
    this.#running = next.catch(() => {});
    return (this.#next = next);
  }

  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.#isClosed = true;
    await this.#running;
    closeSync(this.#log);
  }

  async #sync(): Promise<void> {
    const isShared = this.#sharers > 1;
    this.#next = undefined;
    this.#sharers = 0;
    const startedAt = performance.now();
    if (isShared || startedAt < this.#slowUntil) return syncOnThread(this.#log);
    fdatasyncSync(this.#log);
    const took = performance.now() - startedAt;
    if (took > QUICK) this.#slowUntil = startedAt + took * SHUN;
  }
}
