import { deepStrictEqual, strictEqual } from 'node:assert';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import SqliteDatabase from 'better-sqlite3';
import { compete, type Contender, type Target } from './support/contest.ts';
import { withDatabase } from './support/databases.ts';
import { checkQuery, timeSqliteImport, writePayments } from './support/payments.ts';
import { type Finished, timeFlow } from './support/programs.ts';
import { timeSpringBatch } from './support/spring-batch.ts';

/** A database with an empty table `payments`, which has a primary key and a check. */
interface Place {
  name: string;
  url: string;
  jdbcUrl: string;
  /** The database's own load of a file with no bad rows, which is the limit. */
  copyFrom(file: string): Promise<Finished>;
  /** Gives what `checkQuery` does, and empties the table and Millrace's markers. */
  takeSums(hasMarkers: boolean): Promise<number[]>;
}

interface Fault {
  title: string;
  count: number;
  /** Makes a bad line of the cells of a good one. */
  spoil: (cells: string[]) => string[];
  /** Spring Batch writes a chunk with a refused row again row by row, so there a small one serves it best. */
  chunks: number[];
}

const FAULTS: Fault[] = [
  { title: "that don't parse", count: 1e6, spoil: (cells) => cells.with(3, 'n/a'), chunks: [1000, 10_000] },
  {
    title: 'that the database refuses',
    // A million would take Spring Batch many minutes.
    count: 2e5,
    // Half repeat a key, and half break the check.
    spoil: (cells) => (Math.random() < 0.5 ? cells : cells.with(0, `-${cells[0]!}`).with(4, '-1')),
    chunks: [20, 50],
  },
];

const CHECK = 'CHECK (quantity >= 0)';

/** Adds a bad line after one good line in a hundred, at random, and counts them. */
function addBadLines(clean: string, path: string, { spoil }: Fault): number {
  const [header, ...good] = readFileSync(clean, 'utf8').trimEnd().split('\n');
  const lines = good.flatMap((line) => (Math.random() < 0.01 ? [line, spoil(line.split(',')).join(',')] : line));
  writeFileSync(path, `${header!}\n${lines.join('\n')}\n`);
  return lines.length - good.length;
}

async function contest(base: string, place: Place): Promise<void> {
  for (const fault of FAULTS) {
    const [clean, file] = [join(base, 'clean.csv'), join(base, 'payments.csv')];
    const sums = writePayments(clean, fault.count);
    const bad = addBadLines(clean, file, fault);
    const contenders: Record<string, Contender> = {};
    for (const chunk of fault.chunks) {
      contenders[`Spring Batch, ${chunk.toLocaleString('en')} a commit`] = async () => {
        const jvmOptions = ['-Dlogging.level.org.springframework.batch=off'];
        const finished = await timeSpringBatch(base, place, { name: 'badRows', file, chunk, jvmOptions });
        strictEqual(finished.stdout.match(/^rejected: /gm)?.length, bad);
        deepStrictEqual(await place.takeSums(false), sums);
        return finished;
      };
    }
    const targets = Object.keys(contenders).map((peer): Target => ['Millrace', 3, peer]);
    contenders[`${place.name}, only the good rows`] = async () => {
      const finished = await place.copyFrom(clean);
      deepStrictEqual(await place.takeSums(false), sums);
      return finished;
    };
    contenders.Millrace = async (folder) => {
      const finished = await timeFlow('bench/flows/bad-rows.js', folder, { INPUT: file, DATABASE_URL: place.url });
      strictEqual((JSON.parse(finished.stdout) as { deadLetters: number }).deadLetters, bad);
      deepStrictEqual(await place.takeSums(true), sums);
      return finished;
    };
    const title = `${fault.count.toLocaleString('en')} CSV rows into ${place.name}, and 1% more ${fault.title}`;
    await compete(base, { title, count: fault.count, rounds: 3, contenders, targets });
  }
}

/** Both sides use a write-ahead log, and sync each commit. */
function sqlite(path: string): Place {
  new SqliteDatabase(path)
    .exec(
      `PRAGMA journal_mode = WAL; CREATE TABLE payments
        (id INTEGER PRIMARY KEY, booked_on TEXT, account TEXT, amount TEXT, quantity INTEGER ${CHECK}, memo TEXT)`,
    )
    .close();
  return {
    name: 'SQLite',
    url: `sqlite:${path}`,
    jdbcUrl: `jdbc:sqlite:${path}?synchronous=FULL&busy_timeout=30000&jdbc.get_generated_keys=false`,
    copyFrom: (file) => timeSqliteImport(path, file),
    async takeSums(hasMarkers) {
      const db = new SqliteDatabase(path);
      const sums = db.prepare(checkQuery('length')).raw().get() as number[];
      db.exec(`DELETE FROM payments; ${hasMarkers ? 'DELETE FROM millrace_markers;' : ''} VACUUM`).close();
      return sums;
    },
  };
}

export async function benchBadRowsSqlite(base: string): Promise<void> {
  const folder = join(base, 'sqlite');
  mkdirSync(folder);
  await contest(folder, sqlite(join(folder, 'payments.db')));
}

export function benchBadRowsServer(base: string, kind: 'postgres' | 'mariadb'): Promise<void> {
  const folder = join(base, kind);
  mkdirSync(folder);
  return withDatabase(kind, async (database) => {
    await database.client(`ALTER TABLE payments ADD ${CHECK}`);
    await contest(folder, {
      ...database,
      name: kind === 'postgres' ? 'PostgreSQL' : 'MariaDB',
      async takeSums(hasMarkers) {
        const { stdout } = await database.client(checkQuery());
        await database.client('TRUNCATE payments', ...(hasMarkers ? ['DELETE FROM millrace_markers'] : []));
        await database.checkpoint();
        return stdout.split('\t').map(Number);
      },
    });
  });
}

export async function benchBadRows(base: string): Promise<void> {
  await benchBadRowsSqlite(base);
  await benchBadRowsServer(base, 'postgres');
}
