import type { Duration } from '../../core/duration.ts';
import { formatDuration } from '../../core/duration.ts';
import { messageOf, MillraceError, RefusedError } from '../../core/errors.ts';
import { type Option, option } from '../../core/options.ts';
import type { GivenParams } from '../params.ts';
import { type CalendarOptions, calendarOption, type Days, daysOption, dayTest, describeDays } from './calendar.ts';
import { cronOption, cronTimes, dayOf, intervalTimes, onDays, type Recurrence, timesBetween } from './recurrence.ts';
import { DAY, dateOf, firstInstant, isTimeZone, parseWallTime } from './wall-time.ts';
import { type Window, windowOf, type WindowOptions } from './window.ts';

export interface ScheduleOptions {
  /** Five fields, or six with the seconds first. */
  cron?: string;
  /** An interval, counted from `start` or else from a Monday's midnight, so that all replicas agree. */
  every?: Duration;
  /** Such as `Europe/Berlin`. Default: `UTC`, whatever the machine's is. */
  timeZone?: string;
  calendar?: CalendarOptions;
  /** Default: `business` with a calendar, and else `every`. */
  days?: Days;
  /** The first and the last day or time for a run. */
  start?: string | Date;
  end?: string | Date;
  params?: GivenParams | ((run: ScheduledRun) => GivenParams);
  /** What becomes of the times that passed while the job couldn't run: each runs, the latest does, or none. */
  missed?: 'all' | 'latest' | 'skip';
  /** What becomes of a time that comes while an earlier run is unfinished. Default `wait`. */
  overlap?: 'wait' | 'skip' | 'allow';
  /** How often a run is started before it is left as failed. Default 3. */
  maxAttempts?: number;
  /** The longest wait after the first failure. It doubles with each further one. Default `1m`. */
  retryAfter?: Duration;
  /** How long after its time a run should have completed. A later one is reported, and goes on. */
  deadline?: Duration;
  window?: WindowOptions;
}

export interface ScheduledRun {
  scheduledAt: Date;
  /** The day of that time in the schedule's zone, as `YYYY-MM-DD`. */
  date: string;
}

export interface Schedule {
  readonly description: string;
  /** As the user wrote it. */
  readonly written: ScheduleOptions;
  readonly timeZone: string;
  /** Absent if it only has a window or parameters. */
  readonly times: Recurrence | undefined;
  readonly missed: 'all' | 'latest' | 'skip';
  readonly overlap: 'wait' | 'skip' | 'allow';
  readonly maxAttempts: number;
  readonly retryAfter: number;
  readonly deadline: number | undefined;
  readonly window: Window | undefined;
  /** Whether each time may have other parameters. */
  readonly hasOwnParams: boolean;
  paramsAt(time: number): GivenParams;
}

const A_MONDAY = Date.UTC(2001, 0, 1);

const paramsOption = option.recordOf(option.anything);

const scheduleShape = option.object({
  cron: option.optional(cronOption),
  every: option.optional(
    option.define("a duration of whole seconds, such as '30s', '15m' or '1d'", (value) => {
      const length = option.positiveDuration(value, 'job(): schedule.every');
      return length % 1000 === 0 ? length : undefined;
    }),
  ),
  timeZone: option.withDefault(
    option.define("the name of a time zone, such as 'Europe/Berlin'", (value) =>
      typeof value === 'string' && isTimeZone(value) ? value : undefined,
    ),
    'UTC',
  ),
  calendar: calendarOption,
  days: option.optional(daysOption),
  start: option.anything,
  end: option.anything,
  params: (value: unknown = {}, label: string) =>
    typeof value === 'function' ? (value as (run: ScheduledRun) => unknown) : paramsOption(value, label),
  missed: option.optional(option.oneOf('all', 'latest', 'skip')),
  overlap: option.withDefault(option.oneOf('wait', 'skip', 'allow'), 'wait'),
  maxAttempts: option.withDefault(option.wholeNumber(1), 3),
  retryAfter: option.withDefault(option.positiveDuration, '1m'),
  deadline: option.optional(option.positiveDuration),
  window: option.anything,
});

