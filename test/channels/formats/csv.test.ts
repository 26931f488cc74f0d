import fc from 'fast-check';
import { read } from 'millrace';
import { csv } from 'millrace/channels';
import Papa from 'papaparse';
import { expect, test } from 'vitest';
import { listSink, run, testStore } from '../../support/flows.ts';
import { folder } from '../../support/folder.ts';
import { load as loadAs, readInPieces, save } from './support.ts';

const load = (content, options = {}) => loadAs(csv, content, options);

const columns = { id: 'integer', booked_on: 'date', amount: 'decimal', paid: 'boolean', memo: 'text?' };
const clean = 'id,booked_on,amount,paid,memo\n1,2026-04-03,1234.50,true,rent\n2,2026-12-25,-0.10,false,\n';
const rows = [
  { id: 1, booked_on: '2026-04-03', amount: '1234.50', paid: true, memo: 'rent' },
  { id: 2, booked_on: '2026-12-25', amount: '-0.10', paid: false, memo: null },
];

test.each(
  Object.entries({
    clean,
    'no last line break': clean.trim(),
    CRLF: clean.replaceAll('\n', '\r\n'),
    CR: clean.replaceAll('\n', '\r'),
    'mixed line breaks': clean.replace('rent\n', 'rent\r\n'),
    'a byte-order mark before a quoted name': `\uFEFF${clean.replace('id', '"id"')}`,
    tabs: clean.replaceAll(',', '\t'),
    pipes: clean.replaceAll(',', '|'),
    'padded cells': clean.replaceAll(',', ' , ').replace('rent', '"rent"'),
    'every cell quoted': clean.replaceAll(/[^,\n]+/g, '"$&"').replace(',\n', ',""\n'),
    'a mark of the end of the file': `${clean}\x1a`,
    exponents: clean.replace('1234.50', '1.23450E+03').replace('-0.10', '-1.0e-1'),
    'a title and empty rows': `Payments, April,,,\n,,,,\n${clean.replace('rent\n', 'rent\n\n ,,,,\n')}\n\n`,
    'an unnamed empty column': clean.replaceAll('\n', ',\n'),
    'another order and spelling of names':
      'Memo,PAID,Booked On,ID,Amount\nrent,Yes,3 Apr 2026,1,1234.50\n,n,"December 25, 2026",2,(0.10)\n',
    'German settings': 'sep=;\nid;booked_on;amount;paid;memo\n1;03.04.2026;1.234,50;1;rent\n2;25.12.2026;-0,10;0;\n',
    'day first, settled by a later row': clean.replace('2026-04-03', '03/04/2026').replace('2026-12-25', '25/12/2026'),
    'month first, settled by a later row': clean
      .replace('2026-04-03', '4/3/2026 0:00')
      .replace('2026-12-25', '12/25/2026')
      .replace('1234.50', '"1,234.50"'),
  }),
)('%s gives the same rows', async (_name, text) => {
  expect(await load(text, { columns })).toEqual({ rows, bad: [], error: undefined });
});

test('undeclared columns stay text, under any name', async () => {
  const { rows: found } = await load('Report\n\nzip;__proto__;"a"": 1, ""b"\n007;1,5;" x "\n');
  expect(JSON.stringify(found)).toBe('[{"zip":"007","__proto__":"1,5","a\\": 1, \\"b":" x "}]');
});

test('without a header, cells are taken by position', async () => {
  expect((await load('sep=;\na;1;\nb;2;\n', { header: false, columns: { name: 'text', n: 'bigint' } })).rows).toEqual([
    { name: 'a', n: 1n },
    { name: 'b', n: 2n },
  ]);
  expect((await load('a,1\nb,2\n', { header: false })).rows).toEqual([
    ['a', '1'],
    ['b', '2'],
  ]);
});

