// Looks at values as the driver has them: after `toBson`, or before `fromBson`.
import { BSON, type Document, Double, ObjectId } from 'mongodb';
import { deserialize } from './driver.ts';

/** The channel's own fields in a user's documents, which no message shows. */
export const CLAIM_FIELD = 'millrace_claim';
export const VERSION_FIELD = 'millrace_version';
export const MICROSECONDS_FIELD = 'millrace_microseconds';

const NUMBERS: ReadonlySet<string> = new Set(['number', 'bigint', 'Decimal128', 'Double', 'Int32', 'Long']);

/** The value at a dotted path, or the first array on the way to it. */
export function valueAt(document: Document, path: string): unknown {
  if (!path.includes('.')) return Object.hasOwn(document, path) ? document[path] : undefined;
  let value: unknown = document;
  for (const name of path.split('.')) {
    if (Array.isArray(value)) break;
    value = typeof value === 'object' && value !== null ? valueAt(value, name) : undefined;
  }
  return value;
}

/** Values are of one type if MongoDB's `$gt` compares them. */
export function typeOf(value: unknown): string {
  if (value === null || value === undefined) return 'null';
  if (Array.isArray(value)) return 'array';
  if (value instanceof Date) return 'date';
  const type = value instanceof Uint8Array ? 'Binary' : ((value as Partial<BSON.BSONValue>)._bsontype ?? typeof value);
  if (!NUMBERS.has(type)) return type;
  return textOf(value).includes('NaN') ? 'NaN' : 'number';
}

/** Readable text that only equal values share. MongoDB may also find others equal, such as decimals `1.0` and `1.00`. */
export function textOf(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value);
  if (typeof value === 'bigint' || Number.isSafeInteger(value)) return String(value);
  if (value instanceof ObjectId) return `ObjectId(${value.toHexString()})`;
  if (value instanceof Date) return value.toJSON() ?? 'an invalid date';
  if (value instanceof Double) return textOf(value.value);
  return BSON.EJSON.stringify(value ?? null, { relaxed: false });
}

/** A document's values in these fields, as text. */
export function keyTextOf(document: Document, fields: string[]): string {
  return fields.map((field) => textOf(valueAt(document, field))).join(', ');
}

export function isDocument(value: unknown): value is Document {
  return typeOf(value) === 'object';
}

/** A copy that `fromBson` may change. */
export function copyOf(document: Document): Document {
  return deserialize(BSON.serialize(document));
}
