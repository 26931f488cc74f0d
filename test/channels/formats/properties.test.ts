import fc from 'fast-check';
import { csv, fixedWidth, json, jsonl, xml } from 'millrace/channels';
import { describe, expect, test } from 'vitest';
import { DecimalSum } from '../../../channels/files/columns/decimal-sum.ts';
import { readInPieces, save, writtenAndRead } from './support.ts';

const UNITS = ['a', '1', ' ', '\t', ',', ';', '"', "'", '\\', '\n', '\r', '=', '<', '&', ']', '}', 'é', '😀'];
const text = fc.string({ unit: fc.constantFrom(...UNITS), maxLength: 6 });
const oneLine = text.map((value) => value.replaceAll(/[\r\n]/g, '').trim());
const decimal = fc
  .tuple(fc.bigInt({ min: -(10n ** 22n), max: 10n ** 22n }), fc.stringMatching(/^(\.\d{1,9})?$/))
  .map(([whole, fraction]) => `${whole}${fraction}`);
const smallDecimal = fc.tuple(fc.nat(999), fc.stringMatching(/^\d{1,3}$/)).map((parts) => parts.join('.'));
const date = fc.date({ min: new Date('1000-01-01'), max: new Date('9999-12-31'), noInvalidDate: true });
const orNull = (values) => fc.option(values, { freq: 3 });

const rowOf = (texts) =>
  fc.record(
    {
      id: fc.maxSafeInteger().map((n) => n + 0),
      name: texts,
      big: orNull(fc.bigInt({ min: -(10n ** 30n), max: 10n ** 30n })),
      amount: fc.oneof(decimal, smallDecimal),
      ratio: orNull(fc.double({ noNaN: true, noDefaultInfinity: true }).map((n) => n + 0)),
      day: orNull(date.map((value) => value.toISOString().slice(0, 10))),
      paid: orNull(fc.boolean()),
      note: texts,
    },
    { noNullPrototype: true },
  );

const columns = {
  id: 'integer',
  name: 'text',
  big: 'bigint?',
  amount: 'decimal',
  ratio: 'number?',
  day: 'date?',
  paid: 'boolean?',
  note: 'text',
};
const placed = (given) => Object.fromEntries(Object.entries(given).map(([name, type]) => [name, { type, width: 40 }]));
const totals = { count: 'count', sum: { sum: 'amount' } };
const stated = { count: 'integer', sum: 'decimal' };
const trailer = { prefix: 'TOTAL', columns: stated, totals };

const CASES = [
  ['csv', csv, text, { columns, escapeFormulas: false }],
  ['csv with a trailer', csv, text, { columns, escapeFormulas: false, delimiter: ';', decimalMark: ',', trailer }],
  ['csv with a long delimiter', csv, text, { columns, escapeFormulas: false, delimiter: ';;', newline: '\r\n' }],
  ['fixedWidth', fixedWidth, oneLine, { columns: placed(columns), newline: '\r\n' }],
  [
    'fixedWidth with a trailer',
    fixedWidth,
    oneLine,
    { columns: placed(columns), trailer: { ...trailer, columns: placed(stated) } },
  ],
  ['jsonl', jsonl, text, { columns }],
  ['jsonl with a trailer', jsonl, text, { columns, trailer }],
  ['json', json, text, { columns }],
  ['json with a trailer', json, text, { columns, path: 'data.rows', trailer: { columns: stated, totals } }],
  ['xml', xml, text, { columns, element: 'row' }],
  [
    'xml with attributes and a trailer',
    xml,
    text,
    {
      element: 'a/b/row',
      columns: { ...columns, name: { type: 'text', from: 'who/@name' }, note: { type: 'text', from: 'who/note' } },
      trailer: { element: 'end', columns: stated, totals },
    },
  ],
] as const;

describe.each(CASES)('%s', (_name, format, texts, options) => {
  test('what is written reads back the same', async () => {
    const rows = fc.sample(rowOf(texts), { seed: 6, numRuns: 1100 });
    expect(await writtenAndRead(format, rows, options)).toEqual(rows);
    expect(await writtenAndRead(format, [], options)).toEqual([]);
  });

  test('rows, places and keys do not depend on where buffers are cut, or where the reader is reopened', async () => {
    const rows = fc.sample(rowOf(texts), { seed: 7, numRuns: 6 });
    const written = (await save(format, rows, options)).text!;
    const whole = await readInPieces(format, written, options);
    expect(whole.map(([, row]) => row)).toEqual(rows);
    const pieces = fc.record({ cut: fc.integer({ min: 1, max: 90 }), max: fc.integer({ min: 1, max: 4 }) });
    const property = fc.asyncProperty(pieces, fc.constantFrom('before', 'during'), async (sizes, checkTotals) => {
      expect(await readInPieces(format, written, { ...options, checkTotals }, sizes)).toEqual(whole);
    });
    await fc.assert(property, { seed: 5, numRuns: 8 });
  });
});

