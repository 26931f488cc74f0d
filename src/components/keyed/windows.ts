import type { Duration } from '../../core/duration.ts';
import { RecordError, RefusedError } from '../../core/errors.ts';
import { sortable } from '../../core/keyspace.ts';
import { type Option, option } from '../../core/options.ts';
import { show } from '../../core/show.ts';
import { parseIsoTime } from '../../core/iso-time.ts';
import { answerOf } from '../user-code.ts';

/** Windows by the time that each message states. */
export interface TimeWindow<T> {
  length: Duration;
  /** A `Date`, milliseconds since 1970, or ISO 8601 text: a date, or a time with its zone. */
  time: (message: T) => Date | number | string;
  /** How far out of order messages may come. A window closes once a message's time is this far past its end. */
  grace: Duration;
}

export interface WindowRule {
  length: number;
  /** Absent if messages belong to the window that they arrive in. */
  own?: { time: (message: unknown) => unknown; grace: number };
}

const length = option.define("a duration of whole milliseconds, such as '1m'", (value) => {
  const parsed = option.positiveDuration(value, "a window's length");
  return Number.isInteger(parsed) ? parsed : undefined;
});

const timeWindow = option.object({ length, time: option.optional(option.function), grace: (value) => value });

export const windowOption: Option<WindowRule> = (value, label) => {
  if (typeof value !== 'object') return { length: length(value, label) };
  const checked = timeWindow(value, label);
  const time = checked.time as ((message: unknown) => unknown) | undefined;
  if (!time) throw new RefusedError(`${label}.time is missing. For windows by arrival, give only the duration`);
  return { length: checked.length, own: { time, grace: option.duration(checked.grace, `${label}.grace`) } };
};

/** Some 30,000 years. Times lie within this of 1970. */
const FARTHEST = 1e15;

/** As milliseconds, these are some weeks of 1970. As seconds, they are the years from 2001 to 2286. */
const LOOKS_LIKE_SECONDS = { from: 1e9, to: 1e10 };

export function timeOf(time: (message: unknown) => unknown, message: unknown): number {
  const given = answerOf("the window's time", time(message));
  if (typeof given === 'number' && given >= LOOKS_LIKE_SECONDS.from && given < LOOKS_LIKE_SECONDS.to)
    throw new RecordError(
      `the window's time is ${given}, which looks like seconds since 1970. Multiply it by 1000, or return a Date`,
    );
  const iso = typeof given === 'string' ? parseIsoTime(given) : undefined;
  const parsed = iso && iso.whole + Number(iso.fraction.slice(0, 3).padEnd(3, '0'));
  const found = parsed ?? (given instanceof Date ? given.getTime() : given);
  if (typeof found === 'number' && Math.abs(found) < FARTHEST) return found;
  throw new RecordError(
    `the window's time is ${show(given)}. Return a valid Date, milliseconds since 1970, or text such as '2030-01-31' or '2030-01-31T12:00:00Z'`,
  );
}

/** Windows are counted from 1970, in UTC. */
export function startOf({ length: each }: WindowRule, time: number): number {
  return Math.floor(time / each) * each;
}

/** How the keys of a window begin, so that they sort by time. */
export function prefixOf(start: number): string {
  return sortable(start + 2 * FARTHEST);
}
