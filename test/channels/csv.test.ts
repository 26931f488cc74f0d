import fc from 'fast-check';
import { read } from 'millrace';
import { csv } from 'millrace/channels';
import { pino } from 'pino';
import { expect, test } from 'vitest';
import { lineOfKey } from '../../channels/files/record-key.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { deadLetters, listSink, listSource, range, run, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { serve } from '../support/server.ts';

async function load(content, options = {}) {
  const store = await testStore();
  const sink = listSink();
  const path = folder().write('in.csv', content);
  const { error } = await run(() => read(csv(path, options), { skip: { limit: 99 } }).write(sink), { store });
  const bad = (await deadLetters(store)).map((letter) =>
    `${letter.place}: ${letter.error.message}`.replace(`${path} `, ''),
  );
  return { rows: sink.rows, bad, error: error?.message.replace(path, 'in.csv') };
}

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
  ['decimal', '1.2E+15', "v is '1.2E+15', which is not a decimal number"],
  ['decimal', '"1,234"', "v is '1,234', which may mean 1234 or 1.234. Settle it with decimalMark: '.' or ','"],
  ['number', 'Infinity', "v is 'Infinity', which is not a number"],
  [
    'date',
    '03/04/2026',
    "v is '03/04/2026', which may mean 2026-04-03 or 2026-03-04. Settle it with dateOrder: 'dmy' or 'mdy'",
  ],
  ['date', '2026-02-29', "v is '2026-02-29', which is not a date with a four-digit year, such as 2026-04-03"],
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
    "in.csv line 1: the header has no column 'name'. It has [ 'id', 'nome' ]",
  ],
  [
    '1,2\na,b\n3,4\n',
    { columns: { a: 'text' } },
    'in.csv line 1 looks like a record, but stands above the header on line 2',
  ],
  ['tags\na;b;c\nd;e;f\n', {}, 'in.csv line 1 may be a title, or the header of a single column'],
  ['', { columns }, 'in.csv is empty: it lacks even its header'],
  ['a,b,a\n1,2,3\n', {}, "in.csv: the header has the column 'a' more than once"],
  [
    Buffer.from('a,b\n1,2\n3,\xe9t\n', 'latin1'),
    {},
    "in.csv line 3 is not valid utf-8. Name the file's encoding with the option encoding",
  ],
  [Buffer.from('a,b\n1,2\n', 'utf16le'), {}, "set encoding: 'utf-16le'"],
  ['x'.repeat(40_000_000), {}, 'in.csv line 1 is longer than the limit of 16777216 characters'],
])('a fault of the whole file fails the job, whatever skip allows (%#)', async (content, options, message) => {
  expect(await load(content, options)).toEqual({ rows: [], bad: [], error: expect.stringContaining(message) });
});

test('other encodings are read when they are named', async () => {
  expect((await load(Buffer.from('a\n\x80\xe9\n', 'latin1'), { encoding: 'windows-1252' })).rows).toEqual([
    { a: '€é' },
  ]);
  expect((await load(Buffer.from('\uFEFFa\nʤ\n', 'utf16le'), { encoding: 'utf-16le' })).rows).toEqual([{ a: 'ʤ' }]);
});

test('a CRLF header that is longer than a buffer leaves no stray CR', async () => {
  const name = 'n'.repeat(65_533);
  expect((await load(`a,${name}\r\n1,2\r\n`)).rows).toEqual([{ a: '1', [name]: '2' }]);
});