test('the lines of CSV rows do not depend on cuts, under any line break', async () => {
  const cell = fc.string({ unit: fc.constantFrom('a', ' ', ',', ';', '"', '\n', '\r', 'é', '😀'), maxLength: 5 });
  const table = fc.array(fc.tuple(fc.constant('k'), cell, cell), { maxLength: 12 });
  const sizes = fc.record({ cut: fc.integer({ min: 1, max: 7 }), max: fc.integer({ min: 1, max: 7 }) });
  const quoted = (value) => (/^[aé😀k]*$/u.test(value) ? value : `"${value.replaceAll('"', '""')}"`);
  const breaks = fc.constantFrom('\n', '\r\n', '\r');
  const property = fc.asyncProperty(table, sizes, breaks, fc.boolean(), async (cells, pieces, newline, isClosed) => {
    const lines = ['k,x,y', ...cells.map((row) => row.map(quoted).join(','))];
    const options = { columns: { k: 'text', x: 'text', y: 'text' } };
    const found = await readInPieces(csv, lines.join(newline) + (isClosed ? newline : ''), options, pieces);
    const lineOf = (row) =>
      lines
        .slice(0, row + 1)
        .join(newline)
        .split(newline.at(-1)!).length + 1;
    expect(found.map(([place, row]) => [place, ...Object.values(row as object)])).toEqual(
      cells.map((row, index) => [`line ${lineOf(index)}`, ...row]),
    );
  });
  await fc.assert(property, { seed: 5, numRuns: 200 });
});

test('any JSON array gives its items, however it is laid out and cut', async () => {
  const value = fc
    .jsonValue({ maxDepth: 3 })
    .map((given) => JSON.parse(JSON.stringify(given), (_, item) => (Math.abs(item) >= 2 ** 53 ? 0 : item)));
  const property = fc.asyncProperty(
    value,
    fc.array(value, { maxLength: 5 }),
    fc.nat(2),
    fc.nat(20),
    async (other, items, space, cut) => {
      const document = JSON.stringify({ before: other, in: { rows: items }, after: other }, null, space);
      const found = await readInPieces(json, document, { path: 'in.rows' }, { cut: cut + 1, max: 2 });
      expect(found.map(([, item]) => item)).toEqual(items);
      expect(new Set(found.map(([, , key]) => key)).size).toBe(items.length);
    },
  );
  await fc.assert(property, { seed: 8, numRuns: 60 });
});

test('XML records of mixed markup are the same wherever the reader is reopened', async () => {
  const content = fc.constantFrom('x', 'y z', '', ' p ', 'a&amp;b', 'two\nlines', '<![CDATA[c]]>', ']]', '>', "it's");
  const value = fc.constantFrom('1', '', 'a>b', '&lt;', 'a\nb');
  const record = fc
    .tuple(fc.nat(3), content, content, value)
    .map(
      ([shape, a, b, id]) =>
        [
          `\n<row id="${id}"><a>${a}</a><b>${b}</b></row>`,
          `\r\n<row\n id = '${id}' >\n <a.b><a>${a}</a></a.b>\n <b/>\n</row>`,
          `<row id="${id}"/>`,
          `</in><!-- --><in><row id="${id}">${a}<b>${b}</b></row>`,
        ][shape],
    );
  const declared = { id: 'text', a: 'text?', b: { type: 'text?', from: 'b' }, deep: { type: 'text?', from: 'a.b/a' } };
  for (const records of fc.sample(fc.array(record, { minLength: 60, maxLength: 60 }), { seed: 3, numRuns: 4 })) {
    const document = `<r><in>${records.join('')}</in></r>`;
    for (const options of [{ element: 'row' }, { element: 'row', columns: declared }]) {
      const parsed = await readInPieces(xml, document, options, { max: 1 });
      expect([parsed.length, await readInPieces(xml, document, options)]).toEqual([60, parsed]);
    }
  }
});

test('rows with only empty cells are not lost', async () => {
  const rows = [
    { a: null, b: null },
    { a: 1, b: null },
    { a: null, b: null },
  ];
  for (const [format, more] of [
    [csv, {}],
    [jsonl, {}],
    [json, {}],
    [xml, { element: 'row' }],
  ] as const)
    expect(await writtenAndRead(format, rows, { columns: { a: 'integer?', b: 'text?' }, ...more })).toEqual(rows);
});

test('a sum of decimals is exact', () => {
  const units = (plain) => BigInt(plain.replace(/(?:\.(\d+))?$/, (_, fraction = '') => fraction.padEnd(9, '0')));
  const term = fc.oneof(decimal, smallDecimal, fc.maxSafeInteger());
  const property = fc.property(fc.array(term, { maxLength: 40 }), (terms) => {
    const sum = terms.reduce((total: DecimalSum, value) => total.add(value), new DecimalSum());
    expect(units(String(sum))).toBe(terms.reduce((total: bigint, value) => total + units(String(value)), 0n));
  });
  fc.assert(property, { seed: 9, numRuns: 300 });
});
