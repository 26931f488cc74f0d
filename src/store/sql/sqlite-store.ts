import { existsSync, mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import Database from 'better-sqlite3';
import {
  codeOf,
  FatalError,
  messageOf,
  MillraceError,
  LockedError,
  RefusedError,
  RunningElsewhereError,
} from '../../core/errors.ts';
import type { Store } from '../../core/store.ts';
import { boundedRows } from '../bounded-rows.ts';
import { checkFormat, noStoreAt } from '../format.ts';
import { SqliteLogSync } from './log-sync.ts';
import { SharedTransactions } from './shared-transactions.ts';
import type { Outcome, Row, Step } from './sql-database.ts';
import { sqlStore } from './sql-store.ts';
import { BLOCKING_WAIT, sqliteConnection, STATEMENTS, type Work } from './sqlite-connection.ts';
import { SQLITE } from './sqlite-statement.ts';
import { schemaIn } from './statements.ts';
import { WriterThread } from './writer-thread.ts';

/** How long another's transaction is waited for. It stays well below a lease. */
const BUSY_TIMEOUT = 3000;

/** A full or failing disk, which a rerun may not meet. */
const DISK_FAULTS = /^(?:SQLITE_FULL|SQLITE_IOERR|ENOSPC|EDQUOT)/;

export const IN_MEMORY = ':memory:';

export function openSqliteStore(path: string, create: boolean): Store {
  const location = path === IN_MEMORY ? 'memory:' : path;
  const db = connect(path, create);
  const log = db.pragma('journal_mode', { simple: true }) === 'wal' ? new SqliteLogSync(db) : undefined;
  const connection = sqliteConnection(db, log !== undefined);
  const thread = log && new WriterThread(path, connection);
  const transactions = new SharedTransactions((works: Work[]) => connection.write(works), thread);

  function guarded<Args extends unknown[], Result>(
    operation: (...args: Args) => Result | Promise<Result>,
  ): (...args: Args) => Promise<Result> {
    return async (...args) => {
      for (let giveUpAt: number | undefined; ; await setTimeout(BLOCKING_WAIT)) {
        try {
          return await operation(...args);
        } catch (error) {
          giveUpAt ??= performance.now() + BUSY_TIMEOUT;
          if (!isBusy(error) || performance.now() >= giveUpAt) throw classify(error, location);
        }
      }
    };
  }

  async function writeDurably(steps: readonly Step[]): Promise<Outcome[]> {
    const outcomes = await transactions.write(steps);
    await log?.synced();
    return outcomes;
  }

  return sqlStore({
    location,
    durable: path !== IN_MEMORY,
    clock: { now: () => Date.now() },
    // Several keys are read at one instant.
    read: guarded(
      (step) =>
        (((step[1].keys as string[] | undefined)?.length ?? 1) > 1 ? connection.read(step) : connection.run(step)).rows,
    ),
    readBounded: guarded(([name, values]) =>
      boundedRows(connection.statement(name).iterate(values), (row: Row) => row[1] as string),
    ),
    write: guarded((steps, lostBy) => {
      thread?.noteWrite();
      return lostBy === 'nothing' ? writeDurably(steps) : transactions.write(steps);
    }),
    close: guarded(async () => {
      await transactions.drained();
      await thread?.close();
      await Promise.resolve(log?.close()).finally(() => db.close());
    }),
  });
}

/** Creates the tables in a new store. One of a newer format is refused before anything is written to it. */
function prepareSchema(db: Database.Database): void {
  const isNew = (): boolean => !db.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'millrace_format'").get();
  if (isNew()) {
    db.pragma('journal_mode = WAL');
    db.transaction(() => isNew() && db.exec(schemaIn(SQLITE).join(';'))).immediate();
  }
  checkFormat(db.prepare(STATEMENTS.format!).pluck().get(), `the store ${db.name}`);
}

function connect(path: string, create: boolean): Database.Database {
  if (!create && path !== IN_MEMORY && !existsSync(path)) throw noStoreAt(path);
  let db: Database.Database | undefined;
  try {
    // The store holds messages as they are, which are no business of the machine's other users.
    if (path !== IN_MEMORY) mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    db = new Database(path, { timeout: BUSY_TIMEOUT });
    db.pragma('synchronous = FULL');
    prepareSchema(db);
    // A copy by VACUUM INTO has a rollback journal, with which readers block commits and a power cut can undo one.
    if (create) db.exec('PRAGMA journal_mode = WAL; PRAGMA schema_version');
    return db;
  } catch (error) {
    db?.close();
    if (error instanceof MillraceError) throw error;
    if (isBusy(error)) throw new RunningElsewhereError(`another process keeps the store ${path} locked`);
    if (messageOf(error).startsWith('Could not locate the bindings file'))
      throw new RefusedError(
        'the SQLite driver has no binary, because its install script has not run. With npm, run: npm pkg set --json allowScripts.better-sqlite3=true && npm rebuild better-sqlite3',
      );
    if (DISK_FAULTS.test(codeOf(error) ?? '')) throw classify(error, path);
    throw new RefusedError(`the store ${path} can't be opened: ${messageOf(error)}`);
  }
}

function isBusy(error: unknown): boolean {
  return codeOf(error)?.startsWith('SQLITE_BUSY') ?? false;
}

function classify(error: unknown, location: string): unknown {
  if (error instanceof MillraceError) return error;
  if (isBusy(error)) return new LockedError(`another process keeps the store ${location} locked`);
  return new FatalError(`the store ${location} failed: ${messageOf(error)}`, { cause: error });
}
