import { readFileSync } from 'node:fs';
import { read } from 'millrace';
import { csv, fixedWidth, json, jsonl, xml } from 'millrace/channels';
import { expect, test } from 'vitest';
import { atEveryStep, runThroughCrashes } from '../../support/crashes.ts';
import { listSink, listSource, range, run, testStore } from '../../support/flows.ts';
import { folder } from '../../support/folder.ts';
import { typeErrors } from '../../support/types.ts';
import { load, readInPieces, save, writtenAndRead } from './support.ts';

const orders = {
  records: {
    order: { prefix: 'ORD', columns: { id: 'integer' } },
    item: { prefix: 'ITM', columns: { name: 'text', price: 'decimal' } },
    end: { prefix: 'END' },
  },
};
const grouped = { ...orders, group: { first: 'order', last: 'end' } };
const order = (id, ...names) => [
  { type: 'order', id },
  ...names.map((name) => ({ type: 'item', name, price: '1.50' })),
  { type: 'end' },
];

test('the type of a line is told by its first cell, under any delimiter', async () => {
  expect(await load(csv, 'ORD;1;\n"ITM";a;1,50\nORDER;2\nITM;b\nEND;;\n', orders)).toEqual({
    rows: order(1, 'a'),
    bad: [
      "line 3: the line has the prefix or pattern of no type of record: 'ORDER;2'",
      "line 4: the row has 2 fields, but the type 'item' has 3: 'ITM;b'",
    ],
  });
});

test('the longest prefix wins, then a pattern, then the type with neither', async () => {
  const rest = (first) => ({ rest: { type: 'text', at: [first] } });
  const records = {
    other: { columns: rest(1) },
    digits: { pattern: /^\d+$/g, columns: rest(1) },
    short: { prefix: '1', columns: rest(2) },
    long: { prefix: '12', columns: rest(3) },
  };
  const rows = [
    ['long', '3'],
    ['short', '3'],
    ['digits', '23'],
    ['digits', '24'],
    ['other', 'x'],
  ].map(([type, text]) => ({ type, rest: text }));
  expect((await load(fixedWidth, '123\n13\n23\n24\nx\n', { records })).rows).toEqual(rows);
  expect(await save(fixedWidth, [...rows, { type: 'other', rest: '1x' }, { type: 'odd' }], { records })).toEqual({
    text: '123\n13\n23\n24\nx\n',
    bad: [
      "list record 6: the line would be read as the type 'short': '1x'",
      "list record 7: a record's type must be one of [ 'other', 'digits', 'short', 'long' ], but it is { type: 'odd' }",
    ],
  });
});

test.each([csv, jsonl])('groups of lines are written and read as one message each (%#)', async (format) => {
  const rows = [order(1, 'a', 'b\nc'), order(2), order(3, ...range(3000).map(String))];
  expect(await writtenAndRead(format, rows, grouped)).toEqual(rows);
  expect((await save(format, [order(1).slice(1)], grouped)).bad[0]).toContain(
    'a group must be a list with only the first',
  );
});

test('a group that is not whole is one bad record, and its neighbours stay intact', async () => {
  const text = 'ORD,1\nEND\nITM,x,1\nORD,2\nITM,a,1\nORD,3\nITM,a,oops\nEND\nORD,4\nITM,a,1.50\nEND\nORD,5\n';
  const expected = [
    ['line 1', order(1)],
    ['line 3', "the line stands outside any group, which begins with the type 'order'"],
    ['line 4', "the group lacks its last line, of the type 'end': line 6 follows before that"],
    ['line 6', "in its line 7, price is 'oops', which is not a decimal number"],
    ['line 9', order(4, 'a')],
    ['line 12', "the group lacks its last line, of the type 'end': the file ends before that"],
  ];
  for (const sizes of [{}, { cut: 1, max: 1 }, { cut: 9, max: 2 }])
    expect((await readInPieces(csv, text, grouped, sizes)).map((found) => found.slice(0, 2))).toEqual(expected);
});

test('with no last type, a group ends where the next begins', async () => {
  const options = { ...orders, group: { first: 'order' } };
  const found = await readInPieces(csv, 'ORD,1\nITM,a,1.50\nORD,2', options, { cut: 3, max: 1 });
  expect(found.map(([, rows]) => rows)).toEqual([order(1, 'a').slice(0, -1), order(2).slice(0, -1)]);
});

