import { RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import type { Job } from '../../jobs/job.ts';
import { cronOption, cronTimes } from '../../jobs/schedule/recurrence.ts';
import type { Schedule } from '../../jobs/schedule/schedule.ts';
import { changeBetween, DAY, dateOf, offsetAt } from '../../jobs/schedule/wall-time.ts';

export interface CronSpec {
  schedule: string;
  timeZone: string;
  concurrencyPolicy: 'Allow' | 'Forbid';
  startingDeadlineSeconds: number | undefined;
}

type Times = Pick<CronSpec, 'schedule' | 'timeZone'>;

const MINUTE = 60_000;
const WEEK = 7 * DAY;

/** How far ahead clock changes are looked at. Within it, each date falls on each day of the week. */
const HORIZON = 12 * 366 * DAY;

const VALUE = String.raw`(?:\d+|[a-z]{3})`;
const RANGE = `${VALUE}(?:-${VALUE})?`;
const STEP = String.raw`(?:/\d+)?`;

/** What Kubernetes reads as croner does. */
const FIELD = new RegExp(`^(?:[*]|${RANGE})${STEP}(?:,${RANGE}${STEP})*$`, 'i');

/** The part of a CronJob that says when it runs. It refuses a schedule whose times or rules would be others there. */
export function cronSpecOf({ name, schedule }: Job, now: number = Date.now()): CronSpec {
  if (!schedule?.times) throw new RefusedError(`${name} has no schedule with cron or every, which a CronJob needs`);
  const refusal = (what: string): RefusedError =>
    new RefusedError(`a CronJob can't express ${what}. Let the service run ${name}, with --kind deployment`);
  const { written, missed, overlap } = schedule;
  const other = (['calendar', 'days', 'start', 'end', 'window', 'deadline'] as const).find((key) => written[key]);
  if (other) throw refusal(`schedule.${other}`);
  // One setting, the starting deadline, passes over both the times that were missed and those that had to wait.
  if (overlap !== 'allow' && (overlap === 'skip') !== (missed === 'skip'))
    throw refusal(`overlap: '${overlap}' together with missed: '${missed}'`);
  const times = written.cron ? fromCron(written.cron, schedule.timeZone, now) : fromInterval(schedule, now);
  if (typeof times === 'string') throw refusal(times);
  const timeZone = new Intl.DateTimeFormat('en', { timeZone: times.timeZone }).resolvedOptions().timeZone;
  if (/^[+-]/.test(timeZone)) throw refusal(`the time zone ${timeZone}, which has no name`);
  return {
    schedule: times.schedule,
    timeZone,
    concurrencyPolicy: overlap === 'allow' ? 'Allow' : 'Forbid',
    startingDeadlineSeconds: missed === 'skip' ? 60 : undefined,
  };
}

/** Text says what can't be expressed. */
function fromCron(pattern: string, timeZone: string, now: number): Times | string {
  const fields = pattern.trim().split(/\s+/);
  if (fields.length === 6 && !/^0+$/.test(fields.shift()!)) return `the seconds of '${pattern}'`;
  if (fields.length === 5) {
    const odd = fields.find((field) => !FIELD.test(field));
    if (odd) return `the '${odd}' of '${pattern}'`;
    if (/7|-sun/i.test(fields[4]!)) fields[4] = weekdaysOf(fields[4]!);
  }
  const day = dayOfClash(pattern, timeZone, now);
  if (day) return `'${pattern}' in ${timeZone}: on ${day} the clocks change, and it would skip or repeat that time`;
  return { schedule: fields.join(' ').toLowerCase(), timeZone };
}

/** For Kubernetes, Sunday is only 0. */
function weekdaysOf(field: string): string {
  const days = cronOption(`0 0 * * ${field}`, 'schedule.cron').nextRuns(7);
  return [...new Set(days.map((day) => day.getUTCDay()))].toSorted((a, b) => a - b).join(',');
}

/** The first day on which the clocks skip or repeat a time that the pattern wants once. */
function dayOfClash(pattern: string, zone: string, now: number): string | undefined {
  const { walls } = cronTimes(cronOption(pattern, 'schedule.cron'), zone);
  if (!walls) return undefined;
  for (let from = now; from < now + HORIZON; from += WEEK) {
    const change = changeBetween(from, from + WEEK, zone);
    if (change === undefined) continue;
    const sides = [change - 1, change].map((time) => change + offsetAt(time, zone));
    const wall = walls(Math.min(...sides) - 1);
    if (wall !== undefined && wall < Math.max(...sides)) return dateOf(wall);
  }
  return undefined;
}

/** Whole days are counted on the zone's calendar, and any other interval in elapsed time, as UTC does. */
function fromInterval({ written, timeZone, times }: Schedule, now: number): Times | string {
  const every = option.duration(written.every, 'schedule.every');
  if (every === DAY || every === WEEK) return fromCron(`0 0 * * ${every === DAY ? '*' : '1'}`, timeZone, now);
  const next = new Date(times!(now)!);
  const [minutes, hours] = [every / MINUTE, every / MINUTE / 60];
  const steps = (value: number, step: number, last: number): string =>
    step > last ? `${value}` : `${value % step === 0 ? '*' : `${value % step}-${last}`}/${step}`;
  if (Number.isInteger(minutes) && 60 % minutes === 0)
    return { schedule: `${steps(next.getUTCMinutes(), minutes, 59)} * * * *`, timeZone: 'UTC' };
  if (Number.isInteger(hours) && 24 % hours === 0)
    return { schedule: `${next.getUTCMinutes()} ${steps(next.getUTCHours(), hours, 23)} * * *`, timeZone: 'UTC' };
  return `every: '${written.every}', which is neither whole minutes that divide an hour nor whole hours that divide a day`;
}
