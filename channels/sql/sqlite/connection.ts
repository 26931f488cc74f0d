import { existsSync, mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import Database from 'better-sqlite3';
import { codeOf, FatalError, kindOf, messageOf, OutageError } from 'millrace';

/** SQLite's own wait for a lock blocks the event loop, so it is short, and is repeated after a pause. */
export const BLOCKING_WAIT = 50;
const LOCK_WAIT = { pause: 50, total: 3000 };

export function quote(identifier: string): string {
  return `"${identifier.replaceAll('"', '""')}"`;
}

/** A user's SQLite database. */
export class Connection {
  readonly db: Database.Database;
  readonly path: string;

  constructor(path: string, create: boolean) {
    const isNew = !existsSync(path);
    if (isNew && !create) throw new FatalError(`there is no database ${path}`);
    this.path = path;
    try {
      if (isNew) mkdirSync(dirname(path), { recursive: true });
      this.db = new Database(path, { timeout: BLOCKING_WAIT });
    } catch (error) {
      throw this.#explain(error);
    }
  }

  /** Opens a connection for `start`, and closes it if that fails. */
  static async open<T>(path: string, create: boolean, start: (connection: Connection) => T): Promise<T> {
    const connection = new Connection(path, create);
    try {
      return await connection.whenUnlocked(() => start(connection));
    } catch (error) {
      connection.close();
      throw error;
    }
  }

  /** Runs work that leaves nothing behind when it fails, again while the database is locked. A long lock is an outage. */
  async whenUnlocked<T>(work: () => T | Promise<T>): Promise<T> {
    for (const since = performance.now(); ; await setTimeout(LOCK_WAIT.pause)) {
      try {
        return await work();
      } catch (error) {
        if (!codeOf(error)?.startsWith('SQLITE_BUSY')) throw this.#explain(error);
        if (performance.now() - since > LOCK_WAIT.total)
          throw new OutageError(`another process keeps the database ${this.path} locked`);
      }
    }
  }

  close(): void {
    this.db.close();
  }

  #explain(error: unknown): unknown {
    return kindOf(error) ? error : new FatalError(`the database ${this.path} failed: ${messageOf(error)}`);
  }
}
