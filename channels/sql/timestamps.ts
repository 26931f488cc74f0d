import { PreciseDate } from 'millrace';

const TIMESTAMP =
  /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d)?)(?:(?<=:\d\d:\d\d)\.(\d+))?(?:Z| ?([-+])([01]\d|2[0-3])(?::?([0-5]\d)(?::([0-5]\d))?)?)?$/;

const HAS_ZONE = /[T ]\d\d:[\d:.]+(?:Z| ?[-+][\d:]+)$/;

const HAS_NO_ZONE = /^\d{4}-\d\d-\d\d(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?)?$/;

/** One with no zone is taken as UTC. What no date can hold, such as `infinity` or a zero date, stays text. */
export function parseTimestamp(text: string): Date | string {
  const [, day, time, fraction = '', sign, hours = 0, minutes = 0, seconds = 0] = TIMESTAMP.exec(text) ?? [];
  const local = Date.parse(`${day}T${time}Z`);
  // The parser takes 30 February for a day in March.
  if (Number.isNaN(local) || new Date(local).getUTCDate() !== Number(day!.slice(8))) return text;
  const offset = (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)) * (sign === '-' ? -1000 : 1000);
  const microseconds = Number(fraction.slice(0, 6).padEnd(6, '0'));
  const instant = local - offset + Math.floor(microseconds / 1000);
  return microseconds % 1000 === 0 ? new Date(instant) : new PreciseDate(instant, microseconds % 1000);
}

/** For text from a user or an API, where a day stands for its midnight in UTC. */
export function parseDayOrTime(text: string): Date | undefined {
  const time = parseTimestamp(text.length === 10 ? `${text}T00:00` : text.replace(/ (?:UTC|GMT)$/, 'Z'));
  return time instanceof Date ? time : undefined;
}

/** A column with no time zone would drop the text's offset, so such text becomes the instant that it names. */
export function withoutOffset(text: string): Date | string {
  return HAS_ZONE.test(text) ? parseTimestamp(text) : text;
}

/** A server would take ISO text with no offset to be in the zone of its own settings. */
export function withOffset(text: string): string {
  if (!HAS_NO_ZONE.test(text)) return text;
  return text.length === 10 ? `${text}T00:00Z` : `${text}Z`;
}
