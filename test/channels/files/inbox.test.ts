import { appendFileSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { poll } from 'millrace';
import { csv, jsonl } from 'millrace/channels';
import { expect, onTestFinished, test } from 'vitest';
import { Register } from '../../../channels/files/read/inbox/register.ts';
import { atEveryStep, runThroughCrashes } from '../../support/crashes.ts';
import { lines, plant, tree } from '../../support/files.ts';
import { deadLetters, listSink, range, run, start, testStore } from '../../support/flows.ts';
import { folder } from '../../support/folder.ts';

const moveTo = { done: 'done', failed: 'failed' };
const marked = { ready: { marker: '{name}.done' } };

async function inbox(options, files = {}) {
  const base = plant(folder().path('in'), files);
  const [store, sink] = [await testStore(), listSink()];
  const keys: string[] = [];
  const build = (failAt?) => () =>
    poll(jsonl(`${base}/`, { ready: { stableFor: 0 }, ...options }), {
      every: '5ms',
      pageSize: 2,
      pauseAfter: failAt ? 1 : 50,
    })
      .filter((row, { idempotencyKey }) =>
        row === failAt ? Promise.reject(new Error('no')) : keys.push(idempotencyKey) > 0,
      )
      .write(sink);
  return {
    base,
    store,
    keys,
    rows: sink.rows,
    start: () => start(build(), { store }),
    drain: (more = {}, failAt?) => (plant(base, more), run(build(failAt), { store, drain: true })),
    letters: async () => (await deadLetters(store)).map(({ error }) => error.message.replaceAll(`${base}/`, '')),
  };
}

test('a file is taken only when it has stopped growing, and a drain waits for that', async () => {
  const {
    base,
    rows,
    drain,
    start: serve,
  } = await inbox({ ready: { stableFor: '600ms' } }, { a: '1\n', 'b.part': '9\n' });
  await drain();
  expect(rows).toEqual([1]);
  serve();
  for (const n of range(20, 2)) {
    appendFileSync(`${base}/b`, `${n}\n`);
    await new Promise((resolve) => setTimeout(resolve, 40));
  }
  await expect.poll(() => rows).toEqual(range(21));
});

test('an empty file waits for its rows, unless a marker says that it has none', async () => {
  const { base, rows, drain } = await inbox({ moveTo }, { a: '' });
  await drain();
  appendFileSync(`${base}/a`, '1\n');
  await drain();
  expect([rows, tree(base)]).toEqual([[1], { 'done/a': '1\n' }]);
  const vouched = await inbox({ ...marked, moveTo }, { a: '', 'a.done': '' });
  await vouched.drain();
  expect(Object.keys(tree(vouched.base))).toEqual(['done/a', 'done/a.done']);
});

test('a sender that goes on writing after its file has been moved makes a dead letter', async () => {
  const { base, rows, letters, start: serve } = await inbox({ moveTo }, { a: '1\n' });
  serve();
  await expect.poll(() => existsSync(`${base}/done/a`)).toBe(true);
  appendFileSync(`${base}/done/a`, '2\n');
  await expect.poll(letters).toEqual([expect.stringMatching(/^a was still being written.*only its first 2 bytes/)]);
  expect(rows).toEqual([1]);
});

test('a file waits for its marker, and the next of its name for a new one', async () => {
  const { rows, drain } = await inbox(marked, { a: '1\n', b: '2\n', 'b.done': '' });
  await drain();
  await drain({ b: '3\n' });
  expect(rows).toEqual([2]);
  await drain({ 'b.done': 'again' });
  expect(rows).toEqual([2, 3]);
});

test.each([{}, { moveTo }])('a reused name is a new file only with new content (%j)', async (options) => {
  const { base, rows, keys, drain } = await inbox(options);
  for (const a of ['1\n', '1\n', '1\n2\n', '1\n']) await drain({ a });
  await drain({ b: '1\n' });
  expect([rows, new Set(keys).size]).toEqual([[1, 1, 2, 1, 1], 5]);
  expect(Object.values(tree(base))).toEqual('moveTo' in options ? ['1\n', '1\n2\n', '1\n'] : ['1\n', '1\n']);
});

test('a bad file loads nothing and blocks nothing, and a bad record spoils only itself', async () => {
  const files = {
    a: Buffer.concat([Buffer.from(lines(range(30_000))), Buffer.from([0xff])]),
    b: `7\n${'{\n'.repeat(100)}`,
    c: '{\n',
    d: '1\n{\n2\n',
  };
  const { base, rows, drain, letters } = await inbox({ moveTo }, files);
  await drain();
  expect(rows).toEqual([1, 2]);
  expect(Object.keys(tree(base))).toEqual(['done/d', 'failed/a', 'failed/b', 'failed/c']);
  expect(await letters()).toEqual([
    expect.stringContaining('a line 30001 is not valid utf-8'),
    expect.stringContaining('b has more than 24 bad records in a row, from line 2 on'),
    expect.stringContaining('c has only bad records'),
    expect.stringContaining('not one JSON value'),
  ]);
  await drain({ c: '3\n' });
  expect(rows).toEqual([1, 2, 3]);
});

test('a file whose name is not UTF-8 is one dead letter, however often the job starts', async () => {
  const { base, drain, letters } = await inbox({ moveTo });
  appendFileSync(Buffer.concat([Buffer.from(`${base}/caf`), Buffer.from([0xe9])]), '1\n');
  await drain();
  await drain();
  expect(await letters()).toEqual(['the name of caf\uFFFD is not valid UTF-8. Rename it']);
});

test('a file that comes back after a bad one of its name is still known', async () => {
  const { rows, drain } = await inbox({ moveTo });
  for (const a of ['1\n', '{\n', '1\n']) await drain({ a });
  expect(rows).toEqual([1]);
});

test('a file waits for its checksum, and is tried again when that is mended', async () => {
  const { rows, drain, letters } = await inbox({ checksum: '{name}.md5' }, { a: '1\n' });
  await drain();
  await drain({ 'a.md5': '0'.repeat(32) });
  await drain();
  expect([rows, await letters()]).toEqual([[], [expect.stringContaining('a is cut off or damaged')]]);
  await drain({ 'a.md5': 'b026324c6904b2a9cb4b88d6d61c81d1' });
  expect(rows).toEqual([1]);
});

test.each([
  ['has grown', lines(range(7)), range(7), []],
  [
    'was replaced',
    lines([8, 9]),
    [1, 2, 3, 4, 8, 9],
    ['a was replaced when only its records before line 5 had been loaded'],
  ],
  ['was removed', undefined, range(4), ['a was removed when only its records before line 5 had been loaded']],
])('a half-loaded file that %s repeats no row, and loses none in silence', async (_name, a, expected, said) => {
  const { base, rows, drain, letters } = await inbox({}, { a: lines(range(6)) });
  await drain({}, 5);
  rmSync(`${base}/a`);
  await drain(a ? { a } : {});
  await drain();
  expect([rows, await letters()]).toEqual([expected, said]);
});

test('each file is loaded and moved once after crashes at any step', async () => {
  const steps = await atEveryStep(async (step) => {
    const files = { a: lines([1, 2, 3]), b: '{\n', c: lines([4]) };
    const base = plant(folder().path('in'), { ...files, 'a.done': '', 'b.done': '', 'c.done': '' });
    const [store, sink] = [await testStore(), listSink()];
    const build = () => poll(jsonl(`${base}/**`, { ...marked, moveTo }), { pageSize: 2 }).write(sink);
    const { crashes } = await runThroughCrashes({ build }, store, [step, step], { drain: true });
    expect([sink.rows, (await deadLetters(store)).length]).toEqual([range(4), 1]);
    expect(Object.keys(tree(base))).toEqual([
      'done/a',
      'done/a.done',
      'done/c',
      'done/c.done',
      'failed/b',
      'failed/b.done',
    ]);
    return crashes;
  });
  expect(steps).toBeGreaterThan(5);
});

test('a file that can not be moved stays, and is not loaded again', async () => {
  const { base, rows, drain } = await inbox({ moveTo: { done: '.taken' } }, { a: '1\n', '.taken': 'a file' });
  await drain();
  await drain({ b: '2\n' });
  expect([rows, existsSync(`${base}/a`)]).toEqual([[1, 2], true]);
  rmSync(`${base}/.taken`);
  await drain();
  expect([rows, readdirSync(base)]).toEqual([[1, 2], ['.taken']]);
});

test('a file is moved to another disk too', async () => {
  // On Linux this one is in memory.
  const done = mkdtempSync(join(existsSync('/dev/shm') ? '/dev/shm' : tmpdir(), 'millrace-test-'));
  onTestFinished(() => rmSync(done, { recursive: true }));
  const { base, drain } = await inbox({ moveTo: { done } }, { a: '1\n' });
  await drain();
  expect([tree(base), tree(done)]).toEqual([{}, { a: '1\n' }]);
});

test('the state keeps only the latest 10,000 of the files that have gone', async () => {
  const state = new Map<string, unknown>();
  for (const first of [1, 6001]) {
    const register = await Register.load({ values: () => Readable.from(state.values()) });
    for (const n of range(6000, first)) register.noteGone({ name: `${n}`, digest: '', outcome: 'done' });
    for (const [key, value] of register.takeChanges()) {
      if (value) state.set(key, value);
      else state.delete(key);
    }
  }
  expect([...state.values()]).toMatchObject(range(10_000, 2001).map((n) => ({ name: `${n}` })));
});

test('what can not work is refused', async () => {
  const { path } = folder();
  const refusal = async (source) => (await run(() => poll(source).write(listSink()))).error?.message;
  expect(await refusal(csv(path('a.csv')))).toContain('give poll() a glob');
  expect(await refusal(csv(path('none/*')))).toContain('there is no folder');
  expect(await refusal(csv(path('*'), { moveTo: { done: './' } }))).toContain('moveTo must name other folders');
});
