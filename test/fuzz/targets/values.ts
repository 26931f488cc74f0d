import assert from 'node:assert/strict';
import fc from 'fast-check';
import { Decimal128 } from 'mongodb';
import { decode, encode } from '../../../src/core/codec.ts';
import { fromExact, toExact } from '../../../src/core/exact-json.ts';
import { parseJson } from '../../../src/core/json.ts';
import { decodeNumber, encodeDecimal } from '../../../src/core/key-encoding.ts';
import { formatDecimal, parseDecimal } from '../../../src/mongo/decimal.ts';
import { between, digits, exactly, type Target } from '../target.ts';

const JSON_PIECES = ['{', '}', '[', ']', ',', ':', '"', '\\', '\\u', '1', '0', '.', 'e', '-', ' ', 'null', '"a":'];
const key = fc.oneof(fc.constantFrom('$', '__proto__', 'constructor', 'toJSON', ''), fc.string());

/** What JSON.parse gives, but that a number may have kept its digits. */
function checkLike(value: unknown, plain: unknown) {
  if (typeof plain === 'number') return assert.equal(Number(value), plain);
  if (typeof plain !== 'object' || plain === null) return assert.equal(value, plain);
  assert.equal(Object.getPrototypeOf(value), Object.getPrototypeOf(plain));
  assert.deepEqual(Object.keys(value as object), Object.keys(plain));
  for (const [name, child] of Object.entries(plain)) checkLike((value as object)[name], child);
}

const longNumbers = fc.oneof(
  fc.bigInt({ min: 2n ** 53n }).map((number) => [`${number}`, number] as const),
  digits(25, 40).map((fraction) => [`1.${fraction}1`, `1.${fraction}1`] as const),
  fc.double({ noNaN: true, min: 1e-300, max: 1e15 }).map((number) => [`${number}`, number] as const),
);

export const json: Target = {
  parse: parseJson,
  valid: fc.tuple(longNumbers, key, fc.json({ maxDepth: 2 })).map(([[numeral, number], name, rest]) => {
    const fields = `{${JSON.stringify(name)}:${JSON.stringify(rest)},"n":[{${JSON.stringify(name)}:{}}]}`;
    return [`[${numeral},${fields}]`, [number, JSON.parse(fields)]];
  }),
  pieces: [...JSON_PIECES, '"__proto__":', '12345678901234567890'],
  check: (text, value) => checkLike(value, JSON.parse(text)),
  alsoThrows: 'SyntaxError',
};

const messages = fc
  .anything({
    key,
    values: [
      fc.string({ unit: 'binary' }),
      fc.double(),
      fc.bigInt(),
      fc.date({ noInvalidDate: true }),
      fc.uint8Array(),
      fc.constantFrom(null, undefined, true),
    ],
    withMap: true,
    withSet: true,
    maxDepth: 3,
  })
  .map((message) => [message]);

/** The codec reads only what it wrote, so its input is a message, which is given as exact JSON. */
export const exactJsonAndCodec: Target = {
  parse: (text) => decode(encode(fromExact(parseJson(text), 'message'))),
  valid: messages.map((message) => [JSON.stringify(toExact(message)), message]),
  pieces: [...JSON_PIECES, '{"$":[', ']}', '"date",', '"bytes",', '"map",', '"bigint",', '=', 'A', '31'],
  check: (_text, message) => assert.equal(encode(fromExact(toExact(message), 'message')), encode(message)),
  alsoThrows: 'SyntaxError',
};

export const exactBytes: Target = {
  parse: (text) => fromExact({ $: ['buffer', text] }, 'message'),
  valid: fc.uint8Array().map((bytes) => [Buffer.from(bytes).toString('base64'), Buffer.from(bytes)]),
  pieces: ['A', 'z', '=', '+', '/', '_'],
  check: (text, bytes) => assert.equal(bytes.length, atob(text.replaceAll('=', '')).length),
};

const decimals = fc
  .tuple(fc.constantFrom('', '-'), fc.bigInt({ min: 1n, max: 10n ** 17n }), digits(0, 15))
  .map(([sign, whole, fraction]) => `${sign}${whole}${fraction && `.${fraction}`}`);

export const decimalKey: Target = {
  parse(text) {
    const encoded = encodeDecimal(text);
    if (encoded === undefined) return undefined;
    const { units, scale } = decodeNumber(encoded);
    return exactly(`${units}e${-scale}`);
  },
  valid: fc
    .tuple(decimals, between(-400, 400))
    .map(([plain, power]) => [`${plain}e${power}`, exactly(`${plain}e${power}`)]),
  pieces: ['0', '1', '.', '-', '+', 'e', 'E', '99999'],
  check: (text, number) => assert.equal(number, exactly(text)),
};

export const decimal128: Target = {
  parse: (text) => formatDecimal(parseDecimal(text)),
  valid: decimals.map((text) => [text, text]),
  pieces: decimalKey.pieces,
  check: (text, printed) => assert.equal(exactly(printed), exactly(Decimal128.fromString(text).toString())),
  alsoThrows: 'BSONError',
  longest: 1000,
};
