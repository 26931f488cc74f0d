import { equal } from 'node:assert';
import { join } from 'node:path';
import { MongoClient } from 'mongodb';
import { isInstalled } from '../scripts/servers/recipes.ts';
import { isChosen } from './support/contest.ts';
import { type Database, withDatabase, withThrowaway } from './support/databases.ts';
import { projectFile, timeNode } from './support/programs.ts';
import { withEachStore } from './support/stores.ts';

const SCALE = Number(process.env.BENCH_SCALE || 1);

const FLAT = ['6 columns', '3 columns', '300 columns'];
const TABULAR = [...FLAT, 'long text'];
const SHAPES = [...TABULAR, 'nested JSON'];

const FORMATS = { CSV: TABULAR, 'fixed-width': FLAT, 'JSON Lines': SHAPES, JSON: SHAPES, XML: TABULAR };
const KEYED = ['aggregateBy', 'dedupe', 'sort', 'join'];
const PATTERNS = ['transform', 'queue', 'multicast', 'split', 'batch', 'delay', 'results', ...KEYED];

/** The other stores get the patterns that use a store in unlike ways, and the shapes at the extremes. */
const ON_SERVERS = { patterns: ['queue', 'results', 'dedupe', 'sort'], shapes: ['3 columns', 'long text'] };

type Env = Record<string, string>;

/** How many rows a case has, and the bytes of each. */
interface Size {
  rows: number;
  bytes: number;
}

/** Times are the job's own, without the start of its process. CPU time leaves out the server's. */
export async function benchShapes(base: string): Promise<void> {
  console.log(`\nRows of unlike shapes, at scale ${SCALE}. Bytes are counted as JSON`);
  const store = join(base, 'store.db');
  const chosen = (what: string, shapes: string[]): string[] => shapes.filter((shape) => isChosen(`${what}, ${shape}`));

  async function time(what: string, SHAPE: string, WORK: string, env: Env): Promise<Size> {
    const settings = { SHAPE, WORK, SCALE: `${SCALE}`, MILLRACE_STORE: store, ...env };
    const { stdout, megabytes } = await timeNode([projectFile('bench/flows/shapes.js')], settings);
    const { seconds, cpu, ...size } = JSON.parse(stdout) as Size & { seconds: number; cpu: number };
    print(`${what}, ${SHAPE}`, seconds, size, `CPU ${cpu.toFixed(2)} s  peak ${Math.round(megabytes)} MB`);
    return size;
  }

  /** `empty` leaves the place without its table, and may first time the server's own load into it. */
  async function timeTable(
    kind: string,
    env: Env,
    empty: (shape: string, size: Size) => Promise<unknown>,
  ): Promise<void> {
    for (const shape of chosen(kind, SHAPES)) {
      for (const work of ['insert', 'upsert']) await time(`${kind} ${work}`, shape, work, env);
      await empty(shape, await time(`${kind} read`, shape, 'read', env));
    }
  }

  const written = new Set<string>();
  const fileOf = (format: string, shape: string): string => join(base, `${shape}.${format}`);
  for (const [PLACE, shapes] of Object.entries(FORMATS)) {
    for (const shape of chosen(PLACE, shapes)) {
      const AT = fileOf(PLACE, shape);
      for (const work of ['write', 'read']) await time(`${PLACE} ${work}`, shape, work, { PLACE, AT });
      written.add(AT);
    }
  }

  for (const shape of chosen('SQLite', SHAPES)) {
    const env = { PLACE: 'table', AT: `sqlite:${fileOf('db', shape)}` };
    for (const work of ['insert', 'upsert', 'read']) await time(`SQLite ${work}`, shape, work, env);
  }

  async function copy(database: Database, tool: string, shape: string, size: Size): Promise<void> {
    await database.client('TRUNCATE payments');
    const { seconds } = await database.copyFrom(fileOf('CSV', shape));
    equal(Number((await database.client('SELECT count(*) FROM payments')).stdout), size.rows);
    print(`${tool}, ${shape}`, seconds, size, 'from the CSV file');
  }

  for (const [kind, server, tool] of [
    ['PostgreSQL', 'postgres', 'psql \\copy'],
    ['MariaDB', 'mariadb', 'LOAD DATA'],
  ] as const) {
    if (chosen(kind, SHAPES).length === 0) continue;
    await withDatabase(server, async (database) => {
      await database.client('DROP TABLE payments');
      await timeTable(kind, { PLACE: 'table', AT: database.url }, async (shape, size) => {
        if (written.has(fileOf('CSV', shape))) await copy(database, tool, shape, size);
        await database.client('DROP TABLE payments');
      });
    });
  }

  if (isInstalled('mongodb') && chosen('MongoDB', SHAPES).length > 0) {
    await withThrowaway('mongodb', async ({ url }) => {
      const client = new MongoClient(url);
      const drop = (): Promise<unknown> => client.db().dropDatabase();
      // Its upserts are slow, so it gets fewer rows.
      await timeTable('MongoDB', { PLACE: 'collection', AT: url, SCALE: `${SCALE / 4}` }, drop).finally(() =>
        client.close(),
      );
    });
  }

  await withEachStore(base, async (kind, MILLRACE_STORE) => {
    const isLocal = kind === 'SQLite';
    for (const pattern of isLocal ? PATTERNS : ON_SERVERS.patterns) {
      const shapes = isLocal ? [...SHAPES, ...(KEYED.includes(pattern) ? ['skewed keys'] : [])] : ON_SERVERS.shapes;
      const what = `${pattern} on ${kind}'s store`;
      for (const shape of chosen(what, shapes)) await time(what, shape, pattern, { MILLRACE_STORE });
    }
  });
}

function print(name: string, seconds: number, { rows, bytes }: Size, note: string): void {
  const cells = [
    `${seconds.toFixed(2)} s`.padStart(8),
    `${((rows * bytes) / 1e6 / seconds).toFixed(1)} MB/s`.padStart(11),
    `${Math.round(rows / seconds).toLocaleString('en')}/s`.padStart(12),
  ];
  console.log(`  ${name.padEnd(48)}${cells.join('  ')}  ${note}`);
}
