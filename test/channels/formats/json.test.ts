import fc from 'fast-check';
import { read } from 'millrace';
import { json, jsonl } from 'millrace/channels';
import { expect, test } from 'vitest';
import { listSink, range, run, testStore } from '../../support/flows.ts';
import { folder } from '../../support/folder.ts';
import { load, readInPieces, save } from './support.ts';

test('an array is found at its path, also within other arrays', async () => {
  const text = '{"rows": [0], "pages": [{"rows": [1, {"rows": [2]}]}, {"rows": null}, {"ro\\u0077s": ["]"]}]}';
  expect((await load(json, text, { path: 'pages.*.rows' })).rows).toEqual([1, { rows: [2] }, ']']);
  expect(await load(json, '{"pages": []}', { path: 'pages.*.rows' })).toEqual({ rows: [], bad: [] });
  expect(await load(json, '{"rows": null}', { path: 'rows' })).toEqual({ rows: [], bad: [] });
});

test('numbers keep their digits', async () => {
  const line = '{"id":9007199254740993,"amount":10.50,"fine":0.1234567890123456789,"small":1e-7,"code":1.10}';
  expect((await load(json, `[${line}]`)).rows).toEqual([
    { id: 9007199254740993n, amount: 10.5, fine: '0.1234567890123456789', small: 1e-7, code: 1.1 },
  ]);
  const columns = { id: 'bigint', amount: 'decimal', fine: 'decimal', small: 'decimal', code: 'text' };
  expect((await load(jsonl, line, { columns })).rows).toEqual([
    { id: 9007199254740993n, amount: '10.50', fine: '0.1234567890123456789', small: '0.0000001', code: '1.10' },
  ]);
});

test('a number is read as it is spelled, whatever else in its record has the same key or value', async () => {
  const number = fc.constantFrom(
    ...'5 5.0 5.00 5e0 0.5E+1 0 -0 -0.0 0.0000001 1e-7 7.25 5.00000000000000000001 9007199254740993'.split(' '),
  );
  const key = fc.constantFrom('"net"', '"net" ', '"n\\u0065t"', '"Net"');
  const decoy = fc.tuple(key, number, fc.nat(5)).map(([name, value, form]) => {
    const pair = `${name}:${value}`;
    const forms = [
      `"x":{${pair}}`,
      `"x":[{${pair}}]`,
      `"x":${JSON.stringify(pair)}`,
      `"x\\${pair}`,
      `"x":{"1":${value}}`,
    ];
    return forms[form] ?? '"x":null';
  });
  const record = fc.tuple(decoy, key, number, number, number, decoy);
  const records = fc.sample(record, { seed: 5, numRuns: 3000 });
  const lines = records.map(
    ([before, name, net, inner, item, after]) =>
      `{${before},${name}: ${net},"fee":{"net":${inner}},"list":[5,${item}],${after}}`,
  );
  const columns = { net: 'text', inner: { type: 'text', from: 'fee.net' }, item: { type: 'text', from: 'list.1' } };
  expect(await load(jsonl, lines.join('\n'), { columns })).toEqual({
    rows: records.map(([, , net, inner, item]) => ({ net, inner, item })),
    bad: [],
  });
});

test('a record is read alike, whether or not many of its shape come before it', async () => {
  const numbers = '5 -0 5.0 5.50 0.5E+1 1e-7 1e999 9007199254740993 1.0000000000000000001 05 1. .5 +1 1e'.split(' ');
  const strings = ['', ' a ', '7', '1.50', '2026-01-31', 'é😀', '\\u0035', '\\"}', '\\\\', '\\x', '\\u00', '\t', '"'];
  const value = fc.constantFrom(...numbers, ...strings.map((text) => `"${text}"`), 'true', 'null', 'nul', '{}', '[1]');
  const record = fc
    .tuple(value, value, value, fc.constantFrom('', '', ' \t', '\u00a0'), fc.constantFrom('', '', '', ',"A.":1', ','))
    .map(([a, b, c, space, more]) => `{"A.":${space}${a},"in":{"b":${b}${space}},${space}"unread":${c}${more}}`);
  const type = fc.constantFrom('text', 'integer', 'bigint', 'number', 'decimal', 'date', 'boolean');
  await fc.assert(
    fc.asyncProperty(fc.array(record, { minLength: 20, maxLength: 20 }), type, type, async (records, a, b) => {
      const columns = { a: `${a}?`, b: { type: `${b}?`, from: 'in.b' }, absent: 'text?' };
      const after = (unread) =>
        load(jsonl, `{"A.":null,"in":{"b":null},"unread":${unread}}\n`.repeat(40) + records.join('\n'), { columns });
      expect(await after('0')).toEqual(await after('[]'));
    }),
    { seed: 5, numRuns: 150 },
  );
});

