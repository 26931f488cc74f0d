import Database from 'better-sqlite3';
import { poll, read } from 'millrace';
import { sql } from 'millrace/channels';
import { pino } from 'pino';
import { describe, onTestFinished } from 'vitest';
import type { ServerKind } from '../../scripts/servers/recipes.ts';
import { deadLetters, listSink, listSource, run, testStore } from './flows.ts';
import { folder } from './folder.ts';
import { connectSql, describeWith, type TestServer } from './servers.ts';

async function connect(url: string) {
  if (!url.startsWith('sqlite:')) return connectSql(url);
  const db = new Database(url.slice('sqlite:'.length));
  return {
    query: async (text) =>
      text.startsWith('SELECT') ? db.prepare<[], unknown[]>(text).raw().all() : db.exec(text) && [],
    close: async () => void db.close(),
  };
}

/** A new database, in which `ddl` has been run, with a store for the jobs of one test. */
export async function sqlDatabase(server: TestServer | undefined, ddl?: string, options?) {
  const url = server ? await server.database() : `sqlite:${folder().path('data.db')}`;
  const session = async () => {
    const connection = await connect(url);
    onTestFinished(connection.close);
    return connection.query as (text: string) => Promise<unknown[][]>;
  };
  const query = await session();
  if (ddl) await query(ddl);
  const db = sql(url, options);
  const store = await testStore();
  const received = listSink<any>(); // oxlint-disable-line typescript/no-explicit-any
  return {
    url,
    db,
    store,
    query,
    session,
    received: received.rows,
    table: (given?, name = 't') => db.table<unknown>(name, given),
    /** Runs the test's job, which resumes if it has failed. */
    load: (rows, sink, given?) => run(() => read(listSource<unknown>(rows), given).write(sink), { store }),
    drain: (source, given?) => run(() => poll(source, given).write(received), { store, drain: true }),
    readAll: async (source, given?) => {
      const sink = listSink();
      const { error } = await run(() => read(source, given).write(sink));
      return error ? Promise.reject(new Error(error.message)) : sink.rows;
    },
    letters: async () => (await deadLetters(store)).map(({ place, error }) => `${place}: ${error.message}`),
    tables: async () => {
      const schema = server?.kind === 'postgres' ? 'current_schema()' : 'database()';
      const names = server
        ? await query(`SELECT table_name FROM information_schema.tables WHERE table_schema = ${schema}`)
        : await query("SELECT name FROM sqlite_schema WHERE type = 'table'");
      return (names.flat() as string[]).toSorted();
    },
  };
}

type Define = (open: (ddl?: string, options?) => ReturnType<typeof sqlDatabase>, kind: string) => void;

export function describeSqlServers(define: Define, kinds: ServerKind[] = ['postgres', 'mariadb', 'mysql']) {
  for (const kind of kinds)
    describeWith(kind, [kind], (server) => define((ddl, options) => sqlDatabase(server, ddl, options), kind));
}

/** The same suite for each database. */
export function describeSql(define: Define) {
  describe('sqlite', () => {
    define((ddl, options) => sqlDatabase(undefined, ddl, options), 'sqlite');
  });
  describeSqlServers(define);
}

/** What the engine gives a writer, for tests that play the engine. */
export const sinkContext = (token: number) => ({
  lane: 'job/first',
  family: 'job/',
  token,
  polling: false,
  afterTakeover: false,
  receipt: undefined,
  columns: undefined,
  log: pino(),
  shared: undefined as never,
  signal: new AbortController().signal,
});