test.each([
  ['integer', '1.5', "v is '1.5', which is not a whole number"],
  ['integer', '9007199254740993', "v is '9007199254740993', which is too large for 'integer'. Declare it as 'bigint'"],
  ['integer', '', "v is empty. Declare it as 'integer?' if it may be"],
  ['integer', '0x10', "v is '0x10', which is not a whole number"],
  [
    'decimal',
    '1.2E+15',
    "v is '1.2E+15', which is not a decimal number. A spreadsheet may have rounded it: format the column as text there, and enter it again",
  ],
  ['decimal', '"1,234"', "v is '1,234', which may mean 1234 or 1.234. Settle it with decimalMark: '.' or ','"],
  ['number', 'Infinity', "v is 'Infinity', which is not a number"],
  [
    'date',
    '03/04/2026',
    "v is '03/04/2026', which may mean 2026-04-03 or 2026-03-04. Settle it with dateOrder: 'dmy' or 'mdy'",
  ],
  ['date', '2026-02-29', "v is '2026-02-29', which is not a real date with a four-digit year, such as 2026-04-03"],
  [
    'date',
    '03/04/26',
    "v is '03/04/26', which is not a real date with a four-digit year, such as 2026-04-03. Declare its spelling with the column's format, such as 'DD/MM/YY'",
  ],
  ['boolean', 'maybe', "v is 'maybe', which is not true or false"],
])('the %s %s is a bad record', async (type, cell, message) => {
  expect((await load(`k,v\na,${cell}\n`, { columns: { v: type } })).bad).toEqual([`line 2: ${message}`]);
});

test('options settle what is ambiguous', async () => {
  const options = { columns: { d: 'date', n: 'decimal' }, dateOrder: 'mdy', decimalMark: ',' };
  expect((await load('d;n\n03/04/2026;1.234\n', options)).rows).toEqual([{ d: '2026-03-04', n: '1234' }]);
});

test('a malformed row is named by its line, and its neighbours stay intact', async () => {
  const text =
    'a;b;c\n1;"two\r\nlines";3\n1;5" disk;3\nshort;row\n4;"never closed;6\n7;"fine";9\n1;2;3;\n8;"last;9\n9;9;9';
  const { rows: found, bad } = await load(text);
  expect(found.map((row) => Object.values(row as object).join('|'))).toEqual([
    '1|two\r\nlines|3',
    '1|5" disk|3',
    '7|fine|9',
    '9|9|9',
  ]);
  expect(bad).toEqual([
    "line 5: the row has 2 fields, but the header has 3: 'short;row'",
    `line 6: a quote is misplaced or never closed: '4;"never closed;6'`,
    "line 8: the row has 4 fields, but the header has 3: '1;2;3;'",
    `line 9: a quote is misplaced or never closed: '8;"last;9'`,
  ]);
});

test.each([
  [
    'id,nome\n1,a\n',
    { columns: { id: 'integer', name: 'text' } },
    "file line 1: the header has no column 'name'. It has [ 'id', 'nome' ]",
  ],
  [
    '1,2\na,b\n3,4\n',
    { columns: { a: 'text' } },
    'file line 1 looks like a record, but stands above the header on line 2',
  ],
  ['tags\na;b;c\nd;e;f\n', {}, 'file line 1 may be a title, or the header of a single column'],
  [
    'PK\x03\x04\x14\0\x06\0[Content_Types].xml',
    {},
    "csv() can't read file: it is an Excel workbook (.xlsx). Save the sheet as",
  ],
  [Buffer.from('d0cf11e0a1b11ae100', 'hex'), {}, 'it is an Excel workbook (.xls'],
  ['\n<!DOCTYPE html>\n<html><body>Please log in</body></html>\n', {}, 'it is a web page'],
  ['<?xml version="1.0"?>\n<a/>', {}, 'it is XML. Read it with xml()'],
  [Buffer.from('28b52ffd04580900', 'hex'), {}, 'it is compressed with zstd'],
  [Buffer.from('fffe000061000000', 'hex'), {}, 'it is in UTF-32'],
  ['a,'.repeat(100_000), {}, 'file line 1 has more than 100000 columns'],
  ['', { columns }, 'file is empty: it lacks even its header'],
  ['a,b,a\n1,2,3\n', {}, "file: the header has the column 'a' more than once"],
  [Buffer.from('a,b\n1,2\n', 'utf16le'), {}, "set encoding: 'utf-16le'"],
  ['x'.repeat(40_000_000), {}, 'file line 1 is longer than the limit of 16777216 characters'],
])('a fault of the whole file fails the job, whatever skip allows (%#)', async (content, options, message) => {
  expect(await load(content, options)).toEqual({ rows: [], bad: [], error: expect.stringContaining(message) });
});

