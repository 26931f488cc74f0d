import { exec } from 'node:child_process';
import { promisify } from 'node:util';
import { createHash } from 'node:crypto';
import { appendFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { read } from 'millrace';
import { csv, jsonl, type Place } from 'millrace/channels';
import { expect, test } from 'vitest';

import { atEveryStep, runThroughCrashes } from '../../support/crashes.ts';
import { lines, plant, readAll } from '../../support/files.ts';
import { capturedLog, listSink, range, run, testStore } from '../../support/flows.ts';
import { folder, root } from '../../support/folder.ts';

const hex = (algorithm, bytes) => createHash(algorithm).update(bytes).digest('hex');

const ENCODED = {
  'UTF-8': (text) => Buffer.from(text),
  'UTF-8 with a mark': (text) => Buffer.from(`\uFEFF${text}`),
  'UTF-16LE with a mark': (text) => Buffer.from(`\uFEFF${text}`, 'utf16le'),
  'UTF-16BE with a mark': (text) => Buffer.from(`\uFEFF${text}`, 'utf16le').swap16(),
};

test('rows depend neither on the encoding, nor on gzip, nor on where the blocks are cut', async () => {
  const property = fc.asyncProperty(
    fc.array(fc.string({ unit: 'binary' })),
    fc.constantFrom(...Object.values(ENCODED)),
    fc.boolean(),
    fc.integer({ min: 1, max: 9 }),
    async (rows, encode, isGzipped, cut) => {
      const bytes = isGzipped ? gzipSync(encode(lines(rows))) : encode(lines(rows));
      // One buffer serves for all blocks, as the contract allows.
      function* blocks(block = Buffer.alloc(cut)) {
        for (let at = 0; at < bytes.length; at += cut) yield block.subarray(0, bytes.copy(block, 0, at));
      }
      const place: Place = { identity: 'memory:', read: async () => ({ blocks: blocks(), size: bytes.length }) };
      expect(await readAll(jsonl({ place, path: 'in' }))).toEqual({ rows, error: undefined });
    },
  );
  await fc.assert(property, { seed: 3, numRuns: 80 });
});

test.each([
  ['windows-1252', [0x80, 0x93, 0xe9], '€“é'],
  ['shift_jis', [0x93, 0xfa, 0x96, 0x7b], '日本'],
])('%s is an error that names the line and the option, until it is named', async (encoding, bytes, name) => {
  const path = folder().write('in.csv', Buffer.concat([Buffer.from('name\nplain\n'), Buffer.from(bytes)]));
  expect((await readAll(csv(path))).error).toMatch(/in\.csv line 3 is not valid utf-8.*option encoding/);
  expect((await readAll(csv(path, { encoding }))).rows).toEqual([{ name: 'plain' }, { name }]);
});

test.each([
  ['in.jsonl', Buffer.from('"é').subarray(0, -1), 'line 1 is not valid utf-8'],
  ['in.jsonl', ENCODED['UTF-16LE with a mark']('1\n2').subarray(0, -1), 'line 2 is not valid utf-16le'],
  ['in.jsonl.gz', gzipSync('1\n2\n').subarray(0, -4), 'is gzipped, but cut off or damaged'],
  ['in.jsonl.gz', '', 'is cut off'],
])('a file that is cut within its encoding or compression fails (%#)', async (name, bytes, error) => {
  expect((await readAll(jsonl(folder().write(name, bytes)))).error).toContain(`${name} ${error}`);
});

test('what is missing, or is a folder, is named', async () => {
  const { path } = folder();
  expect((await readAll(csv(path('none.csv')))).error).toBe(`there is no file ${path('none.csv')}`);
  expect((await readAll(csv(path('*.csv')))).error).toBe(`no file matches ${path('*.csv')}`);
  expect((await readAll(csv(path('none/*.csv')))).error).toBe(`there is no folder ${path('none/')}`);
  expect((await readAll(csv(path('node_modules')))).error).toContain('is a folder');
});

test('a glob is read by name, in any case, and each message knows its file and line', async () => {
  const base = plant(folder().path('in [1]'), {
    'b (2).CSV': 'n\n\n1\n',
    'a.csv': 'n\n1\n2\n',
    'empty.csv': '',
    'deep/er/c.csv': 'n\n1\n',
    '.hidden.csv': 'n\n9\n',
    'notes.txt': 'no',
  });
  const sink = listSink<unknown[]>();
  await run(() =>
    read(csv(`${base}/**/*.csv`))
      .transform((_, { headers, idempotencyKey }) => [headers.file, headers.line, headers.place, idempotencyKey])
      .write(sink),
  );
  const expected = [
    ['a.csv', 2],
    ['a.csv', 3],
    ['b (2).CSV', 3],
    ['deep/er/c.csv', 2],
  ];
  expect(sink.rows.map((row) => row.slice(0, 3))).toEqual(
    expected.map(([name, line]) => [`${base}/${name}`, line, `${base}/${name} line ${line}`]),
  );
  expect(new Set(sink.rows.map((row) => row[3])).size).toBe(4);
  expect((await readAll(csv(`${base}/*/er/?.csv`))).rows).toEqual([{ n: '1' }]);
});

test('a glob gives each record once after crashes at any step', async () => {
  const files = { 1: lines([1, 2, 3]), 2: lines([4, 5]), 3: '', 4: lines([6]), 5: lines([7, 8]) };
  const base = plant(folder().path('in'), files);
  const steps = await atEveryStep(async (step) => {
    const sink = listSink();
    const build = () => read(jsonl(`${base}/`), { chunk: 2 }).write(sink);
    const { crashes, summary } = await runThroughCrashes({ build }, await testStore(), [step, step]);
    expect([summary.error, sink.rows]).toEqual([undefined, range(8)]);
    return crashes;
  });
  expect(steps).toBeGreaterThan(5);
});

test('no run succeeds that has left a file out, and what has been read must stay as it was', async () => {
  const base = plant(folder().path('in'), { b: '1\n', d: '3\n' });
  symlinkSync('nowhere', `${base}/c`);
  const [store, sink] = [await testStore(), listSink()];
  const load = () => run(() => read(jsonl(`${base}/*`)).write(sink), { store });
  expect((await load()).error?.message).toBe(`there is no file ${base}/c`);
  rmSync(`${base}/c`);
  plant(base, { a: '0\n', b: '9\n', c: '2\n' });
  expect(await load()).toMatchObject({
    status: 'refused',
    error: { message: expect.stringContaining('b has changed') },
  });
  plant(base, { b: '1\n' });
  expect([(await load()).error, sink.rows]).toEqual([undefined, [1, 0, 2, 3]]);
  expect((await load()).error).toBeUndefined();
  plant(base, { e: '4\n' });
  expect((await load()).status).toBe('refused');
});

test('a file that changes under a read fails it, and a rerun goes on', async () => {
  const rows = range(4000).map((n) => `${n}`.padStart(1000));
  const path = folder().write('in.jsonl', lines(rows));
  const [store, sink] = [await testStore(), listSink()];
  const grow = (row) => (row === rows[0] && appendFileSync(path, '"more"\n'), row);
  const load = () => run(() => read(jsonl(path), { chunk: 10 }).transform(grow).write(sink), { store });
  expect((await load()).error?.message).toContain('in.jsonl changed while it was being read');
  await load();
  expect(sink.rows).toEqual([...rows, 'more']);
});

test.each(['in.jsonl', '*.jsonl'])('a read of %s waits for the marker, or gives up', async (name) => {
  const { path, write } = folder();
  const source = (timeout) => jsonl(path(name), { ready: { marker: '{stem}.ok', timeout } });
  write('in.jsonl', '1\n');
  expect((await readAll(source('10ms'))).error).toContain(`waited 10ms for ${path('in.ok')} to appear`);
  const { log, lines: said } = capturedLog();
  const reading = readAll(source('1m'), { log });
  await expect.poll(() => JSON.stringify(said)).toContain('waiting for');
  appendFileSync(path('in.jsonl'), '2\n');
  write('in.ok', '');
  expect((await reading).rows).toEqual([1, 2]);
});

test('a read waits until a file has stopped growing', async () => {
  const path = folder().write('in.jsonl', '1\n');
  const { log, lines: said } = capturedLog();
  const reading = readAll(jsonl(path, { ready: { stableFor: '1s' } }), { log });
  await expect.poll(() => JSON.stringify(said), { interval: 5 }).toContain('to stop changing');
  appendFileSync(path, '2\n');
  expect((await reading).rows).toEqual([1, 2]);
});

test.each([
  ['{name}.md5', 'in.jsonl.md5', `${hex('md5', '1\n2\n').toUpperCase()}\r\n`],
  ['{stem}.sha256', 'in.sha256', `SHA256 (export.tmp) = ${hex('sha256', '1\n2\n')}\n`],
  ['SUMS', 'SUMS', `${hex('sha1', '')}  other\n${hex('sha512', '1\n2\n')} *./in.jsonl\n`],
])('the checksum in %s is checked before any row is given', async (checksum, name, text) => {
  const { path, write } = folder();
  const source = jsonl(write('in.jsonl', '1\n'), { checksum });
  expect((await readAll(source)).error).toBe(`there is no file ${path(name)}`);
  write(name, 'soon');
  expect((await readAll(source)).error).toContain('has no MD5 or SHA digest for in.jsonl');
  write(name, text);
  expect(await readAll(source)).toEqual({ rows: [], error: expect.stringContaining('in.jsonl is cut off or damaged') });
  writeFileSync(path('in.jsonl'), '1\n2\n');
  expect((await readAll(source)).rows).toEqual([1, 2]);
});

test.each(['-', '/dev/fd/3'])('%s is read again after an outage, and stdout gets each row', async (input) => {
  const { path, write } = folder();
  const module = write(
    'pipe.js',
    `import { job, OutageError, read } from 'millrace';
     import { csv, jsonl } from 'millrace/channels';
     let commits = 0;
     const out = csv('-');
     async function openWriter(context) {
       const writer = await out.openWriter(context);
       return { ...writer, commit: (rows) => (++commits === 2 ? Promise.reject(new OutageError('down')) : writer.commit(rows)) };
     }
     export default job({ name: 'pipe', build: () => read(jsonl('${input}'), { chunk: 1 }).write({ ...out, openWriter }) });`,
  );
  write('in.gz', gzipSync(lines([{ a: 1 }, { a: 2 }, { a: 3 }])));
  const command = `cat in.gz | "${process.execPath}" "${root}/dist/cli.js" run "${module}" --store memory: 3<&0`;
  expect((await promisify(exec)(command, { cwd: path() })).stdout).toBe('a\n1\n2\n3\n');
});
