import { type BsonType, BsonValue } from './bson-value.ts';
import { encode } from './codec.ts';
import { RefusedError } from './errors.ts';
import { parseIsoTime } from './iso-time.ts';
import { option, type Option } from './options.ts';
import { PreciseDate } from './precise-date.ts';

/*
 * A message as JSON that a person can edit, and that reads back as the same value. It is the stored form, but that dates
 * are ISO 8601 text, and that a float which looks like a big integer says that it is none.
 */

const MAX_DEPTH = 600;

export function toExact(value: unknown): unknown {
  return JSON.parse(encode(value).replace(/^\$/, ''), (_key, json: unknown) => {
    if (typeof json === 'number')
      return Number.isInteger(json) && !Number.isSafeInteger(json) ? { $: ['number', String(json)] } : json;
    const [tag, content] = (json as { $?: [string, unknown] } | null)?.$ ?? [];
    if (tag === 'precise-date') return { $: ['date', new PreciseDate(...(content as [number, number])).toISOString()] };
    if (tag !== 'date') return json;
    return { $: ['date', typeof content === 'number' ? new Date(content).toISOString() : 'Invalid Date'] };
  });
}

/** Reads what `toExact` gave, or a person has made of it. `label` names it in a refusal. */
export function fromExact(json: unknown, label: string, depth: number = 0): unknown {
  if (typeof json !== 'object' || json === null) return json;
  if (depth > MAX_DEPTH) throw new RefusedError(`${label.split('.')[0]} is nested too deeply`);
  const read = (child: unknown, key: string | number): unknown => fromExact(child, `${label}.${key}`, depth + 1);
  if (Array.isArray(json)) return json.map(read);
  if (!Object.hasOwn(json, '$'))
    return Object.fromEntries(Object.entries(json).map(([key, child]) => [key, read(child, key)]));
  const [tag, content] = tagged(json, label);
  return READERS[tagOption(tag, `the tag of ${label}`)](fromExact(content, label, depth + 1), label);
}

const isPair = (value: unknown): value is [unknown, unknown] => Array.isArray(value) && value.length === 2;

const tagged = option.define('only { "$": [TAG, CONTENT] }', (json) => {
  const { $: pair, ...others } = json as { $: unknown };
  return isPair(pair) && Object.keys(others).length === 0 ? pair : undefined;
});

function textOf<T>(expected: string, form: RegExp, parse: (text: string) => T | undefined): Option<T> {
  return option.define(expected, (text) => (typeof text === 'string' && form.test(text) ? parse(text) : undefined));
}

const pairs = option.listOf(option.define('a key and a value', (entry) => (isPair(entry) ? entry : undefined)));
const buffer = textOf('base64 text', /^[A-Za-z\d+/]*={0,2}$/, (text) =>
  // Buffer.from drops a last character that is no whole byte.
  text.replaceAll('=', '').length % 4 === 1 ? undefined : Buffer.from(text, 'base64'),
);
const bsonType = option.oneOf<BsonType>('objectId', 'uuid', 'decimal', 'extendedJson');

function parseTime(text: string): Date | undefined {
  if (text === 'Invalid Date') return new Date(NaN);
  const time = parseIsoTime(text);
  if (!time || time.fraction.length > 6) return undefined;
  const fraction = Number(time.fraction.padEnd(6, '0'));
  const [instant, microseconds] = [time.whole + Math.floor(fraction / 1000), fraction % 1000];
  return microseconds > 0 ? new PreciseDate(instant, microseconds) : new Date(instant);
}

const READERS = {
  bigint: textOf('a whole number, as text', /^-?\d+$/, BigInt),
  date: textOf("a time with its zone, such as '2026-01-31T08:00:00Z'", /./, parseTime),
  buffer,
  bytes: (content, label) => new Uint8Array(buffer(content, label)),
  number: textOf('a number, as text', /^(?:NaN|-?Infinity|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)$/, Number),
  undefined: () => undefined,
  map: (content, label) => new Map(pairs(content, label)),
  set: (content, label) => new Set(option.listOf((item) => item)(content, label)),
  object: (content, label): unknown => Object.fromEntries(pairs(content, label)),
  bson(content, label) {
    const [type, text] = pairs([content], label)[0]!;
    return new BsonValue(bsonType(type, label), option.text(text, label));
  },
} satisfies Record<string, Option<unknown>>;

const tagOption = option.oneOf(...(Object.keys(READERS) as (keyof typeof READERS)[]));
