import type { Store } from '../../core/store.ts';
import type { MongoAddress } from '../../mongo/address.ts';
import { MongoConnection } from '../../mongo/connection.ts';
import { checkFormat, FORMAT_VERSION, noStoreAt } from '../format.ts';
import { CausalSessions } from './causal-sessions.ts';
import { commitChanges } from './commit.ts';
import { Fences } from './fences.ts';
import { Leases } from './leases.ts';
import { mongoRecords, RECORDS } from './records.ts';
import { mongoResults } from './results/mongo-results.ts';
import { stateOf } from './state-documents.ts';
import { StateReader } from './state-reader.ts';

export async function openMongoStore(address: MongoAddress, create: boolean): Promise<Store> {
  const connection = new MongoConnection(address);
  const { db, location } = connection;
  const sessions = new CausalSessions(connection);
  const leases = new Leases(db, sessions);
  const fences = new Fences(db, sessions);
  const documents = stateOf(db);
  const state = new StateReader(documents, sessions);
  try {
    await prepare(connection, create);
  } catch (error) {
    await connection.close();
    throw error;
  }

  return {
    location,
    durable: true,
    lanes: {
      holding: (name) => leases.holding(name),
      async acquire(name, holder, ttl, replacing) {
        const askedAt = Date.now();
        const token = await leases.acquire(name, holder, ttl, replacing);
        if (token === undefined || !(await fences.raise({ name, token }))) return undefined;
        // After a stall, the fence of a later owner may have come and been swept.
        return Date.now() - askedAt < ttl || (await leases.holding(name))?.token === token ? token : undefined;
      },
      renew: (held, ttl) => leases.renew(held, ttl),
      sweep: (before) => leases.sweep(before, (names) => fences.sweep(names, before)),
      release: (fence) => leases.release(fence).finally(() => fences.forget(fence)),
      commit: (fence, { changes }) =>
        fences.inTurn(fence, (session) => commitChanges(documents, fence, changes, session)),
    },
    state: {
      get: (keys) => state.get(keys),
      scan: (range, limit) => state.scan(range, limit),
      scanKeys: (range, limit) => state.scanKeys(range, limit),
    },
    records: mongoRecords(connection),
    results: mongoResults(connection),
    close: () => connection.close(),
  };
}

export function openMongoResults(address: MongoAddress): Pick<Store, 'results' | 'close'> {
  const connection = new MongoConnection(address);
  return { results: mongoResults(connection), close: () => connection.close() };
}

/** The format is written last, and each step may be repeated, so processes may race or die here. */
async function prepare(connection: MongoConnection, create: boolean): Promise<void> {
  const { db, location } = connection;
  if (await connection.isStandalone()) {
    throw connection.needsReplicaSet(
      'the store needs transactions',
      'keep the default store, and put only the results on this server with --results',
    );
  }
  const formats = db.collection<{ _id: string; version: number }>('millrace_format');
  await connection.guard(async () => {
    const found = await formats.findOne({ _id: 'store' });
    if (found) return checkFormat(found.version, `the store ${location}`);
    if (!create) throw noStoreAt(location);
    await stateOf(db).createIndex({ pieceOf: 1 }, { sparse: true });
    await db.collection(RECORDS).createIndex({ expiresAt: 1 }, { expireAfterSeconds: 0 });
    await formats.updateOne({ _id: 'store' }, { $setOnInsert: { version: FORMAT_VERSION } }, { upsert: true });
  }, `the store ${location}`);
}
