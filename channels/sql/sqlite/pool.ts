import { accessSync, constants, existsSync, mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { SqliteLogSync } from 'millrace/kit';
import type { Pool, Session, SessionSettings } from '../dialect.ts';
import { NoDatabaseError } from '../no-database.ts';
import { CommitThread } from './commit-thread.ts';
import { Connection } from './connection.ts';
import { SqliteSession } from './session.ts';
import { ThreadSession } from './thread-session.ts';

/** A thread takes tens of milliseconds to start, so only commits of this many rows use one. */
const THREAD_ROWS = 1000;

/** One connection, which sessions use in turn, and a second in a thread for large commits. SQLite has one writer anyway. */
export class SqlitePool implements Pool {
  readonly #path: string;
  #connection: Connection | undefined;
  #log: SqliteLogSync | undefined;
  #thread: CommitThread | undefined;
  /** Resolves when all sessions so far have been released. */
  #free: Promise<void> = Promise.resolve();

  constructor(path: string) {
    this.#path = path;
  }

  async acquire({ create }: SessionSettings, bulk: unknown[] | undefined): Promise<Session> {
    const connection = (this.#connection ??= this.#connect(create));
    const turn = this.#free;
    let release!: () => void;
    this.#free = new Promise((resolve) => (release = resolve));
    await turn;
    if (bulk && bulk.length >= THREAD_ROWS) {
      this.#thread ??= new CommitThread(this.#path);
      if (this.#thread.isReady) return new ThreadSession(this.#thread, bulk, release);
    }
    return new SqliteSession(connection, this.#log, release);
  }

  async close(): Promise<void> {
    await this.#free;
    await this.#thread?.close();
    await this.#log?.close();
    this.#connection?.db.close();
  }

  #connect(create: boolean): Connection {
    const path = this.#path;
    if (create) mkdirSync(dirname(path), { recursive: true });
    else if (!existsSync(path)) throw new NoDatabaseError(`there is no database ${path}`);
    const connection = new Connection(path);
    const { db } = connection;
    try {
      // A new database is set up for bulk writes that others can read meanwhile. One that exists is its owner's to set.
      if (create && db.pragma('page_count', { simple: true }) === 0)
        db.exec('PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA schema_version');
      if (db.pragma('journal_mode', { simple: true }) === 'wal' && isWritable(path)) this.#log = new SqliteLogSync(db);
      return connection;
    } catch (error) {
      db.close();
      throw error;
    }
  }
}

function isWritable(path: string): boolean {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}
