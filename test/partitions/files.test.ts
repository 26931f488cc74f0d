import { mkdirSync, readFileSync, rmSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { FatalError, read } from 'millrace';
import { csv, fixedWidth, json, jsonl } from 'millrace/channels';
import { expect, test } from 'vitest';
import { range, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { readIn, runHere, sinkByPartition } from './support.ts';

const columns = { id: 'integer', memo: 'text' } as const;
const numbered = (count) =>
  `id,memo\n${range(count)
    .map((id) => `${id},memo ${id}\n`)
    .join('')}`;

async function expectSameAsWhole(source, partitions) {
  const [whole, cut] = [await readIn(source, undefined), await readIn(source, partitions)];
  expect(whole.error).toBeUndefined();
  expect({ ...cut, byId: 0, sizes: 0 }).toEqual({ ...whole, byId: 0, sizes: 0 });
  return cut;
}

test('the ranges of a CSV file are exactly its records and its bad lines, whatever its quotes and encoding', async () => {
  const { write } = folder();
  const memo = fc.constantFrom(
    'a',
    '',
    'żółć 😀',
    '"x,y"',
    '"1,a\n2,b\n3,c"',
    '"say ""hi""\n"',
    '5" disk',
    '"open',
    '"',
    '"a""',
    'a"b,"',
    ' "padded\n"',
    'a,b',
    '"\n\n"',
  );
  const line = fc.oneof(
    { arbitrary: memo.map((text) => `7,${text}`), weight: 9 },
    fc.constantFrom('', '# it"s', 'x,y'),
  );
  const file = fc.record({
    lines: fc.array(line, { maxLength: 60, size: 'max' }),
    newline: fc.constantFrom('\n', '\r\n', '\r'),
    ending: fc.boolean(),
    form: fc.constantFrom('plain', 'bom', 'utf16', 'gzip'),
  });
  await fc.assert(
    fc.asyncProperty(file, fc.integer({ min: 1, max: 9 }), async ({ lines, newline, ending, form }, count) => {
      const text = (['id,memo', ...lines].join('\n') + (ending ? '\n' : '')).replaceAll('\n', newline);
      const bytes = {
        plain: text,
        bom: `\uFEFF${text}`,
        utf16: Buffer.from(`\uFEFF${text}`, 'utf16le'),
        gzip: gzipSync(text),
      };
      const { sizes } = await expectSameAsWhole(csv(write('in.csv', bytes[form]), { columns, ignore: /^#/ }), count);
      expect(sizes.length).toBeLessThanOrEqual(count);
    }),
    { seed: 7, numRuns: 40 },
  );
});

test('a large file is cut evenly, and a line far into it has its number', async () => {
  const lines = range(120_000).map((id) => (id % 1000 === 0 ? `${id},"é\n${id},x"` : `${id},é${'x'.repeat(20)}`));
  lines[110_000] = 'oops,x';
  const { sizes, letters } = await expectSameAsWhole(
    csv(folder().write('in.csv', `id,memo\n${lines.join('\n')}`), { columns }),
    3,
  );
  expect(letters).toEqual([expect.stringContaining('in.csv line 110112:')]);
  expect(sizes.map((size) => Math.round(size / 4000))).toEqual([10, 10, 10]);
});

test('JSON Lines and fixed-width files are cut too, also with no line breaks', async () => {
  const { write } = folder();
  const fields = { id: { type: 'integer', width: 4 } } as const;
  const cells = range(90).map((id) => String(id).padStart(4));
  for (const source of [
    jsonl(
      write(
        'a.jsonl',
        range(90)
          .map((id) => `{"id":${id}}\n`)
          .join(''),
      ),
    ),
    fixedWidth(write('b.txt', cells.join('\n')), { columns: fields }),
    fixedWidth(write('c.txt', cells.join('')), { columns: fields, newline: '', length: 4 }),
  ])
    expect((await expectSameAsWhole(source, 3)).sizes).toHaveLength(3);
});

test("each range reads dates as the file's first rows settle them", async () => {
  const file = folder().write('in.csv', `day\n25/01/2024\n${'02/03/2024\n'.repeat(50)}`);
  const { byId } = await expectSameAsWhole(csv(file, { columns: { day: 'date' } }), 2);
  expect(byId[2]!.at(-1)).toEqual({ day: '2024-03-02' });
});

test('a trailer is checked before any partition runs, and a group stays in one', async () => {
  const { write } = folder();
  const options = {
    records: {
      order: { prefix: 'O', columns: { id: 'integer' } },
      item: { prefix: 'I', columns: { size: 'text' } },
    },
    group: { first: 'order' },
    trailer: { prefix: 'T', columns: { count: 'integer' }, totals: { count: 'count' } },
  } as const;
  const body = range(40)
    .map((id) => `O,${id}\nI,s\nI,m\n`)
    .join('');
  const { sizes } = await expectSameAsWhole(csv(write('good.csv', `${body}T,120\n`), options), 4);
  expect(sizes).toHaveLength(4);
  const { rows, error } = await readIn(csv(write('bad.csv', `${body}T,121\n`), options), 4);
  expect(rows).toEqual([]);
  expect(error).toContain("bad.csv line 121: the totals of the trailer don't hold");
});

test('what has no ranges is refused, with the way forward', async () => {
  const { write } = folder();
  expect((await readIn(json(write('in.json', '[1,2]')), 2)).error).toContain('Use partitions: { hash }');
  expect((await readIn(csv(write('in.csv', numbered(3))), { range: 'id' })).error).toContain("{ hash: 'id' }");
  for (const partitions of [2, { hash: 'id' }])
    expect((await readIn(csv('-'), partitions)).error).toContain('stdin is a pipe');
});

test('bad lines may be mended or deleted in several ranges, and the rerun gives each record once', async () => {
  const { write } = folder();
  const faults = fc.uniqueArray(fc.tuple(fc.integer({ min: 1, max: 200 }), fc.boolean()), {
    minLength: 1,
    maxLength: 5,
    selector: ([id]) => id,
  });
  await fc.assert(
    fc.asyncProperty(faults, async (planted) => {
      const [sink, store, isDeleted] = [sinkByPartition(), await testStore(), new Map(planted)];
      const textOf = (lineOf) => `id,memo\n${range(200).map(lineOf).join('')}`;
      const file = write(
        'in.csv',
        textOf((id) => (isDeleted.has(id) ? `x${id},a much longer line\n` : `${id},é\n`)),
      );
      const load = () =>
        runHere(() => read(csv(file, { columns }), { partitions: 4, chunk: 10 }).write(sink), { store });
      const first = Math.min(...isDeleted.keys());
      expect((await load()).error?.message).toContain(`in.csv line ${first + 1}:`);
      write(
        'in.csv',
        textOf((id) => (isDeleted.get(id) ? '' : `${id},é\n`)),
      );
      expect((await load()).error).toBeUndefined();
      expect(
        Object.values(sink.rows())
          .flat()
          .map(({ id }) => id),
      ).toEqual(range(200).filter((id) => !isDeleted.get(id)));
      expect(await load()).toMatchObject({ status: 'completed', completedBefore: true });
    }),
    { seed: 7, numRuns: 25 },
  );
});

test('after a line above it is deleted, a resumed range gives the lines their new numbers', async () => {
  const { write } = folder();
  const text = numbered(100).replace('\n5,', '\nfive,').replace('\n90,', '\nninety,');
  const [file, sink, store] = [write('in.csv', text), sinkByPartition(), await testStore()];
  const load = () => runHere(() => read(csv(file, { columns }), { partitions: 2, chunk: 5 }).write(sink), { store });
  expect((await load()).error?.message).toMatch(/^partition 1: .*in.csv line 6: .* Also failed: 2$/);
  write('in.csv', text.replace('five,memo 5\n', ''));
  expect((await load()).error?.message).toMatch(/^partition 2: .*in.csv line 90: /);
});

test.each([
  ['a completed range', 'memo 7\n', 'memo 8\n', 'has changed in what partition 1 has read to its end'],
  ['the header', 'id,memo', 'id,memo ', 'has changed'],
  ['the committed part of a failed range', 'memo 70\n', 'memo 07\n', 'in the part that has been committed'],
])('a change to %s is refused', async (_, before, after, message) => {
  const { write } = folder();
  const [file, sink, store] = [
    write('in.csv', numbered(100).replace('\n99,', '\nx,')),
    sinkByPartition(),
    await testStore(),
  ];
  const load = () => runHere(() => read(csv(file, { columns }), { partitions: 2, chunk: 5 }).write(sink), { store });
  await load();
  write('in.csv', numbered(100).replace(before, after));
  expect(await load()).toMatchObject({ status: 'refused', error: { message: expect.stringContaining(message) } });
});

test('the partitions of a glob are exactly its files, in the order of their names', async () => {
  const { write, path } = folder();
  await fc.assert(
    fc.asyncProperty(
      fc.array(fc.nat(30), { minLength: 1, maxLength: 9 }),
      fc.integer({ min: 1, max: 5 }),
      async (sizes, count) => {
        rmSync(path('in'), { recursive: true, force: true });
        mkdirSync(path('in'));
        for (const [index, size] of sizes.entries())
          write(`in/${index}.csv`, numbered(size).replaceAll('memo ', `${index}/`));
        const cut = await expectSameAsWhole(csv(path('in/*.csv')), count);
        expect(cut.sizes).toHaveLength(Math.min(count, sizes.length));
      },
    ),
    { seed: 7, numRuns: 20 },
  );
});

test('each file can be a partition with its name, and one that comes before the rerun is not left out', async () => {
  const { write, path } = folder();
  for (const name of ['in/a', 'in/b']) mkdirSync(path(name), { recursive: true });
  write('in/a/eu.csv', numbered(1));
  write('in/b/EU.csv.gz', gzipSync(numbered(2)));
  const store = await testStore();
  let isBroken = true;
  const check = (row) => (isBroken && row.id === 2 ? Promise.reject(new FatalError('down')) : row);
  const load = () =>
    runHere(
      () =>
        read(csv(path('in/**/*.csv*'), { columns }), { partitions: true })
          .transform(check)
          .write(csv(path('{partition}.csv'))),
      { store },
    );
  expect((await load()).error?.message).toMatch(/^partition EU-2: .*EU.csv.gz line 3, at transform-1: down$/);
  isBroken = false;
  write('in/a/asia.csv', numbered(3));
  expect(await load()).toMatchObject({ status: 'completed', read: 5 });
  expect(['eu', 'EU-2', 'asia'].map((id) => readFileSync(path(`${id}.csv`), 'utf8'))).toEqual([1, 2, 3].map(numbered));
  expect(await load()).toMatchObject({ completedBefore: true });
});
