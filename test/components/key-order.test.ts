import fc from 'fast-check';
import { expect, test } from 'vitest';
import { keyOption, sortKeyOption } from '../../src/components/key-rule.ts';
import { decodeNumber, encodeDecimal, storeKeyOf } from '../../src/core/key-encoding.ts';
import { KeyReader } from '../../src/components/key-order.ts';
import { BsonValue } from '../../src/core/bson-value.ts';
import { PreciseDate } from '../../src/core/precise-date.ts';

const reader = (key, columns?, types?) => new KeyReader(sortKeyOption(key, 'by'), 'order', columns, types);
const order = (a, b) => (a < b ? -1 : a > b ? 1 : 0);
const itself = (value) => value;

const scaled = (text) => {
  const [whole, fraction = ''] = text.split('.');
  return BigInt(whole + fraction.padEnd(50, '0'));
};

const KINDS = {
  text: [
    fc.string({
      unit: fc.oneof(
        fc.constantFrom(' ', '!', 'a', '|', '}', '\0'),
        fc.string({ unit: 'binary', minLength: 1, maxLength: 1 }),
      ),
      maxLength: 3,
    }),
    (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b)),
    itself,
  ],
  numbers: [fc.oneof(fc.double({ noNaN: true }), fc.integer({ min: -120, max: 120 })), order, itself],
  'whole numbers and bigints': [
    fc.oneof(fc.bigInt(), fc.maxSafeInteger(), fc.bigInt(-11n, 11n), fc.nat(11)),
    order,
    itself,
  ],
  decimals: [
    fc.stringMatching(/^-?[019]{1,40}(\.[015]{1,40})?$/),
    (a, b) => order(scaled(a), scaled(b)),
    { decimal: itself },
  ],
  dates: [fc.date({ noInvalidDate: true }), (a, b) => order(+a, +b), itself],
  booleans: [fc.boolean(), order, itself],
  bytes: [fc.uint8Array({ maxLength: 2 }), (a, b) => Buffer.compare(a, b), itself],
} as const;

test.each(Object.keys(KINDS))('%s sort by value in both directions, alone and in lists, with null last', (kind) => {
  const [values, compare, part] = KINDS[kind];
  const nullable = fc.option(values);
  fc.assert(
    fc.property(
      fc.array(nullable, { maxLength: 2 }),
      fc.array(nullable, { maxLength: 2 }),
      fc.boolean(),
      (a, b, down) => {
        const keys = reader(down ? { descending: part } : part);
        const sign = down ? -1 : 1;
        const single = (x, y) => (x === null || y === null ? order(x === null, y === null) : sign * compare(x, y)) || 0;
        const first = a
          .slice(0, b.length)
          .map((item, at) => single(item, b[at]))
          .find(Boolean);
        expect(order(keys.encode(a), keys.encode(b))).toBe(first ?? (sign * order(a.length, b.length) || 0));
        const [x = null, y = null] = [a[0], b[0]];
        expect(order(keys.encode(x), keys.encode(y))).toBe(single(x, y));
        expect(keys.encode(a)).toMatch(/^[ -~]+$/);
      },
    ),
    { seed: 1, numRuns: 500 },
  );
});

test('a declared decimal compares by value, and text does not, by name or through a function', () => {
  const columns = { account: 'text', amount: 'decimal' };
  for (const key of [['account', 'amount'], (row) => [row.account, row.amount], [(row) => row.account, 'amount']]) {
    const encode = (account, amount) => reader(key, columns).encode({ account, amount });
    expect(encode('7', '1.5')).toBe(reader(itself).encode(['7', 1.5]));
    expect(encode('7', '1.5')).toBe(encode('7', '1.50'));
    expect(order(encode('7', '9.5'), encode('7', '10.0'))).toBe(-1);
    expect(encode('007', '1')).not.toBe(encode('7', '1'));
    expect(encode('1.1', '1')).not.toBe(encode('1.10', '1'));
  }
});

test('text that may have come from a decimal column must be told how to compare', () => {
  const columns = { amount: 'decimal' };
  expect(() => reader('total', columns).encode({ total: '1.50' })).toThrow(
    "the key 'total' is '1.50', which may be a decimal or text. Use { decimal: 'total' } to compare it by value, or { text: 'total' }",
  );
  expect(reader({ text: 'total' }, columns).encode({ total: '1.50' })).toBe(reader({ text: itself }).encode('1.50'));
});

test("MongoDB's values and microseconds keep their meaning", () => {
  const keys = reader(itself);
  expect(keys.encode(new BsonValue('decimal', '1.50E+3'))).toBe(keys.encode(1500n));
  expect(keys.encode(new BsonValue('objectId', '0a'))).toBe(keys.encode('0a'));
  const dates = [new Date(-1), new PreciseDate(-1, 1), new Date(0), new PreciseDate(0, 999), new Date(1)];
  const encoded = dates.map((date) => keys.encode(date));
  expect([...new Set(encoded)].toSorted()).toEqual(encoded);
});

test('a missing or unusable key is named', () => {
  expect(() => reader('id').encode({ ID: 1 })).toThrow("the key 'id' is missing: the message has the fields [ 'ID' ]");
  expect(() => reader('id').encode({ id: NaN })).toThrow("the key 'id' is NaN. A key must be");
  expect(() => reader(() => undefined).encode({})).toThrow('the key is undefined');
  expect(() => reader(() => Promise.reject(new Error('late')), { a: 'decimal' }).encode({})).toThrow(
    'the key is a promise',
  );
  expect(() => reader({ decimal: 'id' }).encode({ id: '1,5' })).toThrow("is '1,5', which is no decimal number");
  expect(() => keyOption({ descending: 'id' }, 'key')).toThrow("key must be a field's name, a function");
});

test('readers that share their types refuse a key of another type', () => {
  const types = [];
  reader(['a', 'b'], undefined, types).encode({ a: null, b: 7 });
  expect(() => reader(['c', 'd'], undefined, types).encode({ c: 'x', d: '7' })).toThrow(
    "the key 'd' is '7', which is text, but the keys that it is compared with are a number",
  );
});

test('long keys become short store keys, and stay distinct', () => {
  const [a, b] = ['a', 'b'].map((end) => storeKeyOf(reader(itself).encode('é'.repeat(5000) + end)));
  expect([a!.length, a === b]).toEqual([44, false]);
});

test('an encoded number gives its value back', () => {
  fc.assert(
    fc.property(fc.bigInt(), fc.integer({ min: -200, max: 200 }), (whole, exponent) => {
      const { units, scale } = decodeNumber(encodeDecimal(`${whole}e${exponent}`)!);
      expect(units * 10n ** BigInt(300 - scale)).toBe(whole * 10n ** BigInt(300 + exponent));
    }),
    { seed: 1 },
  );
});
