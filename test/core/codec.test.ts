import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decode, encode, whyUnstorable } from '../../src/core/codec.ts';
import { parseJson, toJson } from '../../src/core/json.ts';

test('any value comes back as it went in', () => {
  const key = fc.oneof(fc.string(), fc.constantFrom('$', '__proto__', 'toJSON'));
  const values = [
    fc.double(),
    fc.string({ unit: 'binary' }),
    fc.boolean(),
    fc.constantFrom(null, undefined, '\ud800', '$'),
  ];
  const anything = fc.anything({ key, values, withBigInt: true, withDate: true, withMap: true, withSet: true });
  fc.assert(
    fc.property(anything, (value) => {
      expect(decode(encode(value))).toEqual(value);
    }),
    { seed: 1, numRuns: 2000 },
  );
});

test('bytes keep their class, and an object that looks like a tag stays an object', () => {
  const value = { buffer: Buffer.from([0, 255]), bytes: new Uint8Array([1]), fake: { $: ['bigint', '1'] } };
  expect(decode(encode(value))).toStrictEqual(value);
});

test('what would not come back is refused, with its path', () => {
  class Money {}
  const circular: Record<string, unknown> = {};
  circular.self = circular;
  expect(whyUnstorable({ lines: [{ price: new Money() }] })?.message).toMatch(
    /^the value at lines\.0\.price .* an instance of Money/,
  );
  expect(whyUnstorable(() => 1)?.message).toMatch(/it is a function/);
  expect(whyUnstorable(circular)?.message).toMatch(/circular/);
});

test('JSON for others keeps the digits of large integers, both ways', () => {
  const text = '{"id":9007199254740993,"small":5,"list":[-12345678901234567890],"text":"12345678901234567890"}';
  expect(parseJson(text)).toEqual({
    id: 9007199254740993n,
    small: 5,
    list: [-12345678901234567890n],
    text: '12345678901234567890',
  });
  expect(toJson(parseJson(text))).toBe(text);
  expect(toJson({ at: new Date(0), bytes: Buffer.from('hi'), set: new Set([1]), odd: NaN })).toBe(
    '{"at":"1970-01-01T00:00:00.000Z","bytes":"aGk=","set":[1],"odd":"NaN"}',
  );
});

test('a decimal that no float holds keeps its digits as text, and a float stays a number', () => {
  expect(
    parseJson('[12345678901234567.89, 0.10000000000000001, 48.856696899999996, 1e400, 0.000000000000000000]'),
  ).toEqual(['12345678901234567.89', 0.1, 48.856696899999996, '1e400', 0]);
});