test('a CRLF header that is longer than a buffer leaves no stray CR', async () => {
  const name = 'n'.repeat(65_533);
  expect((await load(`a,${name}\r\n1,2\r\n`)).rows).toEqual([{ a: '1', [name]: '2' }]);
});

test('a decimal comma turns 1.250 into 1250 only if it is the rule in its column', async () => {
  const amounts = async (cells, delimiter = ';') => {
    const { rows: found, bad } = await load(
      `k;n\n${cells.map((cell) => `a;${cell}\n`).join('')}`.replaceAll(';', delimiter),
      {
        columns: { n: 'decimal' },
      },
    );
    return [found.map((row) => (row as { n: string }).n), bad.length];
  };
  expect(await amounts(['1.250', '2.500'], '|')).toEqual([['1.250', '2.500'], 0]);
  expect(await amounts(['1.250', '2.500'])).toEqual([[], 2]);
  expect(await amounts(['1.250', '2.50'])).toEqual([['1.250', '2.50'], 0]);
  expect(await amounts(['1.250', '3,5', '0,25'])).toEqual([['1250', '3.5', '0.25'], 0]);
  expect(await amounts(['1.250', '2.500', '3,5', '4.750'])).toEqual([['3.5'], 3]);
});

test('dots in a date mean the day first, unless the column has the month first', async () => {
  const options = { columns: { d: 'date' } };
  expect((await load('d\n03.04.2026\n', options)).rows).toEqual([{ d: '2026-04-03' }]);
  expect((await load('d\n03.04.2026\n', { ...options, dateOrder: 'mdy' })).rows).toEqual([{ d: '2026-03-04' }]);

  const dates = async (...cells) => {
    const loaded = await load(`d\n${cells.join('\n')}\n`, options);
    return [...loaded.rows.map(({ d }) => d), ...loaded.bad.map((text) => text.replace(/.*?: d is /, ''))];
  };
  expect(await dates('01.02.2026', '04.25.2026', '05.26.2026')).toEqual(['2026-01-02', '2026-04-25', '2026-05-26']);
  expect(await dates('01.02.2026', '04.25.2026')).toEqual([
    '2026-04-25',
    "'01.02.2026', which may mean 2026-02-01 or 2026-01-02. Settle it with dateOrder: 'dmy' or 'mdy'",
  ]);
  expect(await dates('01.02.2026', '25.04.2026', '04.13.2026')).toEqual([
    '2026-02-01',
    '2026-04-25',
    "'04.13.2026', which doesn't fit the dateOrder 'dmy' that the column has",
  ]);
  expect(await dates('01.02.2026', '03/04/2026')).toEqual([
    '2026-02-01',
    "'03/04/2026', which may mean 2026-04-03 or 2026-03-04. Settle it with dateOrder: 'dmy' or 'mdy'",
  ]);
});

test('a title that may as well be the header of two columns is named as the possible cause', async () => {
  const { rows: loaded, bad } = await load('Sales report;\nid;name\n1;a\n');
  expect(loaded).toEqual([]);
  expect(bad[0]).toContain(
    "that column has no name. If 'Sales report' is a title, declare the columns or set skipLines",
  );
});

test("deleting a bad line gives no record another's idempotency key", async () => {
  const { write } = folder();
  const store = await testStore();
  const owners = new Map<string, Set<string>>();
  const charge = ({ id }, { idempotencyKey }) => {
    if (id === 'bad') throw new Error('bad');
    return owners.set(idempotencyKey, (owners.get(idempotencyKey) ?? new Set<string>()).add(id)).size;
  };
  for (const text of ['id\na\nbad\nb\nc\n', 'id\na\nb\nc\n']) {
    await run(
      () =>
        read(csv(write('in.csv', text), { columns: { id: 'text' } }))
          .transform(charge)
          .write(listSink()),
      { store },
    );
  }
  expect([...owners.values()].map((ids) => [...ids].join())).toEqual(['a', 'b', 'c', 'b', 'c']);
});