test('a huge key or a padded exponent is read after many records as after none', async () => {
  const columns = { a: 'integer' };
  const keyed = await load(jsonl, `{"${'k'.repeat(40_000)}":1,"a":2}\n`.repeat(40), { columns });
  expect(keyed).toEqual({ rows: Array(40).fill({ a: 2 }), bad: [] });
  for (const before of [0, 40]) {
    const { rows, bad } = await load(jsonl, `${'{"a":1}\n'.repeat(before)}{"a":1.5E+0003}\n{"a":0e9999}`, { columns });
    expect([rows.slice(before), bad.length]).toEqual([[{ a: 1500 }], 1]);
  }
});

test('a number that only rounds to a whole one is no integer', async () => {
  const lines = ['1.0', '1e3', '1.00000000000000000001', '1e-400', '4503599627370496.5', '9007199254740991'];
  const { rows, bad } = await load(jsonl, lines.map((n) => `{"n":${n}}`).join('\n'), { columns: { n: 'integer' } });
  expect(rows).toEqual([{ n: 1 }, { n: 1000 }, { n: 9007199254740991 }]);
  expect(bad).toEqual([3, 4, 5].map((line) => `line ${line}: n is '${lines[line - 1]}', which is not a whole number`));
});

test('a record may have more decimals than are searched for', async () => {
  const names = range(1100).map((index) => `c${index}`.padEnd(100, 'x'));
  const line = `{${names.map((name, index) => `"${name}":${index}.50`).join()}}\n`;
  const row = Object.fromEntries(names.map((name, index) => [name, `${index}.50`]));
  const columns = Object.fromEntries(names.map((name) => [name, 'decimal']));
  expect(await load(jsonl, line.repeat(3), { columns })).toEqual({ rows: [row, row, row], bad: [] });
});

test('declared columns are read from any spelling, and from within', async () => {
  const columns = { booked_on: 'date', amount: 'decimal', city: { type: 'text?', from: 'address.city' } };
  const lines = [
    '{"bookedOn":"3 Apr 2026","Amount":"1.234,50","address":{"city":"Ulm"},"other":1}',
    '{"booked_on":"2026-04-04","amount":1.234}',
    '{"booked_on":"2026-04-04"}',
    '{"booked_on":"2026-04-04","amount":{"value":1}}',
    '7',
  ];
  expect(await load(jsonl, lines.join('\n'), { columns })).toEqual({
    rows: [
      { booked_on: '2026-04-03', amount: '1234.50', city: 'Ulm' },
      { booked_on: '2026-04-04', amount: '1.234', city: null },
    ],
    bad: [
      "line 3: amount is null or missing. Declare it as 'decimal?' if it may be",
      "line 4: amount is an object. Name a value within it with the column's from",
      "line 5: the record is '7', which is not an object",
    ],
  });
});

test('a bad item is named by its place, and its neighbours stay intact', async () => {
  const deep = '['.repeat(100_000) + ']'.repeat(100_000);
  expect(await load(json, `[\n{"a":1},\n{"a":1,}, 2, nope,\n${deep}\n]`)).toEqual({
    rows: [{ a: 1 }, 2],
    bad: [
      expect.stringMatching(/^line 3: the record is not one JSON value/),
      expect.stringMatching(/^line 3, record 4: the record is not one JSON value/),
      'line 4: the record is nested deeper than the limit of 200 levels',
    ],
  });
});

