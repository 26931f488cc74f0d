import { RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import { type Days, daysOption, type DayTest, dayTest, describeDays } from './calendar.ts';
import { onceEach, onDays } from './recurrence.ts';
import { DAY, firstInstant, startOfDay, wallTime } from './wall-time.ts';

export interface WindowOptions {
  /** Times of day, such as `22:00`. A window that closes earlier than it opens goes past midnight. */
  opens: string;
  closes: string;
  /** The days on which it opens. Default: `every`. */
  days?: Days;
}

/** The hours in which a job may run. */
export interface Window {
  readonly description: string;
  /** Whether it is open at this time, and until when that is sure to hold. */
  at(time: number): { isOpen: boolean; until: number };
}

const timeOfDay = option.define("a time of day such as '22:00'", (value) => {
  const [, hours = '', rest] = /^(\d\d?)(:\d\d(?::\d\d)?)$/.exec(typeof value === 'string' ? value : '') ?? [];
  const time = Date.parse(`1970-01-01T${hours.padStart(2, '0')}${rest}Z`);
  return Number.isNaN(time) ? undefined : time;
});

const windowShape = option.object({
  opens: timeOfDay,
  closes: timeOfDay,
  days: option.withDefault(daysOption, 'every'),
});

export function windowOf(given: unknown, label: string, isBusiness: DayTest, zone: string): Window {
  const { opens, closes, days } = windowShape(given, label);
  if (opens === closes || opens === DAY)
    throw new RefusedError(`${label} must open and close at different times. For a whole day, say '00:00' and '24:00'`);
  const isOn = dayTest(days, isBusiness);
  const openings = onDays(
    onceEach((after) => startOfDay(after - opens) + DAY + opens, zone),
    isOn,
    zone,
  );
  const text = given as WindowOptions;
  return {
    description: `between ${text.opens} and ${text.closes}${describeDays(days)}`,
    at(time) {
      const today = startOfDay(wallTime(time, zone));
      for (const day of [today - DAY, today]) {
        const until = firstInstant(day + closes + (closes < opens ? DAY : 0), zone);
        if (firstInstant(day + opens, zone) <= time && time < until && isOn(day)) return { isOpen: true, until };
      }
      return { isOpen: false, until: openings(time) ?? Infinity };
    },
  };
}