const columns = { day: 'date', amount: 'decimal' };
const totals = { count: 'count', sum: { sum: 'amount' } };
const stated = { count: 'integer', sum: 'decimal' };
const payments = { columns, trailer: { prefix: 'T', columns: stated, totals } };
const body = 'day,amount\n2026-01-01,0.10\n2026-01-02,9007199254740993.20\n';
const whole = `${body}T,2,9007199254740993.3\n`;

test('a trailer is checked exactly, and is not a message', async () => {
  expect(await load(csv, whole, payments)).toEqual({
    rows: [
      { day: '2026-01-01', amount: '0.10' },
      { day: '2026-01-02', amount: '9007199254740993.20' },
    ],
    bad: [],
  });
});

test.each([
  [body, 'file ends without its trailer, so it may be cut off'],
  [body.slice(0, -22), 'file ends without its trailer, so it may be cut off'],
  [`${body}T,2`, "file line 4: the trailer is bad: the row has 2 fields, but the trailer has 3: 'T,2'"],
  [
    `${body}T,3,9007199254740993.31`,
    "file line 4: the totals of the trailer don't hold: count is 3, but the records come to 2; sum is 9007199254740993.31, but the records come to 9007199254740993.30",
  ],
  [`${whole}2026-01-03,1\n`, 'file line 5: a record stands after the trailer, which is on line 4'],
  [
    whole.replace('0.10', 'ten'),
    "file line 4: the totals of the trailer can't be checked, because of line 2: amount is 'ten', which is not a decimal number",
  ],
])('a file whose totals do not hold loads nothing (%#)', async (text, error) => {
  expect(await load(csv, text, payments)).toEqual({ rows: [], bad: [], error });
});

test('a bad record still counts, if its amount can be read', async () => {
  const { rows, bad, error } = await load(csv, whole.replace('2026-01-01', 'never'), payments);
  expect([rows.length, bad.length, error]).toEqual([1, 1, undefined]);
});

test('totals may be checked while rows are written, or not at all', async () => {
  const path = folder().write('in.csv', `day,amount\n${'2026-01-01,1\n'.repeat(5000)}T,1,1\n`);
  const outcome = async (checkTotals) => {
    const sink = listSink();
    const file = csv(path, { ...payments, checkTotals } as never);
    const { status } = await run(() => read(file, { chunk: 100 }).write(sink));
    return [status, sink.rows.length > 0];
  };
  expect(await outcome('before')).toEqual(['failed', false]);
  expect(await outcome('during')).toEqual(['failed', true]);
  expect(await outcome('never')).toEqual(['completed', true]);
});

test('a header record must stand first, and may state the totals', async () => {
  const options = { columns, header: { prefix: 'H', columns: { lines: 'integer' }, totals: { lines: { start: 1 } } } };
  const errorOf = async (text) => (await load(csv, text, options)).error;
  expect(await errorOf('H,2\n2026-01-01,1\n')).toBeUndefined();
  expect(await errorOf('H,3\n2026-01-01,1\n')).toBe(
    "file line 1: the totals of the header don't hold: lines is 3, but the records come to 2",
  );
  expect(await errorOf('2026-01-01,1\n')).toBe('file line 1: the first record is not the header');
  expect((await save(csv, [{ day: '2026-01-01', amount: '1' }], options)).error).toContain(
    "the header is written before its total 'lines' is known",
  );
});

test('a header record may stand above the names', async () => {
  const options = {
    ...payments,
    header: { prefix: 'H', columns: { n: 'integer', by: 'text' }, values: { n: 7, by: 'us' } },
    names: true,
  };
  const rows = [{ day: '2026-01-01', amount: '1.5' }];
  expect((await save(csv, rows, options)).text).toBe('H,7,us\nday,amount\n2026-01-01,1.5\nT,1,1.5\n');
  expect(await writtenAndRead(csv, rows, options)).toEqual(rows);
});