test('a column may have another name in the file, a declared spelling, and words for null', async () => {
  const options = {
    columns: {
      day: { type: 'date', from: 'Posted', format: 'DD/MM/YY' },
      cents: { type: 'decimal?', scale: 2 },
      n: 'integer?',
    },
    nulls: ['****', '-999'],
    ignore: '#',
  };
  const text = '# made by "hand\nposted,cents,n\n3/04/26,5,****\n# more\n31/12/99,****,-999\n';
  expect((await load(text, options)).rows).toEqual([
    { day: '2026-04-03', cents: '0.05', n: null },
    { day: '1999-12-31', cents: null, n: null },
  ]);
});

test('a quoted cell may be padded, and hold the delimiter', async () => {
  expect((await load('a , b\n "1, 2" , " x" \n')).rows).toEqual([{ a: '1, 2', b: ' x' }]);
});

test('space is kept in the quoted one of two cells that are alike', async () => {
  expect((await load('a,b,c\r\n" ""x" , y," y"\r\n')).rows).toEqual([{ a: ' "x', b: 'y', c: ' y' }]);
});

test.each(['id,n', '\uFEFFid,n', '\uFEFF"id","n"'])('the header %j of a joined file is no row', async (header) => {
  const { rows: found, bad } = await load(`id,n\n1,2\n${header}\n3,n\n`);
  expect([found.length, bad]).toEqual([2, [expect.stringMatching(/^line 3: the row repeats the header/)]]);
});

test('a decimal comma in the only column is named as the cause', async () => {
  expect((await load('amount\n1,5\n', { columns: { amount: 'decimal' } })).bad).toEqual([
    "line 2: the row has 2 fields, but the header has 1: '1,5'. If the comma is part of the number, set delimiter: ';'",
  ]);
});

test('an ambiguous cell is settled from far ahead, in each column', async () => {
  const text = `a,b\n${'01/02/2026,2026-01-01\n'.repeat(60_000)}13/02/2026,01/02/2026\n14/02/2026,01/13/2026\n`;
  const { rows: found, bad } = await load(text, { columns: { a: 'date', b: 'date' } });
  expect([found[0], found.at(-2), bad]).toEqual([
    { a: '2026-02-01', b: '2026-01-01' },
    { a: '2026-02-13', b: '2026-01-02' },
    [],
  ]);
});

test('a header and a record of two lines come once each, wherever the reader is reopened', async () => {
  const found = await readInPieces(csv, 'a,b\n1,"x\ny"\n2,z\n', {}, { max: 1 });
  expect(found.map(([place, row]) => [place, row])).toEqual([
    ['line 2', { a: '1', b: 'x\ny' }],
    ['line 4', { a: '2', b: 'z' }],
  ]);
});

test('a table of awkward cells is read whole, across the pieces in which it is parsed', async () => {
  const cell = fc.string({ unit: fc.constantFrom('a', '1', ',', '"', ' ', '\n'), maxLength: 4 });
  const table = fc.sample(fc.tuple(fc.constant('k'), cell, cell), { seed: 1, numRuns: 2000 });
  for (const quotes of [true, false]) {
    const text = Papa.unparse(table, { quotes });
    expect((await load(text, { header: false, delimiter: ',', trim: false })).rows).toEqual(Papa.parse(text).data);
  }
});

test('it writes the declared decimal mark and line break, and no number is taken for a formula', async () => {
  const options = { columns: { n: 'decimal', t: 'text' }, delimiter: ';', decimalMark: ',', newline: '\r\n' };
  expect(
    (
      await save(
        csv,
        [
          { n: '-1.234', t: '-1,5' },
          { n: 2.5, t: '\uFF1Dx' },
        ],
        options,
      )
    ).text,
  ).toBe(`n;t\r\n-1,234;"'-1,5"\r\n2,5;"'\uFF1Dx"\r\n`);
});

test("a value that its column's type can't read back is a bad record", async () => {
  const given = [
    { n: 1.5, d: '2026-01-01' },
    { n: 1, d: '=1+1' },
    { n: null, d: '2026-01-01' },
    { n: 2n, d: new Date(0) },
  ];
  expect(await save(csv, given, { columns: { n: 'integer', d: 'date' } })).toEqual({
    text: 'n,d\n2,1970-01-01\n',
    bad: [
      'list record 1: n is 1.5, which is not a whole number',
      "list record 2: d is '=1+1', which is not a real date with a four-digit year, such as 2026-04-03",
      "list record 3: n is empty. Declare it as 'integer?' if it may be",
    ],
  });
});
