import { deepStrictEqual } from 'node:assert';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { buildPeer } from './support/build-peer.ts';
import { compete, type Contender, type Target } from './support/contest.ts';
import { withDatabase } from './support/databases.ts';
import { type Finished, program, projectFile, timeNode, timeProcess } from './support/programs.ts';
import { seedHistory } from './support/seed-history.ts';

/** Each process first runs jobs that are not timed, so that neither its start nor a cold compiler counts. */
const WARM_UP = 3000;
const JOBS = 3000;
export const ROWS = 5;
const ALL_ROWS = (WARM_UP + JOBS) * ROWS;
const EXPECTED = { rows: ALL_ROWS, sum: (ALL_ROWS * (ALL_ROWS - 1)) / 2 };

export const TABLE = 'CREATE TABLE entries (id BIGINT PRIMARY KEY, booked_on DATE, amount TEXT, memo VARCHAR(100))';

export function writeInput(folder: string, jobs: number): void {
  mkdirSync(folder);
  for (let job = 0; job < jobs; job++) {
    const rows = Array.from(
      { length: ROWS },
      (_, row) => `${job * ROWS + row},2026-01-1${row},${job}.2${row},entry ${row}\n`,
    );
    writeFileSync(join(folder, `${job}.csv`), `id,booked_on,amount,memo\n${rows.join('')}`);
  }
}

/** Each program times its own jobs, and prints that last. */
export function reportOf({ stdout }: Finished): { seconds: number } {
  return JSON.parse(stdout.trim().split('\n').at(-1)!) as { seconds: number };
}

function millrace(input: string, atOnce: number, { stored = 0, keepOpen = '100ms' } = {}): Contender {
  return async (folder) => {
    const [store, data] = [join(folder, 'store.db'), join(folder, 'entries.db')];
    if (stored > 0) await seedHistory(store, stored);
    new Database(data).exec(`PRAGMA journal_mode = WAL; ${TABLE}`).close();
    const finished = await timeNode([projectFile('bench/flows/small-jobs.js')], {
      MILLRACE_STORE: store,
      DATABASE_URL: `sqlite:${data}`,
      INPUT: input,
      KEEP_OPEN: keepOpen,
      WARM_UP: String(WARM_UP),
      JOBS: String(JOBS),
      AT_ONCE: String(atOnce),
    });
    const db = new Database(data);
    deepStrictEqual(db.prepare('SELECT count(*) AS rows, sum(id) AS sum FROM entries').get(), EXPECTED);
    db.close();
    return { ...finished, ...reportOf(finished) };
  };
}

function springBatch(input: string, atOnce: number): Record<string, Contender> {
  async function on(url: string, threads = atOnce): Promise<Finished> {
    const java = program('java', 'default-jdk-headless');
    const built = await buildPeer('spring-batch-jobs', async (copy) => {
      await timeProcess(program('mvn', 'maven'), ['--batch-mode', '--quiet', '--file', copy, 'package']);
    });
    const settings = { 'spring.datasource.url': url, input, 'warm-up': WARM_UP, jobs: JOBS, 'at-once': threads };
    const flags = Object.entries(settings).map(([name, value]) => `--${name}=${value}`);
    const finished = await timeProcess(java, [
      '-XX:+UseSerialGC',
      '-jar',
      join(built, 'target/small-jobs.jar'),
      ...flags,
    ]);
    const { seconds, ...written } = reportOf(finished);
    deepStrictEqual(written, EXPECTED);
    return { ...finished, seconds };
  }
  const onServer = (kind: 'postgres' | 'mariadb') => async (): Promise<Finished> => {
    let finished: Finished | undefined;
    await withDatabase(kind, async ({ jdbcUrl }) => void (finished = await on(jdbcUrl)));
    return finished!;
  };
  // Each syncs at every commit. H2 has no such setting, and so is left out.
  return {
    'Spring Batch, SQLite': (folder) =>
      on(
        `jdbc:sqlite:${folder}/jobs.db?journal_mode=WAL&synchronous=FULL&transaction_mode=IMMEDIATE&busy_timeout=60000`,
      ),
    'Spring Batch, HSQLDB': (folder) => on(`jdbc:hsqldb:file:${folder}/jobs;hsqldb.write_delay=false;hsqldb.tx=mvcc`),
    'Spring Batch, PostgreSQL': onServer('postgres'),
    'Spring Batch, MariaDB': onServer('mariadb'),
  };
}

export async function benchSmallJobs(base: string): Promise<void> {
  const input = join(base, 'input');
  writeInput(input, WARM_UP + JOBS);
  for (const atOnce of [1, 16]) {
    const peers = springBatch(input, atOnce);
    await compete(base, {
      title: `Jobs of ${ROWS} CSV rows into a table, ${atOnce === 1 ? 'one' : atOnce} at a time`,
      count: JOBS,
      rounds: 3,
      contenders: {
        ...peers,
        Millrace: millrace(input, atOnce),
        'Millrace, a million stored': millrace(input, atOnce, { stored: 1e6 }),
        // The others, like the peer with its pool, keep their connection from job to job.
        'Millrace, no keepOpen': millrace(input, atOnce, { keepOpen: '' }),
      },
      targets: [
        ...Object.keys(peers).map((peer): Target => ['Millrace', 2, peer]),
        ['Millrace, a million stored', 1, 'Millrace'],
      ],
    });
  }
}
