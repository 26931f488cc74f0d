import { randomBytes } from 'node:crypto';
import { MongoClient } from 'mongodb';
import { createConnection } from 'mysql2/promise';
import pg from 'pg';
import { afterAll, beforeAll, describe, onTestFinished } from 'vitest';
import { isInstalled, type ServerKind } from '../../scripts/servers/recipes.ts';
import { Server } from '../../scripts/servers/server.ts';
import { givenUrl } from './server-check.ts';

const START_WITHIN = 400_000;

export interface TestServer {
  kind: ServerKind;
  /** The URL of a new, empty database for the current test. */
  database(): Promise<string>;
  /** Only with `own`. A test that leaves it down or changed must restart it. */
  readonly process: Server;
}

/**
 * A suite that needs servers, and is skipped without them. With `own` it needs ones that it may crash or set fail points
 * on, and so takes none from the environment.
 */
export function describeWith(
  name: string,
  kinds: ServerKind[],
  define: (...servers: TestServer[]) => void,
  { own = false } = {},
) {
  const isThere = kinds.every((kind) => isInstalled(kind) || (!own && givenUrl(kind)));
  // oxlint-disable-next-line vitest/valid-title
  describe.runIf(isThere)(name, () => {
    define(...kinds.map((kind) => serverFor(kind, own ? undefined : givenUrl(kind))));
  });
}

function serverFor(kind: ServerKind, given: string | undefined): TestServer {
  let process: Server | undefined;
  beforeAll(async () => void (process = given ? undefined : await Server.start(kind)), START_WITHIN);
  afterAll(() => process?.remove(), START_WITHIN);
  return {
    kind,
    get process() {
      return process!;
    },
    async database() {
      const server = given ?? process!.url;
      const name = `millrace_test_${randomBytes(6).toString('hex')}`;
      const url = server.replace(/^([^/]+\/\/[^/?]+)[^?]*/, `$1/${name}`);
      if (!kind.startsWith('mongodb')) await runSql(server, `CREATE DATABASE ${name}`);
      if (given) onTestFinished(() => dropDatabase(server, name));
      return url;
    },
  };
}

async function dropDatabase(server, name) {
  if (server.startsWith('mongodb')) await connectMongo(server, (client) => client.db(name).dropDatabase());
  else await runSql(server, `DROP DATABASE ${name}${server.startsWith('postgres') ? ' WITH (FORCE)' : ''}`);
}

export async function connectMongo<T>(url: string, use: (client: MongoClient) => Promise<T>) {
  const client = new MongoClient(url);
  return use(client).finally(() => client.close());
}

/** A connection of the test's own to PostgreSQL or MySQL. `query` gives the last statement's rows, as arrays. */
export async function connectSql(url: string) {
  if (url.startsWith('postgres')) {
    const types = { getTypeParser: (oid) => (oid === 20 ? Number : pg.types.getTypeParser(oid)) };
    const client = new pg.Client({ connectionString: url, types }).on('error', () => {});
    await client.connect();
    return {
      query: async (text): Promise<unknown[][]> => [await client.query({ text, rowMode: 'array' })].flat().at(-1)!.rows,
      close: () => client.end(),
    };
  }
  const connection = await createConnection({ uri: url, multipleStatements: true, rowsAsArray: true });
  connection.on('error', () => {});
  await connection.query("SET sql_mode = CONCAT(@@sql_mode, ',ANSI_QUOTES')");
  return {
    query: async (text) => (await connection.query(text))[0] as unknown[][],
    close: () => connection.end().catch(() => {}),
  };
}

export async function runSql(url: string, text: string) {
  const { query, close } = await connectSql(url);
  return query(text).finally(close);
}
