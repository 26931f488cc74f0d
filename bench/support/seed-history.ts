import { execFileSync } from 'node:child_process';
import { constants, copyFileSync, existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { encode } from '../../src/core/codec.ts';
import { noCounts } from '../../src/core/counts.ts';
import { keys } from '../../src/core/keyspace.ts';
import { type Checkpoint, firstCheckpoint } from '../../src/engine/checkpoint.ts';
import type { Change } from '../../src/engine/delivery.ts';
import { executionChanges, type ExecutionRecord, newExecutionId } from '../../src/jobs/execution-record.ts';
import { LogBook } from '../../src/jobs/history/log-book.ts';
import { tallyOf } from '../../src/jobs/summary.ts';
import { FORMAT_VERSION } from '../../src/store/format.ts';
import { openStore } from '../../src/store/open-store.ts';

const CACHE = join(homedir(), '.cache/millrace/history');
const DAY = 86_400_000;

/** Less than history is kept for, so that nothing is pruned during a measurement. */
const SPAN = 20 * DAY;

/** The executions take turns among these, and every 101st has failed. Each has the parameters `file` and `region`. */
export const SEEDED_JOBS = ['entries', ...Array.from({ length: 19 }, (_, index) => `job-${index + 1}`)];
export const SEEDED_REGIONS = ['north', 'east', 'south', 'west'];

/**
 * Puts a SQLite store with `count` executions of the last three weeks at a new `path`, each with its instance, its
 * checkpoint and its log. A million take about a minute and 3 GB the first time in a day, and are copied after that.
 */
export async function seedHistory(path: string, count: number): Promise<void> {
  const today = Math.floor(Date.now() / DAY) * DAY;
  const folder = join(CACHE, `${FORMAT_VERSION}-${today}`);
  const seeded = join(folder, `${count}.db`);
  if (!existsSync(seeded)) {
    if (!existsSync(folder)) rmSync(CACHE, { recursive: true, force: true });
    mkdirSync(folder, { recursive: true });
    const draft = `${seeded}.${process.pid}`;
    await (await openStore(draft)).close();
    fill(draft, count, today);
    renameSync(draft, seeded);
  }
  copyFileSync(seeded, path, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
  // Otherwise the store's first checkpoint would wait for the whole copy to reach the disk.
  execFileSync('sync');
}

function fill(path: string, count: number, end: number): void {
  const db = new Database(path);
  db.exec('PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -1000000; BEGIN');
  const insert = db.prepare('INSERT INTO millrace_state VALUES (?, ?)');
  for (let number = 0; number < count; number++)
    for (const [key, value] of execution(number, count, end)) insert.run(key, value);
  db.exec('COMMIT; PRAGMA journal_mode = WAL').close();
}

const FIVE = { ...noCounts(), in: 5, out: 5 };
const CHECKPOINT: Checkpoint = { ...firstCheckpoint('read'), counts: { read: FIVE, write: FIVE } };
const ERROR = { name: 'BadRecordError', message: "line 7: amount must be a decimal, but it is 'n/a'" };

function execution(number: number, count: number, end: number): Change[] {
  const time = end - SPAN + Math.floor((number / count) * SPAN);
  // Spread over the keyspace as random ids are, but in order, which is quicker to insert.
  const instance =
    Math.floor((number / count) * 16 ** 12)
      .toString(16)
      .padStart(12, '0') + '0000';
  const job = SEEDED_JOBS[number % SEEDED_JOBS.length]!;
  const subject = `${job}/${instance}${instance}`;
  const hasFailed = number % 101 === 100;
  const record: ExecutionRecord = {
    id: newExecutionId(time),
    job,
    subject,
    instance,
    params: { file: `inbox/${number}.csv`, region: SEEDED_REGIONS[number % SEEDED_REGIONS.length]! },
    status: hasFailed ? 'failed' : 'completed',
    startedAt: new Date(time),
    endedAt: new Date(time + 40),
    totals: { ...tallyOf([CHECKPOINT]), read: 5 },
    ...(hasFailed && { error: ERROR }),
  };
  const log = new LogBook(record.id);
  log.add({ time, level: 'info', message: 'starting' });
  log.add({ time, level: hasFailed ? 'error' : 'info', message: hasFailed ? ERROR.message : 'completed' });
  const completed = hasFailed ? {} : { completed: { at: record.endedAt } };
  return [
    ...executionChanges(record),
    ...log.unsaved().changes,
    [
      keys.instance(subject),
      encode({ id: instance, subject, markerName: `${subject}/first`, lastExecution: record.id, ...completed }),
    ],
    [`${keys.checkpoints(instance)}read`, encode(CHECKPOINT)],
  ];
}
