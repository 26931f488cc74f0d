import { option } from 'millrace/kit';
import { parseDayOrTime } from '../../sql/timestamps.ts';

/** Numbers below this are seconds: as milliseconds they would be before 1974. */
export const LEAST_MILLISECONDS = 1e11;

/** In milliseconds. Text with no time zone is taken as UTC. */
export function timeOf(value: unknown): number | undefined {
  let time = NaN;
  if (value instanceof Date) time = value.getTime();
  else if (typeof value === 'number' || (typeof value === 'string' && /^\d+(?:\.\d+)?$/.test(value)))
    time = Number(value) * (Number(value) < LEAST_MILLISECONDS ? 1000 : 1);
  else if (typeof value === 'string') time = parseDayOrTime(value)?.getTime() ?? NaN;
  return Number.isNaN(new Date(time).getTime()) ? undefined : Math.floor(time);
}

export const timeOption: (value: unknown, label: string) => number = option.define('a date, or ISO 8601 text', timeOf);