/** Checks `job({ schedule })`. Text is a cron pattern. */
export function scheduleOption(value: unknown, label: string): Schedule {
  const given = (typeof value === 'string' ? { cron: value } : value) as ScheduleOptions;
  const { cron, every, calendar, days, start, end, params, missed, window, ...rules } = scheduleShape(given, label);
  const zone = rules.timeZone;
  if (cron && every) throw new RefusedError(`${label} must have cron or every, but it has both`);
  const needsTimes = (['days', 'start', 'end', 'missed', 'overlap', 'deadline'] as const).find((name) => given[name]);
  if (!cron && !every && (needsTimes || typeof params === 'function' || !(window || given.params)))
    throw new RefusedError(`${label} needs cron or every, to say when the job runs`);

  const first = option.optional(momentOption(zone, 'first'))(start, `${label}.start`);
  const last = option.optional(momentOption(zone, 'last'))(end, `${label}.end`) ?? Infinity;
  if (first !== undefined && last < first) throw new RefusedError(`${label}.end is before its start`);
  const chosen = days ?? (given.calendar ? 'business' : 'every');
  const all = cron ? cronTimes(cron, zone) : every && intervalTimes(every, first ?? firstInstant(A_MONDAY, zone), zone);
  const picked = all ? onDays(all, dayTest(chosen, calendar), zone) : undefined;
  if (picked && picked(Math.max(first ?? 0, Date.now())) === undefined)
    throw new RefusedError(`${label} names no time that ever comes`);

  const hours = window === undefined ? undefined : windowOf(window, `${label}.window`, calendar, zone);
  const when = cron?.getPattern() ?? (every && `every ${describeInterval(every)}`);
  return {
    ...rules,
    written: given,
    description: [when && `${when} in ${zone}${describeDays(chosen)}`, hours?.description].filter(Boolean).join(', '),
    times: picked && bounded(picked, first ?? -Infinity, last),
    missed: missed ?? (cron || typeof params === 'function' ? 'all' : 'latest'),
    window: hours,
    hasOwnParams: typeof params === 'function',
    paramsAt(time) {
      if (typeof params !== 'function') return params;
      const run = { scheduledAt: new Date(time), date: dateOf(dayOf(all as Recurrence, time, zone)) };
      try {
        return paramsOption(params(run), 'what schedule.params() returns');
      } catch (error) {
        throw error instanceof MillraceError
          ? error
          : new RefusedError(`schedule.params() failed: ${messageOf(error)}`);
      }
    },
  };
}

/** A day stands for its first or last instant, and a time with no offset is in the zone. */
export function momentOption(zone: string, edge: 'first' | 'last'): Option<number> {
  return option.define("a day or a time, such as '2027-03-01' or '2027-03-01T06:30'", (value) => {
    if (value instanceof Date) return Number.isNaN(value.getTime()) ? undefined : value.getTime();
    const [, text = '', offset] =
      /^(.{10}|.{16,23}?)((?<=.{16})(?:Z|[+-]\d\d:\d\d))?$/.exec(typeof value === 'string' ? value : '') ?? [];
    const wall = parseWallTime(text);
    if (wall === undefined) return undefined;
    if (offset) return Date.parse(text.replace(' ', 'T') + offset) || undefined;
    return edge === 'last' && text.length === 10 ? firstInstant(wall + DAY, zone) - 1 : firstInstant(wall, zone);
  });
}

/** The schedule's next times. */
export function nextRuns(schedule: Schedule | undefined, after: number, count: number): Date[] {
  const found: Date[] = [];
  for (const time of schedule?.times ? timesBetween(schedule.times, after, Infinity) : [])
    if (found.push(new Date(time)) >= count) break;
  return found;
}

function bounded(times: Recurrence, first: number, last: number): Recurrence {
  return (after) => {
    const time = times(Math.max(after, first - 1));
    return time !== undefined && time <= last ? time : undefined;
  };
}

function describeInterval(length: number): string {
  return length % DAY === 0 ? `${length / DAY}d` : formatDuration(length);
}
