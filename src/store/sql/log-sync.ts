import { closeSync, fdatasync, openSync } from 'node:fs';
import { promisify } from 'node:util';

const syncOnThread = promisify(fdatasync);

/**
 * Makes transactions durable without holding up the event loop. All that FULL adds to NORMAL is a sync of the write-ahead
 * log after each commit (https://www.sqlite.org/pragma.html#pragma_synchronous), so a connection at NORMAL can leave that
 * to this. Until then a transaction outlives its process, but a power cut may take it back.
 */
export class SqliteLogSync {
  /** SQLite locks the database and its index, but not the log, so closing this releases none of its locks. */
  readonly #log: number;
  #isClosed = false;
  /**
   * The system reports a lost write once, and later syncs succeed. But SQLite's recovery stops at the first damaged frame of
   * the log, so no later transaction is safe either.
   */
  #failure: Error | undefined;
  #running: Promise<unknown> = Promise.resolve();
  /** The sync that starts when the running one ends. All who ask until then share it. */
  #next: Promise<void> | undefined;

  /** The database must be in WAL mode, and have been read. */
  constructor(db: { pragma(source: string): unknown }) {
    const [{ file }] = db.pragma('database_list') as [{ file: string }];
    this.#log = openSync(`${file}-wal`, 'r+');
  }

  /** Resolves when all transactions so far are on disk. */
  synced(): Promise<void> {
    if (this.#isClosed) return Promise.reject(new Error('the database has been closed'));
    if (this.#next) return this.#next;
    const next = this.#running.then(() => this.#sync());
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
    this.#next = undefined;
    if (this.#failure) throw this.#failure;
    await syncOnThread(this.#log).catch((error: Error) => Promise.reject((this.#failure = error)));
  }
}
