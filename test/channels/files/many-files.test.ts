import { createHash } from 'node:crypto';
import { readFileSync, rmSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import fc from 'fast-check';
import { poll, read } from 'millrace';
import { csv, json, jsonl } from 'millrace/channels';
import { expect, onTestFinished, test } from 'vitest';
import { atEveryStep, runThroughCrashes } from '../../support/crashes.ts';
import { lines, plant, tree } from '../../support/files.ts';
import { capturedLog, deadLetters, listSource, range, run, start, testStore } from '../../support/flows.ts';
import { folder } from '../../support/folder.ts';

const rows = range(7).map((n) => ({ n, key: n % 3 === 0 ? 'x' : 'y' }));
const published = (out) => Object.fromEntries(Object.entries(tree(out)).filter(([name]) => !name.startsWith('.')));

async function written(values, name, options, reading = {}) {
  const out = folder().path('out');
  const store = await testStore();
  const { error } = await run(() => read(listSource(values), reading).write(csv(`${out}/${name}`, options)), { store });
  return { out, error: error?.message, letters: await deadLetters(store) };
}

test('files that roll and split are the same after crashes at any step', async () => {
  const steps = await atEveryStep(async (step) => {
    const out = folder().path('out');
    const sink = () => csv(`${out}/{key}/{n}.csv.gz`, { splitBy: 'key', roll: { count: 2 } });
    const build = () => read(listSource(rows), { chunk: 3 }).write(sink());
    const { crashes, summary } = await runThroughCrashes({ build, identity: 'params' }, await testStore(), [
      step,
      step,
    ]);
    expect(summary.error).toBeUndefined();
    expect(tree(out, (bytes) => gunzipSync(bytes).toString())).toEqual({
      'x/00001.csv.gz': 'n,key\n3,x\n6,x\n',
      'y/00001.csv.gz': 'n,key\n1,y\n2,y\n',
      'y/00002.csv.gz': 'n,key\n4,y\n5,y\n',
      'y/00003.csv.gz': 'n,key\n7,y\n',
    });
    return crashes;
  });
  expect(steps).toBeGreaterThan(5);
});

test('each rolled file gets its closing text, within its size, and a service needs roll for that', async () => {
  const out = folder().path('out');
  await run(() => read(listSource(range(30))).write(json(`${out}/{n}.json`, { roll: { size: 40 } })));
  const texts = Object.values(tree(out)) as string[];
  expect(texts.flatMap((text) => JSON.parse(text))).toEqual(range(30));
  expect(texts.filter(({ length }) => length > 40)).toEqual([]);
  expect((await run(() => poll(listSource([1])).write(json(`${out}/a.json`)))).error?.message).toContain('option roll');
});

test('a file takes as many rows as fit its size and count, whatever the chunks', async () => {
  const [cells, small] = [
    fc.array(fc.stringMatching(/^[a-z]{1,30}$/), { minLength: 1, maxLength: 30 }),
    fc.integer({ min: 1, max: 9 }),
  ];
  const property = fc.asyncProperty(cells, small, small, small, async (texts, tens, count, chunk) => {
    const expected: string[][] = [];
    for (const text of texts) {
      const last = expected.at(-1);
      if (last && last.length <= count && `${last.join('')}${text}\n`.length <= tens * 10) last.push(`${text}\n`);
      else expected.push(['a\n', `${text}\n`]);
    }
    const { out } = await written(
      texts.map((a) => ({ a })),
      '{n}.csv',
      { roll: { size: tens * 10, count } },
      { chunk },
    );
    expect(Object.values(tree(out))).toEqual(expected.map((file) => file.join('')));
  });
  await fc.assert(property, { seed: 11, numRuns: 15 });
});

test('no key leads outside the folder or to the file of another, and one that names no file is a bad record', async () => {
  const keys = [
    '..',
    '../up',
    '/top',
    'a\\b',
    'a%5Cb',
    '.hidden',
    'nul',
    'Zürich 1',
    '{n}',
    7,
    '',
    null,
    'x'.repeat(200),
  ];
  const { out, letters } = await written(
    keys.map((key) => ({ key })),
    '{key}/rows.csv',
    { splitBy: (row) => row.key },
    { skip: { limit: 3 } },
  );
  const names = ['%2E%2E', '%2E.%2Fup', '%2Ftop', 'a%5Cb', 'a%255Cb', '%2Ehidden', '%6Eul', 'Zürich 1', '%7Bn%7D', '7'];
  expect(Object.keys(tree(out))).toEqual(names.map((name) => `${name}/rows.csv`).toSorted());
  expect(letters.map(({ place }) => place)).toEqual([11, 12, 13].map((n) => `list record ${n}`));
});

test('a service publishes a period when it is over, though no row follows, and never again', async () => {
  const out = folder().path('out');
  const [store, input] = [await testStore(), [1]];
  const build = () =>
    poll(listSource(input), { every: '5ms' }).write(jsonl(`${out}/{n}-{time}.jsonl`, { roll: { every: '1s' } }));
  for (const n of [1, 2]) {
    const service = start(build, { store });
    await expect.poll(() => Object.values(published(out))).toEqual([`${n}\n`]);
    const [name] = Object.keys(published(out));
    expect(name).toMatch(/^00001-\d{8}T\d{6}Z\.jsonl$/);
    service.stop();
    await service.finished;
    rmSync(`${out}/${name}`);
    input.push(n + 1);
  }
});

test('a writer that has lost its lease can not publish a period that its successor has added to', async () => {
  const out = folder().path('out');
  const sink = jsonl(`${out}/{n}`, { roll: { every: '1s' } });
  const { log, lines: said } = capturedLog();
  const { records } = await testStore();
  let now = 0;
  async function write(token, receipt, row) {
    let wake;
    const clock = { now: () => now, setTimer: (_delay, callback) => ((wake = callback), () => {}) };
    const context = {
      lane: 'a/b',
      family: 'a/',
      polling: true,
      signal: new AbortController().signal,
      log,
      token,
      receipt,
    };
    const writer = await sink.openWriter({ ...context, shared: { clock, records } } as never);
    onTestFinished(() => writer.close(false));
    const committed = await writer.commit([row], token);
    await writer.committed!(committed);
    return { committed, wake };
  }
  const stalled = await write(1, undefined, 1);
  const successor = await write(2, stalled.committed, 2);
  now = 1000;
  stalled.wake();
  await expect.poll(() => said.length).toBe(1);
  expect(published(out)).toEqual({});
  successor.wake();
  await expect.poll(() => published(out)).toEqual({ '00001': '1\n2\n' });
});

test("a service's staging stays small, although one key's file never fills", async () => {
  const out = folder().path('out');
  const store = await testStore();
  const input = [{ key: 'rare', text: 'first' }, ...range(400).map(() => ({ key: 'busy', text: 'x'.repeat(50_000) }))];
  const sink = () => jsonl(`${out}/{key}-{n}`, { splitBy: 'key', roll: { count: 20 } });
  const drain = () => run(() => poll(listSource(input), { pageSize: 15 }).write(sink()), { store, drain: true });
  await drain();
  const staged = Object.entries(tree(out, (bytes) => bytes.length)).filter(([name]) => name.startsWith('.'));
  expect(staged.reduce((sum, [, size]) => sum + Number(size), 0)).toBeLessThan(8_000_000);
  input.push(...range(19).map((n) => ({ key: 'rare', text: `${n}` })));
  await drain();
  expect(Object.keys(published(out)).length).toBe(21);
  expect(readFileSync(`${out}/rare-00001`, 'utf8')).toBe(lines(input.filter(({ key }) => key === 'rare')));
});

test("another's file stops the job until it is moved away, and what was published is not published again", async () => {
  const out = plant(folder().path('out'), { '00002': 'precious' });
  const store = await testStore();
  const write = () =>
    run(() => read(listSource([1, 2, 3]), { chunk: 1 }).write(jsonl(`${out}/{n}`, { roll: { count: 1 } })), { store });
  expect((await write()).error?.message).toContain('overwrite: true');
  expect(published(out)).toEqual({ '00001': '1\n', '00002': 'precious' });
  for (const name of ['00001', '00002']) rmSync(`${out}/${name}`);
  await write();
  expect(tree(out)).toEqual({ '00002': '2\n', '00003': '3\n' });
});

test('a sink writes the checksum and the marker that a source waits for', async () => {
  const { out } = await written([{ a: 1 }], 'a.csv', { checksum: '{name}.sha1', ready: { marker: '{stem}.ok' } });
  const digest = createHash('sha1').update('a\n1\n').digest('hex');
  expect(tree(out)).toEqual({ 'a.csv': 'a\n1\n', 'a.csv.sha1': `${digest}  a.csv\n`, 'a.ok': '' });
});

test.each([
  [{ encoding: 'utf-16le' }, Buffer.from('\uFEFFa\n€\n日\n', 'utf16le'), []],
  [{ bom: true }, Buffer.from('\uFEFFa\n€\n日\n'), []],
  [
    { encoding: 'windows-1252' },
    Buffer.from([0x61, 10, 0x80, 10]),
    ["'日' can't be written in the encoding windows-1252"],
  ],
])('%j is written exactly, or the row is a bad record', async (options, bytes, errors) => {
  const { out, letters } = await written([{ a: '€' }, { a: '日' }], 'a.csv', options, { skip: { limit: 1 } });
  expect([readFileSync(`${out}/a.csv`), letters.map(({ error }) => error.message)]).toEqual([bytes, errors]);
});

test.each([
  ['a.csv', { splitBy: 'key' }, 'needs {key} in it'],
  ['{time}.csv', { roll: { every: '1h', count: 5 } }, 'needs {n} in it'],
  ['{n}.csv', {}, 'needs the option roll'],
  ['*.csv', {}, 'is a glob'],
  ['../node_modules', { overwrite: true }, 'is a folder, a device or a pipe'],
  ['{key}/../a.csv', { splitBy: 'key' }, 'has .. after'],
])('the name %s with %j is refused', async (name, options, error) => {
  expect((await written(rows, name, options)).error).toContain(error);
});

test('a service is refused a file that could never be complete', async () => {
  const { error } = await run(() => poll(listSource([1])).write(jsonl(folder().path('a.gz'))));
  expect(error?.message).toContain('with the option roll');
});
