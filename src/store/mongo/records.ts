import type { Records } from '../../core/store.ts';
import type { MongoConnection } from '../../mongo/connection.ts';
import { CODES, serverCodeOf } from '../../mongo/errors.ts';

interface RecordDocument {
  _id: string;
  value: string;
  expiresAt: Date;
}

/** How often the server's clock is compared with this one. */
const COMPARE_EVERY = 60_000;

export const RECORDS = 'millrace_records';

export function mongoRecords(connection: MongoConnection): Records {
  const { db, location } = connection;
  const records = db.collection<RecordDocument>(RECORDS);
  const guard = <T>(work: () => Promise<T>): Promise<T> => connection.guard(work, `the store ${location}`);
  // It counts from the steady clock, so that it isn't moved when this machine's is set.
  let clock = { origin: performance.timeOrigin, comparedAt: -Infinity };

  /** A difference that the round trip could explain is taken for none. */
  async function compareClocks(): Promise<void> {
    const before = Date.now();
    const { localTime } = (await db.command({ hello: 1 })) as { localTime: Date };
    const after = Date.now();
    const theirs = localTime.getTime();
    const ahead = theirs - Math.min(after, Math.max(before, theirs));
    const comparedAt = performance.now();
    clock = { origin: after + ahead - comparedAt, comparedAt };
  }

  return {
    get: (_id) =>
      guard(async () => {
        if (performance.now() - clock.comparedAt > COMPARE_EVERY) await compareClocks();
        // The write compares again, so a read needn't wait for a majority.
        const found = await records.findOne({ _id }, { readConcern: { level: 'local' } });
        return found?.value;
      }),
    now: () => Math.round(clock.origin + performance.now()),
    compareAndSet: (_id, expected, value, expiresAt) =>
      guard(async () => {
        if (value === undefined)
          return expected === undefined
            ? !(await records.findOne({ _id }))
            : (await records.deleteOne({ _id, value: expected })).deletedCount === 1;
        const fields = { value, expiresAt: new Date(expiresAt) };
        if (expected !== undefined)
          return (await records.replaceOne({ _id, value: expected }, fields)).matchedCount === 1;
        return records.insertOne({ _id, ...fields }).then(
          () => true,
          (error: unknown) => (serverCodeOf(error) === CODES.duplicateKey ? false : Promise.reject(error)),
        );
      }),
  };
}
