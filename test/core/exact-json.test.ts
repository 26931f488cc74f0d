import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BsonValue } from '../../src/core/bson-value.ts';
import { encode } from '../../src/core/codec.ts';
import { fromExact, toExact } from '../../src/core/exact-json.ts';
import { parseJson } from '../../src/core/json.ts';
import { PreciseDate } from '../../src/core/precise-date.ts';

const roundTrip = (value) => fromExact(parseJson(JSON.stringify(toExact(value))), 'message');

test('any message reads back from its exact JSON as it was', () => {
  const leaves = [
    fc.string(),
    fc.double(),
    fc.bigInt(),
    fc.date(),
    fc.constantFrom(null, undefined, true, 2 ** 53, 1e21, new BsonValue('decimal', '1.10')),
    fc.uint8Array(),
    fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    fc.tuple(fc.integer(), fc.integer({ min: 1, max: 999 })).map(([time, micro]) => new PreciseDate(time, micro)),
  ];
  const key = fc.constantFrom('a', 'b', '$', 'date', 'constructor');
  const messages = fc.anything({ values: leaves, key, withMap: true, withSet: true, maxDepth: 4 });
  fc.assert(
    fc.property(messages, (message) => {
      expect(encode(roundTrip(message))).toBe(encode(message));
    }),
    { seed: 8, numRuns: 500 },
  );
});

test('a date is text that a person can edit, in any zone', () => {
  expect(toExact({ at: new Date(0), n: 1n })).toEqual({
    at: { $: ['date', '1970-01-01T00:00:00.000Z'] },
    n: { $: ['bigint', '1'] },
  });
  expect(fromExact({ $: ['date', '2026-01-31T09:00+01:00'] }, 'message')).toEqual(new Date('2026-01-31T08:00:00Z'));
  expect(fromExact({ $: ['date', '2026-01-31'] }, 'message')).toEqual(new Date('2026-01-31T00:00:00Z'));
});

test.each([
  [['date', '2026-02-30'], 'message.a must be a time with its zone'],
  [['date', '2026-01-31T08:00:00'], 'message.a must be a time with its zone'],
  [['bigint', ''], 'message.a must be a whole number'],
  [['bigint', '1.5'], 'message.a must be a whole number'],
  [['buffer', 'not base64!'], 'message.a must be base64'],
  [['map', [1]], 'message.a[0] must be a key and a value'],
  [['constructor', 1], 'the tag of message.a must be one of'],
  [12, 'message.a must be only { "$": [TAG, CONTENT] }'],
])('%j is refused, with its place', (tagged, message) => {
  expect(() => fromExact({ a: { $: tagged } }, 'message')).toThrow(message);
});
