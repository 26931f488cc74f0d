import { deepStrictEqual, ok } from 'node:assert';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { compete, type Contender } from './support/contest.ts';
import { checkQuery, writePayments } from './support/payments.ts';
import { projectFile, timeFlow, timeNode } from './support/programs.ts';

const FLOW = 'bench/flows/partitions.js';
const SCREENINGS = [
  { count: 10_000, names: 250, times: 1.7 },
  { count: 100_000, names: 25, times: undefined },
];
const LOADED = 1_000_000;
const PLANNED = 5_000_000;
const PARTS = 16;

export async function benchPartitions(base: string): Promise<void> {
  const input = join(base, 'payments.csv');
  const toFiles =
    (count: number, names: number, partitions: number, name: string): Contender =>
    async (folder) => {
      const env = { INPUT: input, OUTPUT: join(folder, name), NAMES: String(names), PARTITIONS: String(partitions) };
      const finished = await timeFlow(FLOW, folder, env);
      const files = readdirSync(folder).filter((file) => file.endsWith('.jsonl'));
      const lines = files.flatMap((file) => readFileSync(join(folder, file), 'utf8').trimEnd().split('\n'));
      ok(
        lines.length === count && lines.every((line, index) => line.startsWith(`{"id":${index + 1},`)),
        'the output is wrong',
      );
      return finished;
    };
  const contenders = (count: number, names: number): Record<string, Contender> => ({
    'No partitions': toFiles(count, names, 0, 'out.jsonl'),
    'Two partitions': toFiles(count, names, 2, 'out.jsonl'),
    'Two, with a file each': toFiles(count, names, 2, 'out-{partition}.jsonl'),
  });

  for (const { count, names, times } of SCREENINGS) {
    writePayments(input, count);
    await compete(base, {
      title: `${count.toLocaleString('en')} payments, each compared with ${names} names by edit distance`,
      count,
      rounds: 3,
      contenders: contenders(count, names),
      targets: times === undefined ? [] : [['Two partitions', times, 'No partitions']],
    });
  }

  const sums = writePayments(input, LOADED);
  const toTable =
    (partitions: number): Contender =>
    async (folder) => {
      const path = join(folder, 'out.db');
      const finished = await timeFlow(FLOW, folder, {
        INPUT: input,
        OUTPUT: `sqlite:${path}`,
        NAMES: '0',
        PARTITIONS: String(partitions),
      });
      const db = new Database(path);
      deepStrictEqual(db.prepare(checkQuery('length')).raw().get(), sums);
      db.close();
      return finished;
    };
  const loading = { count: LOADED, rounds: 3 };
  const title = `${LOADED.toLocaleString('en')} payments from ranges of one CSV file`;
  await compete(base, { ...loading, title: `${title} to JSON Lines`, contenders: contenders(LOADED, 0) });
  await compete(base, {
    ...loading,
    title: `${title} to SQLite`,
    contenders: { 'Whole, to a table': toTable(0), 'Two, to a table': toTable(2) },
  });
  await compete(base, {
    ...loading,
    title: `Planning ${PARTS} ranges of that file`,
    contenders: { 'Planning the file': planning(input) },
  });
  await benchPlanning(base);
}

/** Most of the keys lie close together, and most of the accounts are low. */
async function benchPlanning(base: string): Promise<void> {
  const path = join(base, 'payments.db');
  new Database(path)
    .exec(
      `CREATE TABLE payments (id INTEGER PRIMARY KEY, account INTEGER);
       WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ${PLANNED})
       INSERT INTO payments SELECT n * max(1, n - ${PLANNED * 0.9}), ${PLANNED} * 1000 / n FROM numbers;
       CREATE INDEX by_account ON payments (account)`,
    )
    .close();
  await compete(base, {
    title: `Planning ${PARTS} ranges of a SQLite table with ${PLANNED.toLocaleString('en')} rows and skewed keys`,
    count: PLANNED,
    rounds: 3,
    contenders: {
      'Planning by the key': planning(`sqlite:${path}`),
      'Planning by an index': planning(`sqlite:${path}`, { RANGE: 'account' }),
    },
  });
}

function planning(input: string, env: Record<string, string> = {}): Contender {
  return async () => {
    const finished = await timeNode([projectFile('bench/flows/plan-partitions.js')], {
      ...env,
      INPUT: input,
      PARTITIONS: String(PARTS),
    });
    const sizes = JSON.parse(finished.stdout) as number[];
    ok(sizes.length === PARTS, `there are ${sizes.length} parts`);
    return { ...finished, note: `largest part ${(Math.max(...sizes) / Math.min(...sizes)).toFixed(2)}x the smallest` };
  };
}
