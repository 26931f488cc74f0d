import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { poll, read } from 'millrace';
import { csv, jsonl } from 'millrace/channels';
import { expect, test } from 'vitest';
import { atEveryStep, runThroughCrashes } from '../../support/crashes.ts';
import { deadLetters, listSink, listSource, range, run, start, testStore } from '../../support/flows.ts';
import { folder } from '../../support/folder.ts';

const text = (path) => readFileSync(path, 'utf8');
const rows = range(7).map((n) => ({ n, name: 'é'.repeat(n) }));
const asCsv = `n,name\n${rows.map(({ n, name }) => `${n},${name}\n`).join('')}`;

test.each([
  ['a finite job', (file) => read(listSource(rows), { chunk: 2 }).write(file), asCsv],
  ['a job with no rows', (file) => read(listSource([])).write(file), ''],
  ['a polling job', (file) => poll(listSource(rows), { pageSize: 2 }).write(file), asCsv],
])('the file of %s is the same after crashes at any step', async (_name, flow, expected) => {
  const steps = await atEveryStep(async (step) => {
    const { path } = folder();
    const definition = { identity: 'params', build: () => flow(csv(path('out/rows.csv'))) };
    const { crashes, summary } = await runThroughCrashes(definition, await testStore(), [step, step], { drain: true });
    expect(summary.error).toBeUndefined();
    expect([readdirSync(path('out')), text(path('out/rows.csv'))]).toEqual([['rows.csv'], expected]);
    return crashes;
  });
  expect(steps).toBeGreaterThan(5);
});

test("a finite job's file appears only when complete, and a polling job's grows", async () => {
  const { path } = folder();
  const store = await testStore();
  const broken = () =>
    read(listSource([1, 2]), { chunk: 1 })
      .filter((n) => n === 1 || Promise.reject(new Error('no')))
      .write(jsonl(path('out/a.jsonl')));
  expect((await run(broken, { store })).written).toBe(1);
  expect(existsSync(path('out/a.jsonl'))).toBe(false);
  rmSync(path('out'), { recursive: true });
  expect((await run(broken, { store })).error?.message).toContain('is gone or has changed');

  start(() => poll(listSource([1, 2])).write(jsonl(path('b.jsonl'))));
  await expect.poll(() => text(path('b.jsonl'))).toBe('1\n2\n');
});

test.each([read, poll])("another's file is replaced only with overwrite (%#)", async (from) => {
  const path = folder().write('out.jsonl', 'precious\n');
  const write = (options) => run(() => from(listSource([1])).write(jsonl(path, options)), { drain: true });
  expect(await write({})).toMatchObject({
    status: 'refused',
    error: { message: expect.stringContaining('overwrite: true') },
  });
  expect(text(path)).toBe('precious\n');
  await write({ overwrite: true });
  expect(text(path)).toBe('1\n');
});

test('text that a spreadsheet would run stays text, and numbers are untouched', async () => {
  const { path } = folder();
  await run(() =>
    read(listSource([{ a: '=1+1', b: '-12.50', c: -3, d: '@x\ny', e: new Date(0), f: null }])).write(
      csv(path('out.csv')),
    ),
  );
  expect(text(path('out.csv'))).toBe(`a,b,c,d,e,f\n"'=1+1",-12.50,-3,"'@x\ny",1970-01-01T00:00:00.000Z,\n`);
});

test('a field that the CSV has no column for is a bad record, never dropped', async () => {
  const { error } = await run(() => read(listSource([{ a: 1 }, { a: 2, b: 3 }])).write(csv(folder().path('out.csv'))));
  expect(error?.message).toContain("list record 2, at write: the field 'b' has no column in the file");
});

test('JSON Lines are read with their line numbers and all their digits', async () => {
  const store = await testStore();
  const sink = listSink();
  const path = folder().write('in.jsonl', '\uFEFF{"id":9007199254740993}\r\n\r\n{broken\n[2]');
  await run(() => read(jsonl(path), { skip: { limit: 1 } }).write(sink), { store });
  expect(sink.rows).toEqual([{ id: 9007199254740993n }, [2]]);
  expect(await deadLetters(store)).toMatchObject([{ stage: 'read', place: `${path} line 3`, message: '{broken' }]);
});

