import { csv, fixedWidth } from 'millrace/channels';
import { expect, test } from 'vitest';
import { load, readInPieces, save } from './support.ts';

const columns = {
  id: { type: 'integer', width: 4, pad: '0' },
  day: { type: 'date?', width: 6, format: 'YYMMDD' },
  amount: { type: 'decimal', width: 7, scale: 2, pad: '0' },
  paid: { type: 'boolean', at: [19, 19] },
  name: { type: 'text', width: 5 },
};
const clean = '00012604030012345 YZoë  \n0020      -000005 N😀 x  \n';
const rows = [
  { id: 1, day: '2026-04-03', amount: '123.45', paid: true, name: 'Zoë' },
  { id: 20, day: null, amount: '-0.05', paid: false, name: '😀 x' },
];

test.each(
  Object.entries({
    clean: [clean],
    CRLF: [clean.replaceAll('\n', '\r\n')],
    CR: [clean.replaceAll('\n', '\r')],
    'a byte-order mark, empty lines and no last line break': [`\uFEFF\n${clean.replace('\n', '\n  \n').slice(0, -1)}`],
    'a trailing sign': [clean.replace('-000005', '000005-')],
    'a title and a comment': [`Report\n\n* note\n${clean}`, { skipLines: 1, ignore: /^\*/ }],
    'other spaces at the ends': [clean.replace('ë  ', 'ë').replace('x  ', 'x     '), { ragged: true }],
  }),
)('%s gives the same rows', async (_name, [text, options]) => {
  expect(await load(fixedWidth, text, { columns, ...(options as object) })).toEqual({ rows, bad: [] });
});

test('fields are written at their places', async () => {
  expect((await save(fixedWidth, rows, { columns })).text).toBe(clean);
});

test('a short or long line is a bad record, and its neighbours stay intact', async () => {
  const options = { columns: { a: { type: 'text', at: [1, 5] }, n: { type: 'integer', at: [6, 10] } } };
  const text = 'one      1\n12345\ntwo    2\nthree    34\nfour     4\n';
  expect(await load(fixedWidth, text, options)).toEqual({
    rows: [
      { a: 'one', n: 1 },
      { a: 'four', n: 4 },
    ],
    bad: [
      "line 2: the line has 5 characters, but the record has 10: '12345'. If only spaces at its end differ, set ragged: true",
      "line 3: the line has 8 characters, but the record has 10: 'two    2'",
      "line 4: the line has 11 characters, but the record has 10: 'three    34'",
    ],
  });
  expect((await load(fixedWidth, text, { ...options, ragged: true })).rows).toHaveLength(2);
});

test('the last column may be the rest of the line', async () => {
  const options = { columns: { n: { type: 'integer', width: 2 }, rest: { type: 'text', at: [3] } } };
  const given = [
    { n: 1, rest: 'of any length' },
    { n: 2, rest: '' },
  ];
  expect((await save(fixedWidth, given, options)).text).toBe(' 1of any length\n 2\n');
  expect((await load(fixedWidth, ' 1of any length\n 2\n', options)).rows).toEqual(given);
});

test('records may have no line breaks', async () => {
  const options = { columns: { n: { type: 'integer', width: 2 } }, length: 3, newline: '' };
  expect((await save(fixedWidth, [{ n: 1 }, { n: 22 }, { n: 3 }], options)).text).toBe(' 1 22  3 ');
  const found = await readInPieces(fixedWidth, ' 1 22  3 \n', options, { cut: 2, max: 2 });
  expect(found.map(([, row]) => row)).toEqual([{ n: 1 }, { n: 22 }, { n: 3 }]);
  expect((await load(fixedWidth, ' 1 \n22 \n', options)).bad[0]).toContain('line 2: the record has a line break');
});

test('a value that does not fit its field is a bad record, never cut', async () => {
  const changes = [
    { name: 'Maximilian' },
    { id: 12_345 },
    { amount: '0.001' },
    { name: 'a\nb' },
    { day: '2126-04-03' },
    {},
  ];
  expect(
    await save(
      fixedWidth,
      changes.map((change) => ({ ...rows[0], ...change })),
      { columns },
    ),
  ).toEqual({
    text: '00012604030012345 YZoë  \n',
    bad: [
      "list record 1: name is 'Maximilian', which has 10 characters, but its field has 5",
      "list record 2: id is '12345', which has 5 characters, but its field has 4",
      "list record 3: amount is '0.001', which is not a decimal number with at most 2 places",
      "list record 4: name is 'a\\nb', but a field can't hold a line break",
      "list record 5: day is '2126-04-03', which is not a date as YYYY-MM-DD that YYMMDD can hold",
    ],
  });
});

test.each([
  [{}, 'fixedWidth() needs columns or records'],
  [{ columns: { a: 'text' } }, "the column 'a' needs either at or width"],
  [
    { columns: { a: { type: 'text', at: [1, 3] }, b: { type: 'text', at: [3, 4] } } },
    "the column 'b' overlaps the column 'a'",
  ],
  [
    { columns: { a: { type: 'text', at: [1] }, b: { type: 'text', width: 2 } } },
    "the column 'b' overlaps the column 'a'",
  ],
  [{ columns: { a: { type: 'text', at: [0, 3] } } }, 'columns.a.at must be [first, last], counted from 1'],
  [{ columns: { a: { type: 'integer', width: 3, pad: '0', align: 'left' } } }, 'zeros would change the value'],
  [{ columns: { a: { type: 'text', width: 3 } }, length: 2 }, 'the record takes 3 characters, but a line has 2'],
  [{ columns: { a: { type: 'date', width: 3, format: 'YYYYMM' } } }, 'columns.a.format must be YYYY or YY, MM and DD'],
])('a layout that cannot work is refused (%#)', (options, message) => {
  expect(() => fixedWidth('file', options as never)).toThrow(message);
});

test.each([3, Infinity])(
  'records with no line breaks are counted in characters, in blocks of %d bytes',
  async (cut) => {
    const options = { columns: { a: { type: 'text', width: 2 } }, length: 2, newline: '' };
    const found = await readInPieces(fixedWidth, 'a😀😀😀bc😀d', options, { cut, max: 1 });
    expect(found.map(([, row]) => row)).toEqual(['a😀', '😀😀', 'bc', '😀d'].map((a) => ({ a })));
  },
);

test.each([csv, fixedWidth])('text that was cut within a character is a bad record (%#)', async (format) => {
  const options = format === csv ? { header: false } : { columns: { a: { type: 'text', width: 2 } } };
  expect(await save(format, [{ a: 'x😀'.slice(0, 2) }, { a: 'x😀' }], options)).toEqual({
    text: 'x😀\n',
    bad: [expect.stringMatching(/^list record 1: .* has half of a surrogate pair/)],
  });
});

test('a whole number is written the same as its text, up to the width of its field', async () => {
  const columns = {
    spaced: { type: 'integer', width: 11 },
    zeroed: { type: 'decimal', width: 11, pad: '0' },
    left: { type: 'integer', width: 11, align: 'left' },
  };
  const numbers = [0, 9, 10, 99, 100, 2 ** 30 - 1, 2 ** 30, 10 ** 11 - 1];
  const rows = numbers.map((number) => ({ spaced: number, zeroed: number, left: number }));
  const lines = numbers.map(String).map((text) => `${text.padStart(11)}${text.padStart(11, '0')}${text.padEnd(11)}\n`);
  expect(await save(fixedWidth, rows, { columns })).toEqual({ text: lines.join(''), bad: [] });
});
