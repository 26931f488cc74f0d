import { BSON, BSONRegExp, type Document, ObjectId, UUID } from 'mongodb';
import { type BsonType, BsonValue } from '../core/bson-value.ts';
import { isPlainObject } from '../core/codec.ts';
import { messageOf, RecordError } from '../core/errors.ts';
import { PreciseDate } from '../core/precise-date.ts';
import { show } from '../core/show.ts';
import { parseDecimal } from './decimal.ts';

export interface BsonOptions {
  /** MongoDB's dates end at the millisecond. Without this, a date that has more is refused. */
  dropMicroseconds?: boolean | undefined;
  /** Hears of each date that has lost its microseconds, by its path without the indexes of lists. */
  onCut?: ((path: string) => void) | undefined;
  /** For a filter, which would match more if an undefined field were left out. */
  refuseUndefined?: boolean;
}

/** MongoDB's own limit. */
const MAX_DEPTH = 100;

const PARSERS: Record<BsonType, (text: string) => unknown> = {
  objectId: (text) => ObjectId.createFromHexString(text),
  uuid: (text) => new UUID(text),
  decimal: parseDecimal,
  extendedJson: (text) => BSON.EJSON.parse(text, { relaxed: false }),
};

/** Counted, so that their paths are looked for only in a value that has one. */
let cutDates = 0;

class Unstorable extends Error {
  readonly path: (string | number)[] = [];
}

/**
 * A message's value as the driver takes it, in a copy that the driver may change. An undefined field is left out. What
 * the driver would silently change, such as a bigint past 64 bits or an invalid date, is converted or a `RecordError`.
 */
export function toBson(value: unknown, options: BsonOptions = {}): unknown {
  try {
    const cutBefore = cutDates;
    const converted = convert(value, options, 0);
    if (options.onCut && cutDates !== cutBefore) reportCuts(value, '', options.onCut);
    return converted;
  } catch (error) {
    if (!(error instanceof Unstorable)) throw error;
    const path = error.path.toReversed().slice(0, 8).join('.');
    throw new RecordError(`MongoDB can't take ${path ? `the value at ${path}` : 'the value'}: it is ${error.message}`);
  }
}

function convert(value: unknown, options: BsonOptions, depth: number): unknown {
  switch (typeof value) {
    case 'string':
      if (value.isWellFormed()) return value;
      throw new Unstorable('text with half of a surrogate pair');
    case 'boolean':
      return value;
    case 'number':
      // The driver would store a whole number past 32 bits as a float.
      return Math.abs(value) >= 2 ** 31 && Number.isSafeInteger(value) ? BigInt(value) : value;
    case 'bigint':
      return BigInt.asIntN(64, value) === value ? value : parse('decimal', String(value));
    case 'undefined':
      if (options.refuseUndefined) throw new Unstorable('undefined');
      return null;
    case 'object':
      return value === null ? null : convertObject(value, options, depth + 1);
    case 'function':
    case 'symbol':
      throw new Unstorable(`a ${typeof value}`);
  }
}

function convertObject(value: object, options: BsonOptions, depth: number): unknown {
  if (depth > MAX_DEPTH) throw new Unstorable(`circular, or nested more than ${MAX_DEPTH} deep`);
  if (isPlainObject(value)) return convertFields(value, options, depth);
  if (value instanceof BsonValue) return parse(value.type, value.text);
  if (value instanceof Date) return checkDate(value, options);
  if (isList(value)) return Array.from(value, (item, index) => convertChild(item, index, options, depth));
  // The driver would lose the flag `s`, and write `g` as `s`.
  if (value instanceof RegExp) return new BSONRegExp(value.source, value.flags.replaceAll(/[^ims]/g, ''));
  if (value instanceof Uint8Array || '_bsontype' in value) return value;
  throw new Unstorable(`an instance of ${value.constructor?.name || 'a class'}. Use a plain object`);
}

function convertFields(fields: Record<string, unknown>, options: BsonOptions, depth: number): Document {
  const copy = { ...fields };
  for (const name in copy) {
    const field = copy[name];
    if (name === '_bsontype' || name.includes('\0') || !name.isWellFormed())
      throw new Unstorable(`an object with a field named ${show(name)}`);
    if (field === undefined && !options.refuseUndefined) delete copy[name];
    else copy[name] = convertChild(field, name, options, depth);
  }
  return copy;
}

function convertChild(child: unknown, name: string | number, options: BsonOptions, depth: number): unknown {
  try {
    return convert(child, options, depth);
  } catch (error) {
    if (error instanceof Unstorable) error.path.push(name);
    throw error;
  }
}

function checkDate(date: Date, { dropMicroseconds }: BsonOptions): Date {
  if (Number.isNaN(date.getTime())) throw new Unstorable('an invalid date');
  if (!(date instanceof PreciseDate)) return date;
  if (dropMicroseconds) {
    cutDates++;
    return new Date(date);
  }
  throw new Unstorable(
    `${date.toISOString()}, and its dates end at the millisecond, so this one could be taken for another. ` +
      "Make it text, or cut it with new Date() or the sink's dropMicroseconds: true",
  );
}

function reportCuts(value: unknown, path: string, onCut: (path: string) => void): void {
  if (value instanceof PreciseDate) onCut(path);
  else if (isList(value)) for (const item of value) reportCuts(item, path, onCut);
  else if (isPlainObject(value))
    for (const name in value) reportCuts(value[name], path ? `${path}.${name}` : name, onCut);
}

function isList(value: unknown): value is Iterable<unknown> {
  return Array.isArray(value) || value instanceof Set || value instanceof Map;
}

function parse(type: BsonType, text: string): unknown {
  try {
    return PARSERS[type](text);
  } catch (error) {
    throw new Unstorable(`${show(text)}, which it can't hold as ${type} (${messageOf(error)})`);
  }
}