test('rows and lines do not depend on where buffers are cut, or on where the reader is reopened', async () => {
  const cell = fc.string({ unit: fc.constantFrom('a', ' ', ',', ';', '"', '\n', '\r', 'é', '😀'), maxLength: 5 });
  const table = fc.array(fc.tuple(fc.constant('k'), cell, cell), { maxLength: 12 });
  const size = fc.integer({ min: 1, max: 7 });
  const context = {
    polling: false,
    showsKeys: true,
    log: pino({ level: 'silent' }),
    signal: new AbortController().signal,
  };
  const property = fc.asyncProperty(
    table,
    size,
    size,
    fc.constantFrom('\n', '\r\n', '\r'),
    fc.boolean(),
    async (cells, cut, max, newline, isClosed) => {
      const lines = [
        'k,x,y',
        ...cells.map((row) =>
          row.map((value) => (/^[aé😀k]*$/u.test(value) ? value : `"${value.replaceAll('"', '""')}"`)).join(','),
        ),
      ];
      const bytes = Buffer.from(lines.join(newline) + (isClosed ? newline : ''));
      const blocks = range(Math.ceil(bytes.length / cut), 0).map((index) =>
        bytes.subarray(index * cut, (index + 1) * cut),
      );
      const place = { identity: 'cut', read: async () => ({ blocks, size: bytes.length }) };
      const source = csv({ place, path: 'cut' }, { columns: { k: 'text', x: 'text', y: 'text' } });
      const found: unknown[] = [];
      for (let position; ;) {
        const reader = await source.openReader(context, position);
        const page = await reader.read(max);
        await reader.close();
        if (typeof page === 'string' || page.position.offset === position?.offset) break;
        found.push(
          ...page.values.map((row, index) => [lineOfKey(page.keys![index]!), ...Object.values(row as object)]),
          ...(page.bad ?? []),
        );
        ({ position } = page);
      }
      const lineOf = (row) =>
        lines
          .slice(0, row + 1)
          .join(newline)
          .split(newline.at(-1)!).length + 1;
      expect(found).toEqual(cells.map((row, index) => [lineOf(index), ...row]));
    },
  );
  await fc.assert(property, { seed: 5, numRuns: 500 });
});

test('what is written reads back the same', async () => {
  const { path } = folder();
  const text = fc.string({ unit: fc.constantFrom('a', ' ', '\t', ',', ';', '"', '\n', '\r', '=', 'é') });
  const written = fc.sample(
    fc.record({ n: fc.integer(), x: text, big: fc.bigInt(), y: text }, { noNullPrototype: true }),
    { seed: 6, numRuns: 3000 },
  );
  const file = csv(path('out.csv'), {
    columns: { n: 'integer', x: 'text', big: 'bigint', y: 'text' },
    escapeFormulas: false,
  });
  const sink = listSink();
  await run(() => read(listSource(written)).write(file));
  await run(() => read(file).write(sink));
  expect(sink.rows).toEqual(written);
});

test('a download that is cut off is never taken for the whole file', async () => {
  const body = `n\n${range(30_000).join('\n')}\n`;
  let requests = 0;
  const url = await serve((_request, response) => {
    if (++requests === 2) return void response.writeHead(503).end();
    response.writeHead(200, { 'content-length': body.length });
    if (requests === 1) response.write(body.slice(0, 100_003), () => response.destroy());
    else response.end(body);
  });
  const sink = listSink();
  const clock = new VirtualClock();
  const summary = await clock.runUntil(
    run(() => read(csv(`${url}/in.csv`, { columns: { n: 'integer' } })).write(sink), { clock }),
  );
  expect([summary.status, requests]).toEqual(['completed', 3]);
  expect(sink.rows).toEqual(range(30_000).map((n) => ({ n })));
});

test('a missing file or page is named, with no credentials', async () => {
  const seen: unknown[] = [];
  const url = await serve(
    ({ headers }, response) => seen.push(headers.authorization) && void response.writeHead(404).end(),
  );
  const errorOf = async (location) => (await run(() => read(csv(location)).write(listSink()))).error?.message;
  expect(await errorOf(`${url.replace('//', '//me:hunter2@')}/in.csv?token=abc`)).toBe(
    `${url}/in.csv answered 404 Not Found`,
  );
  expect(seen).toEqual([`Basic ${btoa('me:hunter2')}`]);
  const missing = folder().path('none.csv');
  expect(await errorOf(missing)).toBe(`there is no file ${missing}`);
});

test('a decimal comma turns 1.250 into 1250 only if it is the rule in its column', async () => {
  const amounts = async (cells) => {
    const { rows: found, bad } = await load(`k;n\n${cells.map((cell) => `a;${cell}\n`).join('')}`, {
      columns: { n: 'decimal' },
    });
    return [found.map((row) => (row as { n: string }).n), bad.length];
  };
  expect(await amounts(['1.250', '2.500'])).toEqual([['1.250', '2.500'], 0]);
  expect(await amounts(['1.250', '3,5', '0,25'])).toEqual([['1250', '3.5', '0.25'], 0]);
  expect(await amounts(['1.250', '2.500', '3,5', '4.750'])).toEqual([['3.5'], 3]);
});

test('dots in a date mean the day first, unless the column has the month first', async () => {
  const options = { columns: { d: 'date' } };
  expect((await load('d\n03.04.2026\n', options)).rows).toEqual([{ d: '2026-04-03' }]);
  expect((await load('d\n03.04.2026\n', { ...options, dateOrder: 'mdy' })).rows).toEqual([{ d: '2026-03-04' }]);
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
