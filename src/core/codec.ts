import { type BsonType, BsonValue } from './bson-value.ts';
import { RecordError } from './errors.ts';
import { PreciseDate } from './precise-date.ts';

/*
 * Values as stored text: JSON, in which what JSON would lose is written as `{ "$": [tag, content] }`.
 * Text that holds such a tag starts with `TAGGED`, so that the rest is read by JSON.parse alone.
 */
const TAGGED = '$';
const MAX_DEPTH = 200;

/** Room for the batches, groups and dead letters in which a message that was found storable is then stored. */
const WRAPPING_DEPTH = 100;

class Unstorable extends Error {
  readonly path: (string | number)[] = [];
}

/** A value that is encoded once, to be stored under several keys. */
export class Encoded {
  readonly text: string;

  constructor(value: unknown) {
    this.text = encode(value);
  }
}

export function encode(value: unknown): string {
  const packed = packWhole(value, -WRAPPING_DEPTH);
  return packed === value && value !== undefined ? JSON.stringify(value) : TAGGED + JSON.stringify(packed);
}

export function decode(text: string): unknown {
  return text.startsWith(TAGGED) ? unpack(JSON.parse(text.slice(TAGGED.length))) : JSON.parse(text);
}

/** Why a message can't be encoded, if it can't. */
export function whyUnstorable(value: unknown): RecordError | undefined {
  if (isSimple(value, 0)) return undefined;
  try {
    packWhole(value, 0);
    return undefined;
  } catch (error) {
    if (error instanceof RecordError) return error;
    throw error;
  }
}

/** Whether it is made only of plain objects, arrays and their usual values, which is quicker to see than to pack. */
function isSimple(value: unknown, depth: number): boolean {
  if (typeof value !== 'object') return typeof value !== 'function' && typeof value !== 'symbol';
  if (value === null) return true;
  if (depth >= MAX_DEPTH) return false;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) if (!isSimple(value[index], depth + 1)) return false;
    return true;
  }
  if (Object.getPrototypeOf(value) !== Object.prototype) return false;
  for (const key in value) {
    const child = (value as Record<string, unknown>)[key];
    if (typeof child !== 'string' && typeof child !== 'number' && !isSimple(child, depth + 1)) return false;
  }
  return true;
}

function packWhole(value: unknown, depth: number): unknown {
  try {
    return pack(value, depth);
  } catch (error) {
    if (!(error instanceof Unstorable)) throw error;
    const path = error.path.toReversed().slice(0, 8).join('.');
    throw new RecordError(
      `${path ? `the value at ${path}` : 'the message'} can't be stored: it is ${error.message}. ` +
        'Use plain objects, arrays, text, numbers, bigints, dates, bytes, maps and sets',
    );
  }
}

function tag(name: string, content: unknown): object {
  return { $: [name, content] };
}

/** Returns the value itself, with no copy, if JSON keeps it whole. */
function pack(value: unknown, depth: number): unknown {
  switch (typeof value) {
    case 'string':
    case 'boolean':
      return value;
    case 'number':
      if (Object.is(value, -0)) return tag('number', '-0');
      return Number.isFinite(value) ? value : tag('number', String(value));
    case 'bigint':
      return tag('bigint', String(value));
    case 'undefined':
      return tag('undefined', null);
    case 'object':
      return value === null ? null : packObject(value, depth + 1);
    case 'function':
    case 'symbol':
      throw new Unstorable(`a ${typeof value}`);
  }
}

function packObject(value: object, depth: number): unknown {
  if (depth > MAX_DEPTH) throw new Unstorable(`circular, or nested more than ${MAX_DEPTH} deep`);
  if (Array.isArray(value)) return packArray(value, depth);
  if (isPlainObject(value)) return packFields(value, depth);
  if (value instanceof BsonValue) return tag('bson', [value.type, value.text]);
  if (value instanceof PreciseDate) return tag('precise-date', [value.getTime(), value.microseconds]);
  if (value instanceof Date) return tag('date', pack(value.getTime(), depth));
  if (Buffer.isBuffer(value)) return tag('buffer', value.toString('base64'));
  if (value instanceof Uint8Array) return tag('bytes', Buffer.from(value).toString('base64'));
  if (value instanceof Map) return tag('map', packArray([...value], depth));
  if (value instanceof Set) return tag('set', packArray([...value], depth));
  throw new Unstorable(`an instance of ${value.constructor?.name || 'a class'}`);
}

function packChild(child: unknown, key: string | number, depth: number): unknown {
  if (typeof child === 'string') return child;
  try {
    return pack(child, depth);
  } catch (error) {
    if (error instanceof Unstorable) error.path.push(key);
    throw error;
  }
}

function packArray(items: unknown[], depth: number): unknown[] {
  let copy: unknown[] | undefined;
  for (let index = 0; index < items.length; index++) {
    const packed = packChild(items[index], index, depth);
    if (packed !== items[index]) (copy ??= items.slice())[index] = packed;
  }
  return copy ?? items;
}

function packFields(fields: Record<string, unknown>, depth: number): object {
  let copy: Record<string, unknown> | undefined;
  let looksTagged = false;
  for (const key in fields) {
    const packed = packChild(fields[key], key, depth);
    if (packed !== fields[key]) (copy ??= { ...fields })[key] = packed;
    if (key === '$') looksTagged = true;
  }
  return looksTagged ? tag('object', Object.entries(copy ?? fields)) : (copy ?? fields);
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

function unpack(json: unknown): unknown {
  if (typeof json !== 'object' || json === null) return json;
  if (Array.isArray(json)) return json.map(unpack);
  const fields = json as Record<string, unknown>;
  if ('$' in fields) {
    const [name, content] = fields.$ as [keyof typeof UNPACKERS, unknown];
    return UNPACKERS[name](unpack(content) as never);
  }
  for (const key in fields) fields[key] = unpack(fields[key]);
  return fields;
}

const UNPACKERS = {
  number: (text: string) => Number(text),
  bigint: (text: string) => BigInt(text),
  undefined: () => undefined,
  date: (time: number) => new Date(time),
  'precise-date': ([time, microseconds]: [number, number]) => new PreciseDate(time, microseconds),
  bson: ([type, text]: [BsonType, string]) => new BsonValue(type, text),
  buffer: (text: string) => Buffer.from(text, 'base64'),
  bytes: (text: string) => new Uint8Array(Buffer.from(text, 'base64')),
  map: (entries: [unknown, unknown][]) => new Map(entries),
  set: (items: unknown[]) => new Set(items),
  object: (entries: [string, unknown][]) => Object.fromEntries(entries),
};
