import type { Records } from '../../core/store.ts';
import type { MongoConnection } from '../../mongo/connection.ts';
import { CODES, serverCodeOf } from '../../mongo/errors.ts';
import { ServerClock } from '../server-clock.ts';

interface RecordDocument {
  _id: string;
  value: string;
  expiresAt: Date;
}

export const RECORDS = 'millrace_records';

function unlessKnown(known: string): object {
  const start = { $literal: known };
  return { value: { $cond: [{ $eq: [{ $substrCP: ['$value', 0, known.length] }, start] }, start, '$value'] } };
}

export function mongoRecords(connection: MongoConnection): Records {
  const { db, location } = connection;
  const records = db.collection<RecordDocument>(RECORDS);
  const guard = <T>(work: () => Promise<T>): Promise<T> => connection.guard(work, `the store ${location}`);
  const clock = new ServerClock(async () => ((await db.command({ hello: 1 })).localTime as Date).getTime());

  return {
    get: (_id, known) =>
      guard(async () => {
        await clock.compareIfDue();
        // The write compares again, so a read needn't wait for a majority.
        const found = await records.findOne(
          { _id },
          { readConcern: { level: 'local' }, ...(known && { projection: unlessKnown(known) }) },
        );
        return found?.value;
      }),
    now: () => clock.now(),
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
