import { BSON, type Document } from 'mongodb';
import { decode, encode, isPlainObject } from '../../../core/codec.ts';
import { RecordError } from '../../../core/errors.ts';
import { EXACT, fromBson } from '../../../mongo/from-bson.ts';
import { toBson } from '../../../mongo/to-bson.ts';

/*
 * A result's fields are its document's. `_id` is its number in the collection, so a result's own `_id` is `_ownId`, and
 * a result that is no object is `_value`. If BSON would change it, `_exact` also holds it as the codec's text.
 */

export interface ResultDocument {
  /** Its `_id` is yet to be set. */
  document: Document;
  bytes: number;
}

/** Text without this is plain JSON, with no name that means something here or to the driver. */
const MAY_CHANGE = /^\$|"[$_]/;

/** Takes the room of the number that replaces it. */
const UNNUMBERED = 0.5;

/** A document may take 16 MiB, and a result must also fit inside its collection's head. */
export const LARGEST_RESULT = 16 * 1024 * 1024 - 16 * 1024;

/** `text` is the value, encoded. */
export function toDocument(value: unknown, text: string): ResultDocument {
  const fields = isPlainObject(value) ? renamed(value, '_id', '_ownId') : { _value: value };
  const whole = Object.keys(fields).some(isReserved) ? undefined : converted(fields);
  const document: Document = { _id: UNNUMBERED, ...(whole ?? partOf(fields)) };
  const bytes = BSON.calculateObjectSize(document);
  if (bytes > LARGEST_RESULT || (whole && (!MAY_CHANGE.test(text) || survives(document, text))))
    return { document, bytes };
  document._exact = text;
  return { document, bytes: BSON.calculateObjectSize(document) };
}

/** Takes a document that was read with `EXACT`. */
export function fromDocument({ _id, ...fields }: Document): unknown {
  if ('_exact' in fields) return decode(fields._exact as string);
  fromBson(fields);
  return '_value' in fields ? fields._value : renamed(fields, '_ownId', '_id');
}

function renamed(fields: Document, from: string, to: string): Document {
  if (!(from in fields)) return fields;
  return Object.fromEntries(Object.entries(fields).map(([name, field]) => [name === from ? to : name, field]));
}

function converted(fields: Document): Document | undefined {
  try {
    return toBson(fields, { dropMicroseconds: true }) as Document;
  } catch (error) {
    if (error instanceof RecordError) return undefined;
    throw error;
  }
}

/** The fields that MongoDB can take. */
function partOf(fields: Document): Document {
  return Object.fromEntries(
    Object.entries(fields).flatMap(([name, field]) =>
      isReserved(name) ? [] : Object.entries(converted({ [name]: field }) ?? {}),
    ),
  );
}

/** At the top of a document, the server takes names such as `$sortKey` for its own, and the driver `$ref` and `$id`. */
function isReserved(name: string): boolean {
  return name.startsWith('$');
}

function survives(document: Document, text: string): boolean {
  return !('_exact' in document) && encode(fromDocument(BSON.deserialize(BSON.serialize(document), EXACT))) === text;
}