test.each(['nope', 'tru', '01', '-', '1.', '12abc', 'NaN', 'é', '"a\t]"', '"\\x\\"]"', '{a:"]"}', '[1.e,"\n}"]'])(
  'the item %j is one bad record, wherever buffers are cut',
  async (item) => {
    const good = String.raw`{"é😀\ud83d\ude00\u00e9\ud83d\n":"]"}`;
    for (const cut of [1, 2, 7, Infinity]) {
      const found = await readInPieces(json, `[${good},${item}, ${item} ,${good},5]`, {}, { cut });
      const bad = expect.stringMatching(/^the record is not one JSON value/);
      expect(found.map(([, value]) => value)).toEqual([JSON.parse(good), bad, bad, JSON.parse(good), 5]);
    }
  },
);

test.each([
  ['', {}, 'file is empty'],
  ['[1,\n2', {}, "file line 2: the file ends within the value '2', so it may be cut off"],
  ['{"rows":[1]', { path: 'rows' }, 'file line 1: the file ends before its brackets close, so it may be cut off'],
  ['[1\n2]', {}, "file line 2: ',' or ']' should stand at '2]'"],
  ['[1,]', {}, "file line 1: a value should stand at ']'"],
  [
    '{"a":1}\n{"a":2}',
    {},
    'file line 2: text follows the end of the document. For one value on each line, use jsonl()',
  ],
  ['{"data":{"rows":[]}}', {}, "file is not an array. Name one of its arrays with the option path: 'data.rows'"],
  ['{"data":[]}', { path: 'rows' }, "file has no array at 'rows'. Name one of its arrays with the option path: 'data'"],
  ['{"rows":{}}', { path: 'rows' }, "file line 1: 'rows' is an object, not an array"],
  ['{"a":tru,"rows":[]}', { path: 'rows' }, 'file line 1: valid JSON should stand at \'tru,"rows":[]}\''],
  ['{"a":'.repeat(300), { path: 'rows' }, 'file line 1: it is nested deeper than the limit of 200 levels'],
  [`["${'x'.repeat(40_000_000)}"]`, {}, 'file line 1: the record is longer than the limit of 16777216 characters'],
])('a fault of the document fails the job (%#)', async (text, options, error) => {
  expect((await load(json, text, options)).error).toBe(error);
});

test('a header and a trailer are written beside the array, and totals are read wherever they stand', async () => {
  const options = {
    path: 'data.rows',
    columns: { amount: { type: 'decimal', from: 'price.net' } },
    header: { columns: { day: 'date' }, values: { day: '2026-04-03' } },
    trailer: {
      columns: { count: { type: 'integer', from: 'data.count' }, sum: 'decimal' },
      totals: { count: 'count', sum: { sum: 'amount' } },
    },
  };
  expect((await save(json, [{ amount: '0.10' }, { amount: '0.20' }], options)).text).toBe(
    '{"day":"2026-04-03","data":{"rows":[\n {"price":{"net":0.10}},\n {"price":{"net":0.20}}\n],"count":2},"sum":0.30}\n',
  );
  expect(await load(json, '{"sum":0.1,"data":{"count":2,"rows":[{"price":{"net":0.1}}]}}', options)).toEqual({
    rows: [],
    bad: [],
    error: "file line 1: the totals of the trailer don't hold: count is 2, but the records come to 1",
  });
});

test('a completed file is known again, with all that follows its last record', async () => {
  const path = folder().write('in.json', '{"rows":[1,2], "more": true}\n\n');
  const store = await testStore();
  const sink = listSink();
  const again = () => run(() => read(json(path, { path: 'rows' })).write(sink), { store });
  expect([(await again()).error, (await again()).error, sink.rows]).toEqual([undefined, undefined, [1, 2]]);
});

test.each([{}, { columns: { a: 'text' } }])('half of a surrogate pair is escaped (%#)', async (options) => {
  expect((await save(jsonl, [{ a: '😀'.slice(0, 1) }], options)).text).toBe('{"a":"\\ud83d"}\n');
});

test('a list is a record only if a column takes one of its items', async () => {
  expect(await load(jsonl, '[{"a":1},{"a":2}]', { columns: { a: 'integer?' } })).toEqual({
    rows: [],
    bad: [expect.stringMatching(/^line 1: the record is a list, not an object.*use json\(\)$/)],
  });
  const columns = { a: { type: 'integer', from: '1' } };
  expect((await load(json, '[[1,2],[3,4]]', { columns })).rows).toEqual([{ a: 2 }, { a: 4 }]);
});
