import fc from 'fast-check';
import { BSON } from 'mongodb';
import { BsonValue, PreciseDate } from 'millrace';
import { decode, encode, loadMongo, mongoAddress, redact, toJson } from 'millrace/kit';
import { expect, test } from 'vitest';

const { EXACT, fromBson, toBson } = await loadMongo();
const throughBson = (value) => fromBson(BSON.deserialize(BSON.serialize(toBson(value) as object), EXACT));

test('values come back from BSON as they went in, and the message is left alone', () => {
  const message = Object.freeze({
    numbers: Object.freeze([0, -0, 1.5, 2 ** 31, 2 ** 53 - 1, 2 ** 60, NaN, 2n ** 53n, -(2n ** 63n)]),
    at: new Date(1),
    bytes: Buffer.from([0, 255]),
    nested: JSON.parse('{"__proto__":{"a":null},"a.b":"é😀"}'),
    price: new BsonValue('decimal', '12345678901234567890.10'),
  });
  expect(throughBson(message)).toEqual(message);
  expect(throughBson({ absent: undefined, list: [undefined], huge: 2n ** 64n })).toStrictEqual({
    list: [null],
    huge: new BsonValue('decimal', '18446744073709551616'),
  });
});

test('types that only BSON has pass through the codec, are text in JSON, and get their type back', () => {
  const stored = BSON.serialize({
    id: new BSON.ObjectId('0123456789abcdef01234567'),
    uuid: new BSON.UUID('01234567-89ab-4def-8123-456789abcdef'),
    price: new BSON.Decimal128('1.10'),
    rare: [
      new BSON.Timestamp({ t: 1, i: 2 }),
      new BSON.BSONRegExp('a.', 'sx'),
      new BSON.Binary(Buffer.from('a'), 128),
      new BSON.MinKey(),
      new BSON.Code('f()'),
      new BSON.DBRef('users', new BSON.ObjectId()),
    ],
  });
  const message = decode(encode(fromBson(BSON.deserialize(stored, EXACT)))) as object;
  expect(BSON.serialize(toBson(message) as object)).toEqual(stored);
  expect(toJson({ ...message, rare: undefined })).toBe(
    '{"id":"0123456789abcdef01234567","uuid":"01234567-89ab-4def-8123-456789abcdef","price":"1.10"}',
  );
});

test('a decimal has the bits that the driver would give it, and comes back digit for digit', () => {
  const plain = fc.stringMatching(/^-?(?:0|[1-9]\d{0,19})(?:\.\d{1,14})?$/, { size: 'max' });
  const edges = ['9'.repeat(34), `0.${'0'.repeat(20)}1`, '-0.00', '1E+3', '1E-6176', 'NaN', '-Infinity'];
  fc.assert(
    fc.property(plain, (text) => {
      const decimal = new BsonValue('decimal', text);
      expect(toBson(decimal)).toEqual(BSON.Decimal128.fromString(text));
      expect(throughBson({ decimal })).toEqual({ decimal });
    }),
    { seed: 1, numRuns: 2000, examples: edges.map((text) => [text]) },
  );
});

test.each([
  [new Date(NaN), 'an invalid date'],
  [new PreciseDate(0, 1), 'dropMicroseconds'],
  ['\ud800', 'surrogate'],
  [10n ** 40n + 1n, "can't hold as decimal"],
  [new BsonValue('objectId', 'xyz'), "can't hold as objectId"],
  [{ 'a\0': 1 }, 'a field named'],
  [new URL('http://localhost'), 'an instance of URL'],
  [() => {}, 'a function'],
])('what BSON would change is refused, with its path: %#', (value, why) => {
  expect(() => toBson({ lines: [{ value }] })).toThrow(new RegExp(`the value at lines.0.value: .*${why}`));
});

test('an address has no secret, and its password is masked from then on', () => {
  expect(mongoAddress('mongodb://ann:p%40ssword1@B:2,a:1/shop?replicaSet=rs0').location).toBe('mongodb://a:1,b:2/shop');
  expect(() => mongoAddress('mongodb://ann:hunter?2@a/shop', 'other')).toThrow("but it is 'mongodb://***@a/shop'");
  expect(redact('p@ssword1')).toBe('***');
  expect(mongoAddress('mongodb+srv://cluster.example/?w=1', 'other').database).toBe('other');
  expect(() => mongoAddress('mongodb://host')).toThrow('names no database');
  expect(() => mongoAddress('mongodb://ann:sl/a@sh@host/db')).toThrow("it is 'mongodb://***@host/db'");
});
