import { randomBytes, randomInt } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { decode } from '../core/codec.ts';
import type { DeadLetter } from './dead-letter.ts';

/*
 * The new letters of a chunk are stored together, as a pack, since a row for each would cost more than all else that a bad
 * record does. A letter's id is its pack's name and its number in it. A pack is never changed: whoever changes one of its
 * letters gives each a row of its own.
 */

const TIME_DIGITS = 9;
const SERIAL_DIGITS = 5;
const SERIALS = 36 ** SERIAL_DIGITS;
const SALT_DIGITS = 5;
const NAME_LENGTH = TIME_DIGITS + SERIAL_DIGITS + SALT_DIGITS;
export const NUMBERS: readonly string[] = Array.from({ length: 256 }, (_, number) =>
  number.toString(16).padStart(2, '0'),
);

/** Keeps the packs of one thread in order within a millisecond, and apart from those of others. */
let serial = randomInt(SERIALS / 2);

/** A letter in a list stands whole. One that doesn't has only the fields in which it differs from the one before. */
type Pack = ([DeadLetter] | Partial<DeadLetter>)[];

/** How the ids of this millisecond begin. */
export function idPrefixAt(time: number): string {
  return Math.max(0, Math.floor(time)).toString(36).padStart(TIME_DIGITS, '0');
}

export function timeOfId(id: string): Date {
  return new Date(parseInt(id.slice(0, TIME_DIGITS), 36));
}

export function idMaker(now: number): () => string {
  const salt = randomBytes(3).toString('hex').slice(0, SALT_DIGITS);
  let name = '';
  let count = 0;
  return () => {
    const number = count++ % NUMBERS.length;
    if (number === 0) name = idPrefixAt(now) + (serial++ % SERIALS).toString(36).padStart(SERIAL_DIGITS, '0') + salt;
    return name + NUMBERS[number]!;
  };
}

export function packNameOf(id: string): string {
  return id.slice(0, NAME_LENGTH);
}

/** The highest id that may be stored under a letter's id or a pack's name. */
export function lastIdUnder(name: string): string {
  return name.length === NAME_LENGTH ? name + NUMBERS.at(-1)! : name;
}

export function packOf(letters: readonly DeadLetter[]): Pack {
  return letters.map((letter, at) => (at > 0 && differenceOf(letter, letters[at - 1]!)) || [letter]);
}

/** Undefined if they don't have the same fields. */
function differenceOf(letter: DeadLetter, before: DeadLetter): Partial<DeadLetter> | undefined {
  const fields = Object.keys(letter) as (keyof DeadLetter)[];
  if (fields.length !== Object.keys(before).length) return undefined;
  const difference: Record<string, unknown> = {};
  for (const field of fields) {
    const [value, earlier] = [letter[field], before[field]];
    if (earlier === undefined) return undefined;
    if (!isSame(field, value, earlier)) difference[field] = value;
  }
  return difference;
}

/** Users' values are not looked into, as equal ones may still differ, such as in the order of their fields. */
function isSame(field: keyof DeadLetter, value: unknown, earlier: unknown): boolean {
  if (field !== 'error' && field !== 'raw') return field !== 'message' && value === earlier;
  const [one, other] = [value, earlier] as [Record<string, unknown>, Record<string, unknown>];
  for (const key in one) if (one[key] !== other[key] && !isDeepStrictEqual(one[key], other[key])) return false;
  return Object.keys(one).length === Object.keys(other).length;
}

/** The letters in a stored value, which is one letter or a pack. */
export function lettersIn(text: string): DeadLetter[] {
  const stored = decode(text) as DeadLetter | Pack;
  if (!Array.isArray(stored)) return [stored];
  let letter: DeadLetter;
  return stored.map((each) => (letter = Array.isArray(each) ? each[0] : { ...letter, ...each }));
}
