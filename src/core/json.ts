import { isInteger, parse, stringify } from 'lossless-json';
import { BsonValue } from './bson-value.ts';
import { isPlainObject } from './codec.ts';
import { messageOf, RecordError } from './errors.ts';
import { show } from './show.ts';

/** A number that a float may not hold, or text that looks like one. Up to 15 digits are always safe. */
const LONG_NUMBER = /(?:^|[:,[])\s*-?(?:\d{16}|[\d.]{17}|[\d.]+[eE][-+]?\d{3})/;

/** Part of each such number. V8 searches several times as fast for this, in which the run is written out. */
const LONG_DIGITS = new RegExp(String.raw`\d(?:${'[\\d.]'.repeat(15)}|[eE][-+]?\d\d\d)`);

/** What is deeper may be circular. */
const MAX_DEPTH = 200;

/** Reads JSON from outside. A number that a float would round keeps its digits, as a bigint or else as text. */
export function parseJson(text: string): unknown {
  if (!LONG_DIGITS.test(text) || !LONG_NUMBER.test(text)) return JSON.parse(text);
  return parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
}

function parseNumber(text: string): number | bigint | string {
  const number = Number(text);
  if (isInteger(text)) return Number.isSafeInteger(number) ? number : BigInt(text);
  // Some programs print a float with more digits than it needs, such as 0.10000000000000001. That is still the float.
  const digits = significantDigits(text);
  const isFloat =
    digits.length <= 100 &&
    [String(number), number.toPrecision(digits.length || 1)].map(significantDigits).includes(digits);
  return isFloat ? number : text;
}

function significantDigits(text: string): string {
  const digits = text.replace(/e.*|\D/gi, '').replace(/^0+/, '');
  return digits.slice(0, digits.search(/[1-9]0*$/) + 1);
}

/** Writes JSON for others to read: bigints as numbers, dates in ISO 8601, bytes in base64, maps and sets as arrays. */
export function toJson(value: unknown): string {
  if (suitsStringify(value, 0)) return JSON.stringify(value);
  let text: string | undefined;
  try {
    text = stringify(value, (_key, child) => {
      if (child instanceof Uint8Array) return Buffer.from(child).toString('base64');
      if (child instanceof Map || child instanceof Set) return [...child];
      if (typeof child === 'number' && !Number.isFinite(child)) return String(child);
      if (isOpaque(child))
        throw new Error(`it holds ${child instanceof Promise ? 'a promise. Is an await missing?' : show(child)}`);
      return child;
    });
  } catch (error) {
    throw new RecordError(`the message can't be written as JSON: ${messageOf(error)}`);
  }
  if (text === undefined) throw new RecordError(`${show(value)} can't be written as JSON`);
  return text;
}

/** Whether JSON.stringify, which is several times as fast, would write the same. */
function suitsStringify(value: unknown, depth: number): boolean {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return true;
  if (typeof value === 'number') return Number.isFinite(value);
  if (depth > MAX_DEPTH) return false;
  if (Array.isArray(value)) return value.every((item) => suitsStringify(item, depth + 1));
  if (!isPlainObject(value)) return value instanceof Date || value instanceof BsonValue;
  for (const key in value) if (!suitsStringify(value[key], depth + 1)) return false;
  return true;
}

/** An object whose content JSON can't see, and would write as `{}`. */
function isOpaque(value: unknown): boolean {
  if (typeof value !== 'object' || value === null || Array.isArray(value) || isPlainObject(value)) return false;
  return !('toJSON' in value) && Object.keys(value).length === 0;
}
