import { isInteger, parse, stringify } from 'lossless-json';
import { isPlainJson } from './codec.ts';
import { messageOf, RecordError } from './errors.ts';
import { show } from './show.ts';

/** A number of 16 digits or more, or text that looks like one. Shorter whole numbers are all safe. */
const LONG_NUMBER = /(?:^|[:,[])\s*-?\d{16}/;

/** Reads JSON from outside. A whole number past 2^53 becomes a bigint, and so keeps its digits. */
export function parseJson(text: string): unknown {
  if (!LONG_NUMBER.test(text)) return JSON.parse(text);
  return parse(text, null, {
    parseNumber: (digits) =>
      isInteger(digits) && !Number.isSafeInteger(Number(digits)) ? BigInt(digits) : Number(digits),
    onDuplicateKey: ({ newValue }) => newValue,
  });
}

/** Writes JSON for others to read: bigints as numbers, dates in ISO 8601, bytes in base64, maps and sets as arrays. */
export function toJson(value: unknown): string {
  if (isPlainJson(value)) return JSON.stringify(value);
  let text: string | undefined;
  try {
    text = stringify(value, (_key, child) => {
      if (child instanceof Uint8Array) return Buffer.from(child).toString('base64');
      if (child instanceof Map || child instanceof Set) return [...child];
      if (typeof child === 'number' && !Number.isFinite(child)) return String(child);
      return child;
    });
  } catch (error) {
    throw new RecordError(`the message can't be written as JSON: ${messageOf(error)}`);
  }
  if (text === undefined) throw new RecordError(`${show(value)} can't be written as JSON`);
  return text;
}
