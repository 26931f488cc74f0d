import { RecordError } from 'millrace';
import type { Document, FindOptions } from 'mongodb';
import { deserialize } from '../driver.ts';
import type { Place } from '../place.ts';
import { isDocument, keyTextOf, textOf, typeOf, valueAt } from '../values.ts';

/** Few enough for the query to stay below the size of a document. */
const KEYS_AT_ONCE = 1000;

/** With these a filter would match documents that lack the field, or have the value among others. */
const UNFIT: ReadonlySet<string> = new Set(['null', 'array', 'NaN', 'BSONRegExp']);

export function hasKey(document: Document, key: string[]): boolean {
  return key.every((field) => !UNFIT.has(typeOf(valueAt(document, field))));
}

/** Refuses a document that has no single value in one of these fields. `role` says what they are for. */
export function requireValues(document: Document, fields: string[], role: string): void {
  const unfit = fields.find((field) => !hasKey(document, [field]));
  if (unfit === undefined) return;
  const value = valueAt(document, unfit);
  throw new RecordError(
    `${unfit} is ${role}, but the message has ${typeOf(value) === 'null' ? 'none' : textOf(value)}`,
  );
}

/** With `$eq`, a value that looks like an operator is still a value. */
export function keyFilter(document: Document, key: string[]): Document {
  return Object.fromEntries(key.map((field) => [field, { $eq: valueAt(document, field) }]));
}

export function describeKey(document: Document, key: string[]): string {
  return key.map((field) => `${field} ${textOf(valueAt(document, field))}`).join(' and ');
}

/** Filters that together match the keys of all these documents. */
export function keyFilters(documents: Document[], key: string[]): Document[] {
  return Array.from({ length: Math.ceil(documents.length / KEYS_AT_ONCE) }, (_, index) => {
    const some = documents.slice(index * KEYS_AT_ONCE, (index + 1) * KEYS_AT_ONCE);
    const values = some.map((document) => valueAt(document, key[0]!));
    // `$in` refuses an object that looks like an operator.
    return key.length === 1 && !values.some(isDocument)
      ? { [key[0]!]: { $in: values } }
      : { $or: some.map((document) => keyFilter(document, key)) };
  });
}

export interface Lookup extends Pick<FindOptions, 'session'> {
  /** The fields to get beside the key. Default all. */
  fields?: string[];
  /** What else a document must match. */
  filter?: Document;
  /** Whether to ask the server about each key that seems absent. Only it knows all values that count as equal. */
  isExact?: boolean;
}

/** For each document, a stored one that has its key. */
export async function findByKeys(
  { collection, limits }: Place,
  documents: Document[],
  key: string[],
  { session, fields, filter = {}, isExact = false }: Lookup,
): Promise<(Document | undefined)[]> {
  const projection = fields && Object.fromEntries([...key, ...fields].map((path) => [path.split('.')[0]!, 1]));
  const options = { ...limits, raw: true, session, projection, batchSize: KEYS_AT_ONCE + 1 };
  const stored = new Map<string, Document | undefined>();
  for (const keys of keyFilters(documents, key))
    for await (const raw of collection.find<Uint8Array>({ $and: [keys, filter] }, options)) {
      const found = deserialize(raw);
      stored.set(keyTextOf(found, key), found);
    }
  const mayDiffer = isExact && stored.size > 0;
  const matches: (Document | undefined)[] = [];
  for (const document of documents) {
    const text = keyTextOf(document, key);
    if (mayDiffer && !stored.has(text)) {
      const [raw] = await collection
        .find<Uint8Array>({ $and: [keyFilter(document, key), filter] }, options)
        .limit(1)
        .toArray();
      stored.set(text, raw && deserialize(raw));
    }
    matches.push(stored.get(text));
  }
  return matches;
}

export function noSuchDocument({ name }: Place, document: Document, key: string[]): RecordError {
  return new RecordError(`${name} has no document with ${describeKey(document, key)}`);
}