const number = (width) => ({ type: 'integer', width, pad: '0' });
const batchTotals = {
  entries: { of: 'entry' },
  hash: { sum: 'bank', digits: 2 },
  debit: { of: 'entry', sum: 'cents', where: ({ side }) => side === 'D' },
};
const control = { entries: number(2), hash: number(2), debit: number(4) };
const batches = {
  length: 12,
  ignore: /^9+$/,
  header: { prefix: '1', columns: { bank: { type: 'text', width: 4 } }, values: { bank: 'ACME' } },
  records: {
    batch: { prefix: '5' },
    entry: { prefix: '6', columns: { side: { type: 'text', width: 1 }, bank: number(2), cents: number(4) } },
    control: { prefix: '8', columns: control },
  },
  totals: { control: batchTotals },
  trailer: {
    prefix: '9',
    columns: { batches: number(1), ...control },
    totals: { batches: { of: 'batch' }, ...batchTotals },
  },
};
const batchLines = ['1ACME', '5', '6D600100', '6C700020', '802300100', '5', '6D010003', '801010003', '9203310103'];
const asFile = (lines) => lines.map((line) => `${line.padEnd(12)}\n`).join('');

test('totals of batches and of the file are filled in by the writer', async () => {
  const entry = (side, bank, cents) => ({ type: 'entry', side, bank, cents });
  const [begin, end] = [{ type: 'batch' }, { type: 'control' }];
  const rows = [begin, entry('D', 60, 100), entry('C', 70, 20), end, begin, entry('D', 1, 3), end];
  expect(await save(fixedWidth, rows, batches)).toEqual({ text: asFile(batchLines), bad: [] });
  expect((await save(fixedWidth, [begin, { type: 'control', entries: 1 }], batches)).bad).toEqual([
    'list record 2: entries is 1, but the records come to 0',
  ]);
});

test('each batch is checked by itself', async () => {
  const errorOf = async (lines) => (await load(fixedWidth, asFile(lines), batches)).error;
  expect(await errorOf([...batchLines, '9'.repeat(12)])).toBeUndefined();
  expect(await errorOf(batchLines.with(2, '6D600099').with(6, '6D010004'))).toBe(
    "file line 5: the totals of the type 'control' don't hold: debit is 100, but the records come to 99",
  );
  expect(await errorOf(batchLines.toSpliced(7, 1))).toBe(
    "file ends without a record of the type 'control' for the records from line 7 on, so it may be cut off",
  );
});

test('a trailer that lacks a value fails the job before any row is written', async () => {
  const options = { columns, trailer: { prefix: 'T', columns: stated, totals: { count: 'count' } } };
  expect(await save(csv, [{ day: '2026-01-01', amount: '1' }], options)).toMatchObject({
    text: undefined,
    error: expect.stringContaining("the trailer can't be written: sum is empty"),
  });
});

test.each([
  [
    csv,
    { ...payments, header: { prefix: 'Kopf ü' } },
    'Kopf ü\n2026-01-01,0.1\n2026-01-01,0.2\n2026-01-01,0.3\nT,3,0.6\n',
  ],
  [
    json,
    { columns, path: 'a', trailer: { columns: stated, totals } },
    expect.stringMatching(/0\.2},\n .*0\.3}\n],"count":3,"sum":0\.6}\n$/),
  ],
  [
    xml,
    { columns, element: 'r', trailer: { element: 't', columns: stated, totals } },
    expect.stringMatching(/<\/r>\n {2}<t><count>3<\/count><sum>0.6<\/sum><\/t>\n<\/records>\n$/),
  ],
])('a header and a trailer are written once, after crashes at any step (%#)', async (format, options, expected) => {
  const rows = range(3).map((n) => ({ day: '2026-01-01', amount: `0.${n}` }));
  await atEveryStep(async (step) => {
    const path = folder().path('out');
    const build = () => read(listSource(rows), { chunk: 2 }).write((format as typeof jsonl)(path, options as never));
    const { crashes } = await runThroughCrashes({ identity: 'params', build }, await testStore(), [step]);
    expect(readFileSync(path, 'utf8')).toEqual(expected);
    return crashes;
  });
});

