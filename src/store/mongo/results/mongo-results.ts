import type { Sink } from '../../../core/channel.ts';
import type { Results, ResultsCollection } from '../../../core/store.ts';
import type { MongoConnection } from '../../../mongo/connection.ts';
import { CappedCollection, placeOf } from './capped-collection.ts';
import { FeedRecords, feedsOf } from './feed-records.ts';
import { readUnbroken } from './read-unbroken.ts';
import { fromDocument } from './result-document.ts';
import { type Outbox, ResultsWriter } from './results-writer.ts';

/** Results as capped collections, on any server. */
export function mongoResults(connection: MongoConnection): Results {
  const { db, location } = connection;
  /** The collections whose format is known to be one that this version reads. */
  const readable = new Set<string>();
  return {
    location,
    async *names() {
      const heads = await connection.guard(() => feedsOf(db).distinct('_id', { version: { $exists: true } }));
      yield* heads.toSorted();
    },
    async read(name, after, limit) {
      const records = new FeedRecords(db, name, placeOf(name, location));
      const documents = await connection.guard(() => readUnbroken(db.collection(name), records, after, limit));
      if (documents.length > 0 && !readable.has(name)) {
        await connection.guard(() => records.head());
        readable.add(name);
      }
      return documents.map((document) => ({ sequence: Number(document._id), value: fromDocument(document) }));
    },
    sink: (collection) => resultsSink(connection, collection) as Sink<unknown>,
  };
}

function resultsSink(connection: MongoConnection, collection: ResultsCollection): Sink<unknown, Outbox> {
  const capped = new CappedCollection(connection.db, collection, connection.location);
  const records = new FeedRecords(connection.db, capped.name, capped.place);
  return {
    // The marks tell whether it is the same database, so its address may change.
    identity: `the results '${capped.name}' in MongoDB`,
    async openWriter(context) {
      const writer = new ResultsWriter({ ...collection, connection, capped, records }, context);
      await writer.recover(context.receipt);
      return writer;
    },
    readMarker: (lane) =>
      connection.guard(async () => (await records.markOf(lane, await records.head()))?.commits ?? 0, capped.place),
  };
}
