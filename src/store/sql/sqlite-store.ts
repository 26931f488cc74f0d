import { existsSync, mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { setImmediate, setTimeout } from 'node:timers/promises';
import Database from 'better-sqlite3';
import {
  codeOf,
  FatalError,
  messageOf,
  MillraceError,
  LockedError,
  RefusedError,
  RunningElsewhereError,
  takenOver,
} from '../../core/errors.ts';
import { keys, scanValues } from '../../core/keyspace.ts';
import type { Commit, Fence, State, Store } from '../../core/store.ts';
import { noStoreAt } from '../format.ts';
import { LaneTable } from './lane-table.ts';
import { RecordTable } from './record-table.ts';
import { SqliteLogSync } from './log-sync.ts';
import { ResultTable } from './result-table.ts';
import { prepareSchema } from './schema.ts';
import { StateTable } from './state-table.ts';

/** How long another's transaction is waited for. It stays well below a lease. */
const BUSY_TIMEOUT = 3000;

/** SQLite's own wait blocks the event loop, and so a sink in the same file that has the lock. It is repeated after as long a pause. */
const BLOCKING_WAIT = 5;

/** Small commits write the same few pages again and again, and a checkpoint copies each once and syncs twice. */
const CHECKPOINT_PAGES = 4000;

export const IN_MEMORY = ':memory:';

export function openSqliteStore(path: string, create: boolean): Store {
  const location = path === IN_MEMORY ? 'memory:' : path;
  const db = connect(path, create);
  const log = db.pragma('journal_mode', { simple: true }) === 'wal' ? new SqliteLogSync(db) : undefined;
  if (log) db.exec(`PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = ${CHECKPOINT_PAGES}`);
  const lanes = new LaneTable(db);
  const renew = db.transaction(lanes.renew.bind(lanes));
  const state = new StateTable(db);
  const records = new RecordTable(db);
  const compareAndSet = db.transaction(records.compareAndSet.bind(records));
  const results = new ResultTable(db);
  db.pragma(`busy_timeout = ${BLOCKING_WAIT}`);

  const commit = db.transaction((fence: Fence, { changes, results: appends = [] }: Commit) => {
    if (!lanes.isHeld(fence)) throw takenOver();
    state.apply(changes);
    for (const append of appends) results.append(append);
  });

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

  const keyspace: State = {
    get: guarded((wanted) => state.get(wanted)),
    scan: guarded((range, limit) => state.scan(range, limit)),
    scanKeys: guarded((range, limit) => state.scanKeys(range, limit)),
  };
  return {
    location,
    durable: path !== IN_MEMORY,
    lanes: {
      // Leases don't wait for the disk: a power cut ends their holders too, and the next token follows the clock.
      holding: guarded((name) => lanes.holding(name)),
      acquire: guarded((name, holder, ttl, replacing) => lanes.acquire(name, holder, ttl, replacing)),
      renew: guarded((fences, ttl) => renew.immediate(fences, ttl)),
      release: guarded((fence) => lanes.release(fence)),
      sweep: guarded(async (before) => {
        for (let from: string | undefined = ''; from !== undefined; await setImmediate())
          from = lanes.sweep(from, before);
      }),
      // A transaction that starts by reading would fail at its first write without waiting for the lock.
      commit: guarded((fence, changes) => {
        commit.immediate(fence, changes);
        return changes.isFleeting ? undefined : log?.synced();
      }),
    },
    state: keyspace,
    records: {
      get: guarded((key) => records.get(key)),
      now: () => Date.now(),
      compareAndSet: guarded(async (key, expected, value, expiresAt, isFleeting) => {
        const isSet = compareAndSet.immediate(key, expected, value, expiresAt);
        if (!isFleeting) await log?.synced();
        return isSet;
      }),
    },
    results: {
      location,
      names: () => scanValues(keyspace, keys.resultNames),
      read: guarded((name, after, limit) => results.read(name, after, limit)),
    },
    close: guarded(() => Promise.resolve(log?.close()).finally(() => db.close())),
  };
}

function connect(path: string, create: boolean): Database.Database {
  if (!create && path !== IN_MEMORY && !existsSync(path)) throw noStoreAt(path);
  let db: Database.Database | undefined;
  try {
    if (path !== IN_MEMORY) mkdirSync(dirname(path), { recursive: true });
    db = new Database(path, { timeout: BUSY_TIMEOUT });
    db.pragma('synchronous = FULL');
    prepareSchema(db);
    return db;
  } catch (error) {
    db?.close();
    if (error instanceof MillraceError) throw error;
    if (isBusy(error)) throw new RunningElsewhereError(`another process keeps the store ${path} locked`);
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