test.each([
  [{ columns, trailer: { columns: stated } }, 'the trailer needs a prefix or a pattern'],
  [
    { columns, trailer: { prefix: 'T', totals } },
    "trailer.totals.count needs 'count' to be a declared column of numbers in the trailer",
  ],
  [{ trailer: payments.trailer }, "trailer.totals.sum needs 'amount' to be a declared column of numbers in the record"],
  [{ records: { a: {}, b: {} } }, "no prefix or pattern tells the type 'b' from the type 'a'"],
  [{ records: { a: { columns: { type: 'text' } } } }, "records.a has a column named 'type'"],
  [{ ...orders, group: { first: 'oder' } }, "group.first names 'oder', which is not among the records"],
  [{ ...orders, columns }, 'takes columns or records, but not both'],
])('records that cannot work are refused (%#)', (options, message) => {
  expect(() => csv('file', options as never)).toThrow(message);
});

test('rows, types of record and totals are typed with no annotation', () => {
  const project = folder();
  project.write(
    'flow.ts',
    `
    import { read } from 'millrace';
    import { csv, fixedWidth, json, xml } from 'millrace/channels';
    const records = {
      item: { prefix: 'I', columns: { price: { type: 'decimal', width: 9 }, n: { type: 'integer?', at: [11, 12] } } },
      end: { prefix: 'E', columns: { total: { type: 'decimal', width: 9 } } },
    } as const;
    const file = fixedWidth('a', { records, totals: { end: { total: { of: 'item', sum: 'price', where: (item) => item.n !== null } } } });
    read(file).transform((row) => (row.type === 'item' ? row.price.length : row.total.length));
    read(file).write(file);
    read(file).transform(() => ({ type: 'end' as const })).write(file);
    // @ts-expect-error: only a record with totals may leave out columns
    read(file).transform(() => ({ type: 'item' as const })).write(file);
    // @ts-expect-error: only an item has a price
    read(file).transform((row) => row.price);
    // @ts-expect-error: no such column
    fixedWidth('a', { records, totals: { end: { total: { sum: 'prize' } } } });
    read(fixedWidth('a', { records, group: { first: 'item' } })).split((lines) => lines).transform(({ type }) => type.length);
    read(csv('a', { columns: { n: 'integer' }, trailer: { prefix: 'T', totals: { n: { sum: (row) => row.n * 2 } } } })).transform(({ n }) => n.toFixed());
    read(json<{ id: number }>('a', { path: 'rows' })).transform(({ id }) => id.toFixed());
    read(xml('a', { element: 'r', columns: { d: { type: 'date?', from: '@d' } } })).transform(({ d }) => d?.length);
    // @ts-expect-error: a column needs its place
    fixedWidth('a', { columns: { n: { type: 'integer' } } });
  `,
  );
  expect(typeErrors(project)).toBe('');
});

test('a header that the encoding lacks a character for fails the job, and no row is blamed', async () => {
  const columns = { price: { type: 'integer', from: 'Price (€)' } };
  const { bad, error } = await save(csv, [{ price: 1 }, { price: 2 }], { columns, encoding: 'latin1' });
  expect(bad).toEqual([]);
  expect(error).toContain("the header can't be written: '€' can't be written in the encoding iso-8859-1");
});

test('nor is a row blamed for a header made of its fields, or for a trailer', async () => {
  const named = await save(csv, [{ '€': 1 }], { encoding: 'latin1' });
  const trailer = { prefix: 'T', columns: { unit: 'text' }, values: { unit: '€' } };
  const ended = await save(csv, [{ a: 1 }], { columns: { a: 'integer' }, trailer, encoding: 'latin1' });
  expect([named, ended]).toEqual([
    { bad: [], error: expect.stringContaining("the header can't be written: '€'") },
    { bad: [], error: expect.stringContaining("the trailer can't be written: '€'") },
  ]);
});

test('a row that the encoding refuses takes no right control record with it', async () => {
  const file = folder().path('out');
  const options = {
    encoding: 'latin1',
    records: {
      note: { prefix: 'N', columns: { text: 'text' } },
      item: { prefix: 'I', columns: { amount: 'integer' } },
      end: { prefix: 'E', columns: { sum: 'integer' } },
    },
    totals: { end: { sum: { sum: 'amount' } } },
  } as const;
  const rows = [
    { type: 'item', amount: 5 },
    { type: 'note', text: '€' },
    { type: 'end', sum: 5 },
  ] as const;
  await run(() => read(listSource([...rows]), { chunk: 3, skip: { limit: 9 } }).write(csv(file, options)));
  expect(readFileSync(file, 'utf8')).toBe('I,5\nE,5\n');
});
