import assert from 'node:assert/strict';
import fc from 'fast-check';
import { timeOf } from '../../../channels/http/pages/time-of.ts';
import { parseTimestamp } from '../../../channels/sql/timestamps.ts';
import { parseIsoTime } from '../../../src/core/iso-time.ts';
import { calendarOption } from '../../../src/jobs/schedule/calendar.ts';
import { momentOption } from '../../../src/jobs/schedule/schedule.ts';
import { between, isDay, padded, type Target } from '../target.ts';

export type Spelled = readonly [text: string, time: number];

const pieces = ['-', ':', 'T', ' ', 'Z', '+', '.', '0', '1', '02', '24', '29', '31', '60', '99', '2026', 'Jan', '/'];

const instants = fc.date({ min: new Date('1975-01-01'), max: new Date('9998-01-01'), noInvalidDate: true });

const zoned = fc.tuple(instants, between(-56, 56), fc.constantFrom('T', ' ')).map(([date, quarters, gap]): Spelled => {
  const wall = new Date(date.getTime() + quarters * 900_000).toISOString().slice(0, -1).replace('T', gap);
  const minutes = Math.abs(quarters) * 15;
  const zone = `${quarters < 0 ? '-' : '+'}${padded(Math.floor(minutes / 60))}:${padded(minutes % 60)}`;
  return [wall + (quarters === 0 ? 'Z' : zone), date.getTime()];
});

const unzoned = instants.map((date): Spelled => [date.toISOString().slice(0, -1), date.getTime()]);

/** Works the time out from the text's fields. With no zone it is UTC. */
function checkTime(text: string, time: number) {
  const form =
    /^(\d{4}|[-+]\d{6})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d)(\.\d+)?)?(?:Z| ?([-+])(\d\d):?(\d\d)?(?::(\d\d))?)?)?$/;
  const found = form.exec(text) ?? assert.fail(`it was read as ${time}`);
  const [year, month, day, hour, minute, second, , , ...zone] = found.slice(1).map((each) => Number(each ?? 0));
  const ofDay = ((hour! * 60 + minute!) * 60 + second!) * 1000 + Number((found[7] ?? '').slice(1, 4).padEnd(3, '0'));
  assert.ok(isDay(year!, month!, day!) && minute! < 60 && second! < 60 && ofDay <= 86_400_000, 'no such time');
  assert.ok(zone[0]! < 24 && zone[1]! < 60 && zone[2]! < 60, 'no such zone');
  const offset = ((zone[0]! * 60 + zone[1]!) * 60 + zone[2]!) * (found[8] === '-' ? -1000 : 1000);
  assert.equal(time, new Date(0).setUTCFullYear(year!, month! - 1, day) + ofDay - offset);
}

export const isoTime: Target = {
  parse(text) {
    const time = parseIsoTime(text);
    return time && time.whole + Number(time.fraction.slice(0, 3).padEnd(3, '0'));
  },
  valid: zoned,
  pieces,
  check: checkTime,
};

export const databaseTimestamp: Target = {
  parse(text) {
    const time = parseTimestamp(text);
    return time === text ? undefined : (time as Date).getTime();
  },
  valid: fc.oneof(zoned, unzoned),
  pieces,
  check: checkTime,
};

export const timeOfApiRecord: Target = {
  ...databaseTimestamp,
  parse: timeOf,
  check: (text, time) =>
    /^[\d.]+$/.test(text)
      ? assert.ok([1, 1000].some((unit) => Math.abs(Number(text) * unit - time) <= 1))
      : checkTime(text, time),
};

export const startOfSchedule: Target = {
  ...databaseTimestamp,
  parse: (text) => momentOption('UTC', 'first')(text, 'start'),
};

const YEAR = Array.from({ length: 366 }, (_, index) => Date.UTC(2028, 0, index + 1));

export const holiday: Target = {
  parse(text) {
    const isBusiness = calendarOption({ weekend: [], holidays: [text] }, 'calendar');
    return YEAR.filter((day) => !isBusiness(day));
  },
  valid: fc
    .tuple(fc.constantFrom(...YEAR), fc.constantFrom(0, 5))
    .map(([day, from]) => [new Date(day).toISOString().slice(from, 10), [day]]),
  pieces,
  check(text, days) {
    const [day, month, year = 2028] = text.split('-').map(Number).toReversed() as [number, number, number?];
    assert.ok(isDay(year, month, day));
    assert.deepEqual(days, year === 2028 ? [Date.UTC(year, month - 1, day)] : []);
  },
};
