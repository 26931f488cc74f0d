import { BsonValue } from '../../../core/bson-value.ts';
import { isPlainObject } from '../../../core/codec.ts';
import { parseDuration } from '../../../core/duration.ts';
import { RecordError } from '../../../core/errors.ts';
import { option, type Option } from '../../../core/options.ts';
import { PreciseDate } from '../../../core/precise-date.ts';
import { show } from '../../../core/show.ts';
import { parseIsoTime } from '../../../core/iso-time.ts';
import { decodeNumber, encodeDecimal } from '../../../core/key-encoding.ts';
import { type Field, type KeyField, valueOfField } from '../../key-rule.ts';
import type { Side } from '../entry.ts';
import type { Exact } from './exact.ts';

/** An amount, such as `'0.05'` or `2`, or a duration with its unit, such as `'3d'`. */
export type Tolerance = string | number | bigint;

/** Tolerances by the names of fields that both inputs have, or a list that says what to compare. */
export type Within<Left, Right> =
  | { readonly [Field in keyof (Left | Right)]?: Tolerance }
  | readonly { left: KeyField<Left>; right: KeyField<Right>; tolerance: Tolerance }[];

/** One thing in which two records may differ a little. Times count in milliseconds. */
export interface Measure {
  readonly left: Field;
  readonly right: Field;
  readonly tolerance: { readonly amount: Exact; readonly isTime: boolean };
}

/** Records mostly share a few days, and reading one takes longer than all else in a key. */
const recentTimes = new Map<string, string | undefined>();
const MOST_RECENT_TIMES = 4096;

const toleranceOption = option.define(
  "an amount of 0 or more, such as '0.05', or a duration such as '3d'",
  (value): Measure['tolerance'] | undefined => {
    const duration = typeof value === 'string' ? parseDuration(value) : undefined;
    const encoded = encodeAmount(duration ?? value);
    const amount = encoded ? decodeNumber(encoded) : undefined;
    return amount && amount.units >= 0n ? { amount, isTime: duration !== undefined } : undefined;
  },
);

const fieldOption = option.define("a field's name or a function", (value) =>
  typeof value === 'string' || typeof value === 'function' ? (value as Field) : undefined,
);

const listOption = option.listOf(option.object({ left: fieldOption, right: fieldOption, tolerance: toleranceOption }));

export const withinOption: Option<Measure[]> = (value = [], label) => {
  if (!isPlainObject(value)) return listOption(value, label);
  const byField = option.recordOf(toleranceOption)(value, label);
  return Object.entries(byField).map(([field, tolerance]) => ({ left: field, right: field, tolerance }));
};

/** No number's encoding has it, so it marks where each measure starts in a key. */
const SEPARATOR = '|';

/** What follows a message's key, so that it sorts by its measures too. */
export function encodeMeasures(measures: readonly Measure[], side: Side, message: unknown): string | null {
  let encoded = '';
  for (const measure of measures) {
    const value = encodeMeasure(measure, side, message);
    if (value === null) return null;
    encoded += SEPARATOR + value;
  }
  return encoded;
}

/** Takes that many encoded measures off the end of an entry's key. */
export function splitMeasures(key: string, count: number): { key: string; values: string[] } {
  const values = Array<string>(count);
  let end = key.length;
  for (let index = count - 1; index >= 0; index--) {
    const start = key.lastIndexOf(SEPARATOR, end - 1);
    values[index] = key.slice(start + 1, end);
    end = start;
  }
  return { key: key.slice(0, end), values };
}

function encodeMeasure(measure: Measure, side: Side, message: unknown): string | null {
  const field = measure[side];
  const value = valueOfField(field, message);
  if (value === null) return null;
  const { isTime } = measure.tolerance;
  const encoded = isTime ? encodeTime(value) : encodeAmount(value);
  if (encoded !== undefined) return encoded;
  const need = isTime
    ? 'a duration as its tolerance needs a Date, YYYY-MM-DD, or an ISO time with its zone'
    : "an amount as its tolerance needs a number or a decimal. For dates, give a duration such as '3d'";
  throw new RecordError(
    `${typeof field === 'string' ? `'${field}'` : 'a value to compare'} is ${show(value)}, but ${need}`,
  );
}

function encodeAmount(value: unknown): string | undefined {
  if (value instanceof BsonValue) return value.type === 'decimal' ? encodeDecimal(value.text) : undefined;
  return typeof value === 'string' || typeof value === 'number' || typeof value === 'bigint'
    ? encodeDecimal(String(value))
    : undefined;
}

function encodeTime(value: unknown): string | undefined {
  if (value instanceof PreciseDate) return withNanoseconds(value.getTime(), value.microseconds * 1000);
  if (value instanceof Date) return encodeAmount(value.getTime());
  if (typeof value !== 'string') return undefined;
  if (!recentTimes.has(value)) {
    if (recentTimes.size === MOST_RECENT_TIMES) recentTimes.clear();
    recentTimes.set(value, encodeIsoTime(value));
  }
  return recentTimes.get(value);
}

function encodeIsoTime(text: string): string | undefined {
  const time = parseIsoTime(text);
  return time && withNanoseconds(time.whole, Number(time.fraction.slice(0, 9).padEnd(9, '0')));
}

function withNanoseconds(milliseconds: number, nanoseconds: number): string | undefined {
  return encodeDecimal(`${BigInt(milliseconds) * 1_000_000n + BigInt(nanoseconds)}e-6`);
}
