import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { job, listDeadLetters, openStore, read, readResults, results, runJob, sharedQueue, type Store } from 'millrace';
import { pino } from 'pino';
import { connectMongo, runSql } from '../servers/clients.ts';
import { isTable, type Sink } from './cases.ts';
import { type Outcome, REFUSED, type Row } from './model.ts';

/** Where a case's store and sinks are. The sink's URL is that of its database, if it has one. */
export interface Places {
  folder: string;
  store: string;
  sink: string;
}

/** Tables have no key, which would turn a doubled row into a refused one. */
export async function createOutput(sink: Sink, url: string, name: string): Promise<void> {
  const validator = { id: { $nin: REFUSED } };
  if (sink === 'mongodb') await connectMongo(url, (client) => client.db().createCollection(name, { validator }));
  else if (isTable(sink))
    await query(url, `CREATE TABLE ${name} (id INTEGER CHECK (id NOT IN (${REFUSED.join()})), value INTEGER)`);
}

export async function readOutcome(sink: Sink, places: Places, names: string[]): Promise<Outcome> {
  const store = await openStore(places.store);
  try {
    const outcome: Outcome = { outputs: {}, deadLetters: [] };
    for (const name of names) outcome.outputs[name] = await readOutput(sink, places, store, name);
    for await (const letter of listDeadLetters(store)) {
      const message = letter.message as Row | { original: Row };
      outcome.deadLetters.push('original' in message ? message.original.id : message.id);
    }
    return outcome;
  } finally {
    await store.close();
  }
}

async function readOutput(sink: Sink, places: Places, store: Store, name: string): Promise<Row[]> {
  if (sink === 'file' || sink === 'rolled') return readFiles(join(places.folder, name));
  if (sink === 'mongodb')
    return connectMongo(places.sink, (client) =>
      client
        .db()
        .collection<Row>(name)
        .find({}, { projection: { _id: 0 } })
        .toArray(),
    );
  if (isTable(sink)) {
    const rows = (await query(places.sink, `SELECT id, value FROM ${name}`)) as [number, number][];
    return rows.map(([id, value]) => ({ id, value }));
  }
  if (sink === 'queue')
    await runJob(job({ name, build: () => read(sharedQueue(name)).write(results(name)) }), {
      store,
      log: pino({ level: 'silent' }),
    });
  const rows: Row[] = [];
  for await (const { value } of readResults(store, name)) rows.push(value as Row);
  return rows;
}

function readFiles(folder: string): Row[] {
  const files = existsSync(folder) ? readdirSync(folder).filter((file) => !file.startsWith('.')) : [];
  const texts = files.toSorted().map((file) => readFileSync(join(folder, file), 'utf8'));
  return texts.flatMap((text) => text.split('\n').slice(0, -1)).map((line) => JSON.parse(line) as Row);
}

export async function query(url: string, text: string): Promise<unknown[][]> {
  if (!url.startsWith('sqlite:')) return runSql(url, text);
  const db = new Database(url.slice('sqlite:'.length));
  try {
    const statement = db.prepare<[], unknown[]>(text);
    if (statement.reader) return statement.raw().all();
    statement.run();
    return [];
  } finally {
    db.close();
  }
}
