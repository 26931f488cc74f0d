import { read } from 'millrace';
import { mongo } from 'millrace/channels';
import { MongoClient } from 'mongodb';
import { onTestFinished } from 'vitest';
import { deadLetters, listSink, listSource, run, testStore } from './flows.ts';
import type { TestServer } from './servers.ts';

/** A new database, as a channel and as the driver's own, with the collection `items` if it is given documents. */
export async function mongoDatabase(server: TestServer, items?: object[], options = {}) {
  const url = await server.database();
  const client = new MongoClient(url);
  onTestFinished(() => client.close());
  const db = client.db();
  // oxlint-disable-next-line typescript/no-explicit-any
  const collection = db.collection<any>('items');
  if (items) await db.createCollection('items', options);
  if (items?.length) await collection.insertMany(items);
  return {
    url,
    db,
    items: collection,
    channel: mongo(url),
    stored: (projection = {}) => collection.find({}, { projection, sort: '_id' }).toArray(),
    names: async () => (await db.listCollections().toArray()).map(({ name }) => name).toSorted(),
  };
}

/** Reads a source to its end. */
export async function readAll(source, options = {}) {
  const sink = listSink();
  const summary = await run(() => read(source, options).write(sink));
  return { rows: sink.rows as Record<string, unknown>[], error: summary.error?.message, commits: sink.commits };
}

/** Writes rows in one chunk, skipping bad ones. `bad` has the error of each by its number, from 1. */
export async function writeAll(sink, rows: unknown[], options = {}) {
  const store = await testStore();
  const reading = { chunk: 10_000, skip: { limit: 10_000 }, ...options };
  const { status, error } = await run(() => read(listSource(rows), reading).write(sink), { store });
  const letters = await deadLetters(store);
  const bad = Object.fromEntries(letters.map(({ place, error }) => [/\d+$/.exec(place)![0], error.message]));
  return { status, error: error?.message, bad };
}
