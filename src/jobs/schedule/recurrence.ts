import { createRequire } from 'node:module';
import type { Cron } from 'croner';
import { messageOf, RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import { show } from '../../core/show.ts';
import type { DayTest } from './calendar.ts';
import { changeBetween, DAY, firstInstant, offsetAt, startOfDay, wallTime } from './wall-time.ts';

export interface Recurrence {
  /** Gives the first of its times that is later than `after`, if there is one. */
  (after: number): number | undefined;
  /** Set if it moves times out of a gap: the wall times that it has them from. */
  walls?: Recurrence;
}

/** A rule that picks no day in this long never will. */
const HORIZON = 3660 * DAY;

/** Enough to list each value of each field. croner's errors quote a field in full. */
const LONGEST_PATTERN = 1000;

/** A pattern that matches wall times. */
export function cronOption(value: unknown, label: string): Cron {
  const pattern = option.text(value, label).trim();
  const croner = createRequire(import.meta.url)('croner') as { Cron: typeof Cron };
  try {
    if (pattern.length > LONGEST_PATTERN) throw new Error(`it has more than ${LONGEST_PATTERN} characters`);
    // croner takes text with a colon for a single date.
    if (pattern.includes(':')) throw new Error('a time of day is written as its minute and then its hour');
    const fields = pattern.split(/\s+/);
    if (!pattern.startsWith('@') && fields.length !== 5 && fields.length !== 6)
      throw new Error('it needs five fields, or six with the seconds first');
    const days = [fields.at(-3) ?? '*', fields.at(-1)!];
    // Vixie cron then wants both fields to match, and croner either.
    if (days.every((field) => !/^[*?]$|^\+/.test(field)) && days.some((field) => /^[*?]/.test(field)))
      throw new Error(
        'crons differ on whether both of its day fields must match. For both, put + before the day of the week. For either, write a range in place of the *, such as 1-31/2',
      );
    return new croner.Cron(pattern, { utcOffset: 0, mode: '5-or-6-parts' });
  } catch (error) {
    throw new RefusedError(
      `${label} must be a cron pattern such as '30 2 * * *', but it is ${show(value)}: ${messageOf(error).replace(/^CronPattern: /, '')}`,
    );
  }
}

/**
 * croner only matches the fields here. Given the zone, it would lose a day whose gap ends at midnight, and run a job
 * for every second hour twice in a repeated one.
 */
export function cronTimes(cron: Cron, zone: string): Recurrence {
  const walls: Recurrence = (after) => cron.nextRun(new Date(after))?.getTime();
  // It has nicknames such as @hourly written out.
  const fields = cron.getPattern()!.split(/\s+/);
  const isHourly = /^(?:[*?]|0-23)(?:\/1)?$/.test(fields.at(-4) ?? '');
  return isHourly ? eachTurn(walls, zone) : onceEach(walls, zone);
}

/** Whole days are counted on the zone's calendar, and any other interval in elapsed time. */
export function intervalTimes(every: number, anchor: number, zone: string): Recurrence {
  const from =
    (origin: number): Recurrence =>
    (after) =>
      origin + (Math.floor((after - origin) / every) + 1) * every;
  return every % DAY === 0 ? onceEach(from(wallTime(anchor, zone)), zone) : from(anchor);
}

/** Each wall time comes once: a repeated one at its first turn, and one in a gap when the gap ends. */
export function onceEach(walls: Recurrence, zone: string): Recurrence {
  const times: Recurrence = (after) => {
    for (let wall = walls(wallTime(after, zone)); wall !== undefined; wall = walls(wall)) {
      const time = firstInstant(wall, zone);
      if (time > after) return time;
    }
    return undefined;
  };
  return Object.assign(times, { walls });
}

/** The day that one of its times belongs to. That is the day before, if it was moved out of a gap that ends at midnight. */
export function dayOf({ walls }: Recurrence, time: number, zone: string): number {
  const [before, wall] = [wallTime(time - 1, zone), wallTime(time, zone)];
  return startOfDay(wall - before > 1 ? Math.min(wall, walls?.(before) ?? wall) : wall);
}

/** Each wall time comes whenever the clocks show it: twice in a repeated hour, and never in a gap. */
function eachTurn(walls: Recurrence, zone: string): Recurrence {
  return (after) => {
    for (;;) {
      const offset = offsetAt(after + 1, zone);
      const wall = walls(after + offset);
      if (wall === undefined) return undefined;
      const time = wall - offset;
      const reach = Math.min(time, after + DAY);
      const change = changeBetween(after + 1, reach, zone);
      if (change === undefined && reach === time) return time;
      after = change === undefined ? reach : change - 1;
    }
  };
}

/** Leaves out the times that fall on other days. */
export function onDays(times: Recurrence, isOn: DayTest, zone: string): Recurrence {
  return (after) => {
    for (let time = times(after); time !== undefined && time < after + HORIZON;) {
      const day = dayOf(times, time, zone);
      if (isOn(day)) return time;
      time = times(Math.max(time, firstInstant(day + DAY, zone) - 1));
    }
    return undefined;
  };
}

/** The times above `after` and up to `through`. */
export function* timesBetween(times: Recurrence, after: number, through: number): Generator<number> {
  for (let time = times(after); time !== undefined && time <= through; time = times(time)) yield time;
}

/** The last of those, found without going through them all. */
export function lastBetween(times: Recurrence, after: number, through: number): number | undefined {
  for (let span = 1000; ; span *= 2) {
    let last: number | undefined;
    for (last of timesBetween(times, Math.max(after, through - span), through));
    if (last !== undefined || through - span <= after) return last;
  }
}