test('a growing file that is moved away stops the job, rather than taking rows unseen', async () => {
  const path = folder().path('out.jsonl');
  const input = [1];
  const execution = start(() => poll(listSource(input), { every: '5ms' }).write(jsonl(path)));
  await expect.poll(() => execution.progress().written).toBe(1);
  rmSync(path);
  input.push(2);
  expect(await execution.finished).toMatchObject({ status: 'refused', written: 1 });
});

test('a first row that is no row does not take the others with it', async () => {
  const path = folder().path('out.csv');
  await run(() => read(listSource([null, { a: 1 }]), { skip: { limit: 1 } }).write(csv(path) as never));
  expect(text(path)).toBe('a\n1\n');
});

test('a new instance that is refused leaves the job its old one', async () => {
  const path = folder().path('out.jsonl');
  const store = await testStore();
  const input = [1];
  const drain = (newInstance) =>
    run(() => poll(listSource(input)).queue('q').write(jsonl(path)), { store, drain: true, newInstance });
  await drain(false);
  expect((await drain(true)).status).toBe('refused');
  input.push(2);
  await drain(false);
  expect(text(path)).toBe('1\n2\n');
});

test('a promise in a row is a bad record, not an empty object', async () => {
  const { error } = await run(() =>
    read(listSource([1]))
      .transform((n) => ({ reply: Promise.resolve(n) }))
      .write(jsonl(folder().path('out.jsonl'))),
  );
  expect(error?.message).toContain('it holds a promise. Is an await missing?');
});

test.each([
  ['ascii', 'é', 'e', [0x65]],
  ['latin1', '€', 'é', [0xe9]],
])('a file in %s gets no character that only windows-1252 has', async (encoding, lacking, own, bytes) => {
  const { path } = folder();
  const write = (name) => run(() => read(listSource([[name]])).write(csv(path(name), { encoding, header: false })));
  expect((await write(lacking)).error?.message).toContain(`'${lacking}' can't be written in the encoding`);
  await write(own);
  expect([...readFileSync(path(own))]).toEqual([...bytes, 10]);
});

test.each([
  ['shift_jis', '¥', [0x93, 0xfa]],
  ['shift_jis', '‾', [0x93, 0xfa]],
  ['euc-jp', '−', [0xc6, 0xfc]],
  ['iso-2022-jp', 'ｱ', [0x1b, 0x24, 0x42, 0x46, 0x7c, 0x1b, 0x28, 0x42]],
  ['gb18030', '\uE78D', [0xc8, 0xd5]],
])('in %s, %s is a bad record, because it would be read as another character', async (encoding, changed, bytes) => {
  const { path } = folder();
  const write = (name, text) =>
    run(() => read(listSource([[text]])).write(csv(path(name), { encoding, header: false })));
  expect((await write('bad', `日${changed}1`)).error?.message).toContain(`'${changed}' can't be written in the enc`);
  await write('good', '日');
  expect([...readFileSync(path('good'))]).toEqual([...bytes, 10]);
});

test.each([read, poll])('a flow whose glob matches its own output is refused (%#)', async (from) => {
  const { path, write } = folder();
  write('a.jsonl', '1\n');
  const ready = { stableFor: 0 };
  const copy = (to) =>
    run(() => from(jsonl(path('*.jsonl'), { ready })).write(jsonl(path(to), { roll: { count: 1 } })), { drain: true });
  expect((await copy('b-{n}.jsonl')).error?.message).toContain("matches the flow's own output");
  expect(await copy('out/b-{n}.jsonl')).toMatchObject({ written: 1 });
});

test('a path that leads through a file is refused', async () => {
  const path = `${folder().write('a', '')}/b.jsonl`;
  expect(await run(() => read(listSource([1])).write(jsonl(path)))).toMatchObject({
    status: 'refused',
    error: { message: expect.stringContaining("b.jsonl can't be written: ENOTDIR") },
  });
});
