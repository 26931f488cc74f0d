import { option } from '../../core/options.ts';
import { DAY, dateOf, parseWallTime } from './wall-time.ts';

const WEEKDAYS = ['sun', 'mon', 'tue', 'wed', 'thu', 'fri', 'sat'] as const;

export type Weekday = (typeof WEEKDAYS)[number];

export interface CalendarOptions {
  /** Default: Saturday and Sunday. */
  weekend?: readonly Weekday[];
  /** Dates as `YYYY-MM-DD`, or as `MM-DD` for each year; or a function that is given the former. */
  holidays?: readonly string[] | ((date: string) => boolean);
}

const NAMED_DAYS = ['every', 'business', 'first-business-of-month', 'last-business-of-month'] as const;

/** The days on which something happens. A function is given a date as `YYYY-MM-DD`. */
export type Days = (typeof NAMED_DAYS)[number] | readonly Weekday[] | ((date: string) => boolean);

/** It is given the wall time at which a day starts. */
export type DayTest = (day: number) => boolean;

const weekdaysOption = option.listOf(option.oneOf(...WEEKDAYS));

const holidayOption = option.define("a date such as '2027-03-26', or '12-25' for each year", (value) =>
  typeof value === 'string' &&
  /^(?:\d{4}-)?\d\d-\d\d$/.test(value) &&
  parseWallTime(`2000-${value}`.slice(-10)) !== undefined
    ? value
    : undefined,
);

const calendarShape = option.object({
  weekend: option.withDefault(weekdaysOption, ['sat', 'sun']),
  holidays: (value: unknown = [], label: string): ((date: string) => boolean) => {
    if (typeof value === 'function') return value as (date: string) => boolean;
    const dates = new Set(option.listOf(holidayOption)(value, label));
    return (date) => dates.has(date) || dates.has(date.slice(5));
  },
});

/** Gives the test for a business day. */
export function calendarOption(value: unknown, label: string): DayTest {
  const { weekend, holidays } = calendarShape(value, label);
  return (day) => !weekend.includes(weekdayOf(day)) && !holidays(dateOf(day));
}

export function daysOption(value: unknown, label: string): Days {
  if (typeof value === 'function') return value as Days;
  return Array.isArray(value) ? weekdaysOption(value, label) : option.oneOf(...NAMED_DAYS)(value, label);
}

export function dayTest(days: Days, isBusiness: DayTest): DayTest {
  if (typeof days === 'function') return (day) => days(dateOf(day));
  if (typeof days === 'object') return (day) => days.includes(weekdayOf(day));
  if (days === 'every') return () => true;
  if (days === 'business') return isBusiness;
  const step = days === 'first-business-of-month' ? -DAY : DAY;
  return (day) => {
    if (!isBusiness(day)) return false;
    const month = new Date(day).getUTCMonth();
    for (let other = day + step; new Date(other).getUTCMonth() === month; other += step)
      if (isBusiness(other)) return false;
    return true;
  };
}

/** Words to follow a time, or none. */
export function describeDays(days: Days): string {
  if (typeof days === 'function') return ', on chosen days';
  if (typeof days === 'object') return `, on ${days.join(', ')}`;
  if (days === 'every') return '';
  return days === 'business' ? ', on business days' : `, on the ${days.split('-')[0]} business day of each month`;
}

function weekdayOf(day: number): Weekday {
  return WEEKDAYS[new Date(day).getUTCDay()]!;
}
