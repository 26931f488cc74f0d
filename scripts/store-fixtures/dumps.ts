// A database as JSON Lines: what creates its tables or collections, and then their rows. Unlike the servers' own dumps, these
// keep all text as text, so a folder's path can be found in them.
import { execFileSync } from 'node:child_process';
import Database from 'better-sqlite3';
import { BSON, type Db, type Document, type IndexDescription, MongoClient } from 'mongodb';
import pg from 'pg';
import { findProgram } from '../servers/programs.ts';

export type StoreKind = 'sqlite' | 'postgres' | 'mongodb';

/** Stands in a dump for the folder in which the jobs run. */
export const FOLDER = '/FOLDER';

type Line =
  | { sql: string }
  | { collection: string; options: Document; indexes: IndexDescription[] }
  | { into: string; row: Document };

interface Dumper {
  dump(url: string): Line[] | Promise<Line[]>;
  restore(url: string, lines: Line[]): void | Promise<void>;
}

const sqlite: Dumper = {
  dump(path) {
    const db = new Database(path);
    const parts = db
      .prepare<[], { type: string; name: string; sql: string }>('SELECT * FROM sqlite_schema WHERE sql IS NOT NULL')
      .all();
    const rowsOf = (name: string): Document[] => db.prepare<[], Document>(`SELECT * FROM ${name}`).all();
    const lines = [
      { sql: `PRAGMA journal_mode = ${String(db.pragma('journal_mode', { simple: true }))}` },
      ...parts.map(({ sql }) => ({ sql })),
      ...parts.flatMap(({ type, name }) => (type === 'table' ? rowsOf(name).map((row) => ({ into: name, row })) : [])),
    ];
    db.close();
    return lines;
  },
  restore(path, lines) {
    const db = new Database(path);
    db.pragma('synchronous = OFF');
    for (const line of lines) {
      if ('sql' in line) db.exec(line.sql);
      if ('into' in line) db.prepare(insertOf(line, () => '?')).run(Object.values(line.row));
    }
    db.close();
  },
};

const postgres: Dumper = {
  dump: (url) =>
    withPostgres(url, async (client) => {
      const schema = execFileSync(findProgram('pg_dump')!, ['--schema-only', '--no-owner', '--no-privileges', url]);
      const lines: Line[] = (schema.toString().match(/^(?:CREATE|ALTER) [^;]+/gm) ?? []).map((sql) => ({ sql }));
      client.setTypeParser(pg.types.builtins.BYTEA, (hex) => Buffer.from(hex.slice(2), 'hex').toString());
      client.setTypeParser(pg.types.builtins.INT8, Number);
      const tables = await client.query<{ into: string }>(
        "SELECT tablename AS into FROM pg_tables WHERE schemaname = 'public' ORDER BY 1",
      );
      for (const { into } of tables.rows)
        for (const row of (await client.query<Document>(`SELECT * FROM ${into}`)).rows) lines.push({ into, row });
      return lines;
    }),
  restore: (url, lines) =>
    withPostgres(url, async (client) => {
      const stored = (value: unknown): unknown => (typeof value === 'string' ? Buffer.from(value) : value);
      await client.query('BEGIN');
      for (const line of lines) {
        if ('sql' in line) await client.query(line.sql);
        if ('into' in line)
          await client.query(
            insertOf(line, (index) => `$${index + 1}`),
            Object.values(line.row).map(stored),
          );
      }
      await client.query('COMMIT');
    }),
};

const mongodb: Dumper = {
  dump: (url) =>
    withMongo(url, async (db) => {
      const lines: Line[] = [];
      for (const { name, options = {} } of await db.listCollections({}, { nameOnly: false }).toArray()) {
        lines.push({ collection: name, options, indexes: await db.collection(name).indexes() });
        for await (const row of db.collection(name).find({}, { promoteValues: false }))
          lines.push({ into: name, row: BSON.EJSON.serialize(row, { relaxed: false }) });
      }
      return lines;
    }),
  restore: (url, lines) =>
    withMongo(url, async (db) => {
      for (const line of lines) {
        if ('collection' in line)
          await (await db.createCollection(line.collection, line.options)).createIndexes(line.indexes);
        if ('into' in line)
          await db.collection(line.into).insertOne(BSON.EJSON.deserialize(line.row, { relaxed: false }) as Document);
      }
    }),
};

const DUMPERS = { sqlite, postgres, mongodb };

export async function dump(kind: StoreKind, url: string): Promise<string> {
  return (await DUMPERS[kind].dump(url)).map((line) => `${JSON.stringify(line)}\n`).join('');
}

/** The database must be empty. */
export async function restore(kind: StoreKind, url: string, text: string): Promise<void> {
  const lines = text.trim().split('\n');
  await DUMPERS[kind].restore(
    url,
    lines.map((line) => JSON.parse(line) as Line),
  );
}

export async function withPostgres<T>(url: string, use: (client: pg.Client) => Promise<T>): Promise<T> {
  const client = new pg.Client(url);
  await client.connect();
  return use(client).finally(() => client.end());
}

export function withMongo<T>(url: string, use: (db: Db) => Promise<T>): Promise<T> {
  const client = new MongoClient(url);
  return use(client.db()).finally(() => client.close());
}

function insertOf({ into, row }: { into: string; row: Document }, placeholder: (index: number) => string): string {
  const columns = Object.keys(row);
  return `INSERT INTO ${into} (${columns.join()}) VALUES (${columns.map((_, index) => placeholder(index)).join()})`;
}
