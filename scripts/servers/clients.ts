import { randomBytes } from 'node:crypto';
import { MongoClient } from 'mongodb';
import { createConnection } from 'mysql2/promise';
import pg from 'pg';

export interface SqlClient {
  /** Gives the last statement's rows, as arrays. */
  query: (text: string) => Promise<unknown[][]>;
  close: () => Promise<void>;
}

export async function connectMongo<T>(url: string, use: (client: MongoClient) => Promise<T>): Promise<T> {
  const client = new MongoClient(url);
  return use(client).finally(() => client.close());
}

/** A connection to PostgreSQL or MySQL that doesn't go through Millrace. */
export async function connectSql(url: string): Promise<SqlClient> {
  if (url.startsWith('postgres')) {
    const types = { getTypeParser: (oid: number) => (oid === 20 ? Number : pg.types.getTypeParser(oid)) };
    const client = new pg.Client({ connectionString: url, types }).on('error', () => {});
    await client.connect();
    return {
      query: async (text) => [await client.query({ text, rowMode: 'array' })].flat().at(-1)!.rows,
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

export async function runSql(url: string, text: string): Promise<unknown[][]> {
  const { query, close } = await connectSql(url);
  return query(text).finally(close);
}

/** An empty database on the server that has this URL. */
export async function createDatabase(server: string): Promise<{ name: string; url: string }> {
  const name = `millrace_test_${randomBytes(6).toString('hex')}`;
  if (!server.startsWith('mongodb')) await runSql(server, `CREATE DATABASE ${name}`);
  return { name, url: server.replace(/^([^/]+\/\/[^/?]+)[^?]*/, `$1/${name}`) };
}
