import { LEAST_MILLISECONDS } from './time-of.ts';

/** Times are in milliseconds. A `value` or `floor` is on the records' clock, and an `at` on ours. */
export interface Watermark {
  /** Each version up to this time has been delivered. */
  floor?: number | undefined;
  /** A time that the records' clock had reached by `at`. A sweep that starts a look-back later sees all up to it. */
  reached?: { value: number; at: number } | undefined;
}

export interface Sweep {
  startedAt: number;
  /** The provider's clock at the first reply. */
  providerTime: number;
  /** The latest time of a record. */
  newest: number | undefined;
  /** Whether it has had more than one page. */
  isLong: boolean;
}

/** Many providers take whole seconds, and include the records at the time that is given. */
const TICK = 1000;

/** The watermark after a complete sweep. It never assumes that the records' clock agrees with ours. */
export function advance({ floor, reached }: Watermark, sweep: Sweep, lookBack: number, now: number): Watermark {
  const { startedAt, providerTime, newest, isLong } = sweep;
  const isSettled = reached !== undefined && startedAt >= reached.at + lookBack;
  // What changed behind the sweep is no older than its start. A record that is dated in the future says nothing.
  const start = newest === undefined ? -Infinity : Math.min(newest - (now - startedAt), providerTime);
  const risen = Math.max(floor ?? -Infinity, start - lookBack - 1, isSettled ? reached.value : -Infinity);
  const next = { floor: risen === -Infinity ? undefined : risen, reached: isSettled ? undefined : reached };
  if (next.reached || newest === undefined) return next;
  // Pages of records at the floor itself would be fetched by every sweep, so it steps over them.
  const margin = isLong && newest <= risen && newest > LEAST_MILLISECONDS ? TICK : 0;
  const value = Math.min(newest, providerTime) + margin;
  return value > risen ? { ...next, reached: { value, at: now + margin } } : next;
}
