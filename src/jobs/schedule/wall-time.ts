// A wall time is what a zone's clocks show, as the milliseconds at which a clock in UTC shows the same.

export const DAY = 86_400_000;

const formats = new Map<string, Intl.DateTimeFormat>();

/** Throws a `RangeError` for a zone that is not known. */
function formatIn(timeZone: string): Intl.DateTimeFormat {
  if (!formats.has(timeZone))
    formats.set(timeZone, new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' }));
  return formats.get(timeZone)!;
}

export function isTimeZone(name: string): boolean {
  try {
    return name === 'UTC' || Boolean(formatIn(name));
  } catch {
    return false;
  }
}

/** How far the zone's clocks are ahead of UTC. */
export function offsetAt(time: number, zone: string): number {
  if (zone === 'UTC') return 0;
  const [, sign, hours = 0, minutes = 0, seconds = 0] =
    /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(formatIn(zone).format(time)) ?? [];
  return (sign === '-' ? -1000 : 1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
}

export function wallTime(time: number, zone: string): number {
  return time + offsetAt(time, zone);
}

/** The instant at which the offset changes, above `from` and up to `to`. No zone changes twice within two days. */
export function changeBetween(from: number, to: number, zone: string): number | undefined {
  const before = offsetAt(from, zone);
  if (offsetAt(to, zone) === before) return undefined;
  while (to - from > 1) {
    const middle = Math.floor((from + to) / 2);
    if (offsetAt(middle, zone) === before) from = middle;
    else to = middle;
  }
  return to;
}

/** When the clocks first show this time or a later one: a repeated time's first turn, or the end of a gap. */
export function firstInstant(wall: number, zone: string): number {
  const early = wall - offsetAt(wall - DAY, zone);
  const late = wall - offsetAt(wall + DAY, zone);
  return [early, late].find((time) => wallTime(time, zone) === wall) ?? changeBetween(late, early, zone)!;
}

export function startOfDay(wall: number): number {
  return Math.floor(wall / DAY) * DAY;
}

/** As `YYYY-MM-DD`. */
export function dateOf(wall: number): string {
  return new Date(wall).toISOString().slice(0, 10);
}

/** Reads `YYYY-MM-DD`, with or without `THH:MM` or `THH:MM:SS`. Undefined also for a day such as 30 February. */
export function parseWallTime(text: string): number | undefined {
  const [, date, time = '00:00'] = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d{3})?)?))?$/.exec(text) ?? [];
  const wall = Date.parse(`${date}T${time}Z`);
  return !Number.isNaN(wall) && dateOf(wall) === date ? wall : undefined;
}

/** Such as `2027-03-28T03:00:00+02:00`. */
export function formatInZone(time: number, zone: string): string {
  const offset = offsetAt(time, zone);
  const suffix = offset === 0 ? 'Z' : (offset < 0 ? '-' : '+') + new Date(Math.abs(offset)).toISOString().slice(11, 16);
  return new Date(time + offset).toISOString().replace(/(?:\.000)?Z$/, suffix);
}
