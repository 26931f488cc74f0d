import { deepStrictEqual, ok } from 'node:assert';
import { appendFileSync, createReadStream, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { compete, type Contender } from './support/contest.ts';
import { writePayments } from './support/payments.ts';
import { program, timeFlow, timeProcess } from './support/programs.ts';

const FLOW = 'bench/flows/ordered.js';
const ENTRIES = 1e6;

/** One entry in this many has each kind of difference planted in it. */
const PLANT_EVERY = 100;

type Check = (output: string) => Promise<void>;

export async function benchSort(base: string): Promise<void> {
  const INPUT = join(base, 'payments.csv');
  for (const count of [1e6, 1e7]) {
    writePayments(INPUT, count);
    const check: Check = (output) => checkSorted(output, count);
    const gnuSort: Contender = async (folder) => {
      const output = join(folder, 'out.csv');
      const options = [
        '--stable',
        '--field-separator=,',
        '--key=4,4n',
        '--buffer-size=200M',
        `--temporary-directory=${folder}`,
      ];
      const finished = await timeProcess(program('sort', 'coreutils'), [...options, `--output=${output}`, INPUT], {
        LC_ALL: 'C',
      });
      await check(output);
      return { ...finished, note: 'parses no CSV, syncs nothing, and keeps no checkpoint' };
    };
    await compete(base, {
      title: `Sort ${count.toLocaleString('en')} CSV rows by a decimal`,
      count,
      rounds: count > 1e6 ? 1 : 3,
      contenders: { Millrace: millrace({ PATTERN: 'sort', INPUT }, check), 'GNU sort': gnuSort },
    });
  }
}

export async function benchMatch(base: string): Promise<void> {
  const files = { INPUT: join(base, 'ledger.csv'), OTHER: join(base, 'bank.csv') };
  writeEntries(files.INPUT, false);
  writeEntries(files.OTHER, true);
  const planted = ENTRIES / PLANT_EVERY;
  const checkJoin: Check = async (output) => {
    const kindOf = ([, left, right]: string[]): string => (left === right ? 'same' : 'other');
    deepStrictEqual(await tally(output, kindOf), { same: ENTRIES - 3 * planted, other: 2 * planted });
  };
  const checkMatch: Check = async (output) => {
    const kindOf = ([status, left, right]: string[]): string =>
      status === 'matched' && left !== right ? 'wrong' : status!;
    deepStrictEqual(await tally(output, kindOf), {
      matched: ENTRIES - 2 * planted,
      leftOnly: 2 * planted,
      rightOnly: planted,
    });
  };
  await compete(base, {
    title: 'Join and match a million CSV rows with a million others',
    count: ENTRIES,
    rounds: 3,
    contenders: {
      join: millrace({ PATTERN: 'join', ...files }, checkJoin),
      match: millrace({ PATTERN: 'match', KEY: 'account', ...files }, checkMatch),
      'match, all with one key': millrace({ PATTERN: 'match', KEY: 'memo', ...files }, checkMatch),
    },
  });
}

function millrace(env: Record<string, string>, check: Check): Contender {
  return async (folder) => {
    const OUTPUT = join(folder, 'out.csv');
    const finished = await timeFlow(FLOW, folder, { ...env, OUTPUT });
    await check(OUTPUT);
    return finished;
  };
}

/** Shuffled entries whose amounts lie 0.10 apart. The bank books every other one a day late, lacks some, and has some amounts off by 0.01 or 0.05. */
function writeEntries(path: string, isBank: boolean): void {
  writeFileSync(path, 'id,booked_on,account,amount,quantity,memo\n');
  let lines = '';
  for (let row = 1; row <= ENTRIES; row++) {
    const id = (row * (isBank ? 387_413 : 611_953)) % ENTRIES;
    const plant = isBank ? id % PLANT_EVERY : -1;
    const cents = id * 10 + (plant === 1 ? 1 : plant === 2 ? 5 : 0);
    const day = new Date(Date.UTC(2024, 0, 1 + (id % 30) + (isBank ? id % 2 : 0))).toISOString().slice(0, 10);
    const amount = `${Math.floor(cents / 100)}.${String(cents % 100).padStart(2, '0')}`;
    if (plant !== 0) lines += `${id},${day},AC${id % 50_021},${amount},1,transfer\n`;
    if (row % 10_000 > 0) continue;
    appendFileSync(path, lines);
    lines = '';
  }
}

/** Each row's first cells, up to any that is quoted. */
async function eachRow(path: string, visit: (cells: string[]) => void): Promise<void> {
  let isHeader = true;
  for await (const line of createInterface({ input: createReadStream(path) })) {
    if (!isHeader) visit(line.split(',', 4));
    isHeader = false;
  }
}

async function tally(path: string, kindOf: (cells: string[]) => string): Promise<Record<string, number>> {
  const counts: Record<string, number> = {};
  await eachRow(path, (cells) => (counts[kindOf(cells)] = (counts[kindOf(cells)] ?? 0) + 1));
  return counts;
}

async function checkSorted(path: string, count: number): Promise<void> {
  let last = { id: 0, amount: -1 };
  let ids = 0;
  await eachRow(path, (cells) => {
    const row = { id: Number(cells[0]), amount: Number(cells[3]) };
    ok(row.amount > last.amount || (row.amount === last.amount && row.id > last.id), 'the rows must be in order');
    ids += row.id;
    last = row;
  });
  ok(ids === (count * (count + 1)) / 2, 'each row must be there once');
}
