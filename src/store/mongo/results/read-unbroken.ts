import type { Collection, Document } from 'mongodb';
import { EXACT } from '../../../mongo/from-bson.ts';
import type { FeedRecords } from './feed-records.ts';

/**
 * The oldest results above `after`, with no gap among them. It passes over those that the cap has removed, but not over
 * one that an index has refused, which is still to come.
 */
export async function readUnbroken(
  results: Collection<{ _id: number }>,
  records: FeedRecords,
  after: number,
  limit: number,
): Promise<Document[]> {
  const page = { sort: { _id: 1 }, limit, batchSize: limit + 1, singleBatch: true } as const;
  const found = await results.find({ _id: { $gt: after } }, { ...page, ...EXACT, readConcern: 'majority' }).toArray();
  if (found.length === 0) return [];
  const first = Number(found[0]!._id);
  const before = first - 1;
  if (before > after) {
    const { keptFrom = Infinity } = await records.head();
    if (before >= keptFrom) return [];
    const hasCome = await results.findOne({ _id: before }, { projection: { _id: 1 }, readConcern: 'majority' });
    if (hasCome) return readUnbroken(results, records, after, limit);
  }
  const gap = found.findIndex(({ _id }, index) => Number(_id) !== first + index);
  return gap === -1 ? found : found.slice(0, gap);
}
