import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { lastBetween, timesBetween } from '../../src/jobs/schedule/recurrence.ts';
import { nextRuns, scheduleOption } from '../../src/jobs/schedule/schedule.ts';
import { formatInZone } from '../../src/jobs/schedule/wall-time.ts';

const MINUTE = 60_000;
const DAY = 86_400_000;
const berlin = { timeZone: 'Europe/Berlin' };
const schedule = (options) => scheduleOption(options, 'schedule');

function next(options, after, count) {
  const checked = schedule(options);
  return nextRuns(checked, Date.parse(after), count).map((time) => formatInZone(Number(time), checked.timeZone));
}

const days = (options, after, count) => next(options, after, count).map((time) => time.slice(0, 10));

describe('clock changes', () => {
  test('02:30 in Berlin comes once a day across both', () => {
    expect(next({ cron: '30 2 * * *', ...berlin }, '2027-03-27T00:00Z', 3)).toEqual([
      '2027-03-27T02:30:00+01:00',
      '2027-03-28T03:00:00+02:00',
      '2027-03-29T02:30:00+02:00',
    ]);
    expect(next({ cron: '30 2 * * *', ...berlin }, '2027-10-30T00:00Z', 3)).toEqual([
      '2027-10-30T02:30:00+02:00',
      '2027-10-31T02:30:00+02:00',
      '2027-11-01T02:30:00+01:00',
    ]);
  });

  test.each([{ cron: '*/30 * * * *' }, { cron: '0,30 0-23 * * *' }, { every: '30m' }])(
    '%o has no gap in the autumn',
    (options) => {
      expect(next({ ...options, ...berlin }, '2027-10-30T23:45Z', 5)).toEqual([
        '2027-10-31T02:00:00+02:00',
        '2027-10-31T02:30:00+02:00',
        '2027-10-31T02:00:00+01:00',
        '2027-10-31T02:30:00+01:00',
        '2027-10-31T03:00:00+01:00',
      ]);
    },
  );

  test('a day whose gap ends at midnight keeps its run, and its date', () => {
    const nuuk = { cron: '30 23 * * *', timeZone: 'America/Nuuk', params: ({ date }) => ({ date }) };
    const checked = schedule(nuuk);
    const times = nextRuns(checked, Date.parse('2024-03-30T00:00Z'), 3);
    expect(times.map((time) => formatInZone(Number(time), nuuk.timeZone))).toEqual([
      '2024-03-29T23:30:00-02:00',
      '2024-03-31T00:00:00-01:00',
      '2024-03-31T23:30:00-01:00',
    ]);
    expect(times.map((time) => checked.paramsAt(Number(time)).date)).toEqual([
      '2024-03-29',
      '2024-03-30',
      '2024-03-31',
    ]);
  });

  test('an interval of whole days keeps its time of day', () => {
    expect(next({ every: '1d', start: '2027-01-01T06:00', ...berlin }, '2027-03-27T00:00Z', 2)).toEqual([
      '2027-03-27T06:00:00+01:00',
      '2027-03-28T06:00:00+02:00',
    ]);
  });

  const changes = [
    ['Europe/Berlin', '2027-03-28T01:00Z'],
    ['Europe/Berlin', '2027-10-31T01:00Z'],
    ['America/New_York', '2027-11-07T06:00Z'],
    ['America/Nuuk', '2024-03-31T01:00Z'],
    ['America/Havana', '2024-11-03T05:00Z'],
    ['America/Santiago', '2024-04-07T03:00Z'],
    ['America/Santiago', '2024-09-08T04:00Z'],
    ['Australia/Lord_Howe', '2027-04-03T15:00Z'],
    ['Australia/Lord_Howe', '2027-10-02T15:30Z'],
    ['Antarctica/Troll', '2027-10-31T01:00Z'],
    ['Pacific/Apia', '2011-12-30T10:00Z'],
  ] as const;

  test.each(changes)(
    'in %s around %s, the times are those that someone who watches the clock would find',
    (timeZone, at) => {
      const from = Date.parse(at) - DAY - 7 * MINUTE;
      const ticks = Array.from({ length: 2 * 96 }, (_, index) => Date.parse(at) - DAY + index * 15 * MINUTE);
      const shown = ticks.map((time) => Date.parse(`${new Date(time).toLocaleString('sv', { timeZone })}Z`));
      const subset = (values) => fc.subarray<number>(values, { minLength: 1, maxLength: 3 });
      const hoursOrAll = fc.option(subset([0, 1, 2, 3, 12, 22, 23]), { freq: 3 });
      const property = fc.property(subset([0, 15, 30, 45]), hoursOrAll, fc.nat(2 * DAY), (minutes, hours, offset) => {
        const matches = (wall) =>
          minutes.includes(new Date(wall).getUTCMinutes()) && (hours?.includes(new Date(wall).getUTCHours()) ?? true);
        let latest = shown[0]! - 15 * MINUTE;
        const expected = ticks.filter((_, index) => {
          if (!hours) return matches(shown[index]);
          let isDue = false;
          while (latest < shown[index]!) isDue = matches((latest += 15 * MINUTE)) || isDue;
          return isDue;
        });
        const { times } = schedule({ cron: `${minutes.join()} ${hours?.join() ?? '*'} * * *`, timeZone });
        expect([...timesBetween(times!, from, ticks.at(-1)!)]).toEqual(expected);
        const later = Math.min(from + offset, ticks.at(-1)!);
        expect(lastBetween(times!, from, later)).toBe(expected.findLast((time) => time <= later));
        expect([...timesBetween(times!, later, ticks.at(-1)!)]).toEqual(expected.filter((time) => time > later));
      });
      fc.assert(property, { seed: 8, numRuns: 15 });
    },
  );
});

describe('calendars', () => {
  const calendar = { holidays: ['01-01', '2027-03-26', '2027-03-29', '2027-05-31'] };
  const evening = { cron: '0 22 * * *', timeZone: 'America/New_York', calendar };

  test("business days leave out weekends and holidays, by the zone's date", () => {
    expect(days(evening, '2027-03-24T12:00Z', 3)).toEqual(['2027-03-24', '2027-03-25', '2027-03-30']);
  });

  test("a month's last and first business day", () => {
    expect(days({ ...evening, days: 'last-business-of-month' }, '2027-01-05T00:00Z', 5)).toEqual([
      '2027-01-29',
      '2027-02-26',
      '2027-03-31',
      '2027-04-30',
      '2027-05-28',
    ]);
    expect(days({ ...evening, days: 'first-business-of-month' }, '2026-12-15T00:00Z', 2)).toEqual([
      '2027-01-04',
      '2027-02-01',
    ]);
  });

  test('another weekend, and holidays by a function', () => {
    const own = { weekend: ['fri', 'sat'], holidays: (date) => date.endsWith('-04') };
    expect(days({ every: '1d', calendar: own }, '2026-12-30T12:00Z', 3)).toEqual([
      '2026-12-31',
      '2027-01-03',
      '2027-01-05',
    ]);
  });

  test('start and end are included', () => {
    const january = { cron: '0 23 * * *', ...berlin, start: '2027-01-30', end: '2027-01-31' };
    expect(days(january, '2020-01-01T00:00Z', 5)).toEqual(['2027-01-30', '2027-01-31']);
  });
});

describe('a window', () => {
  const at = (window, time) => {
    const { isOpen, until } = schedule({ window, ...berlin }).window!.at(Date.parse(time));
    return [isOpen, formatInZone(until, berlin.timeZone)];
  };

  test('goes past midnight, and belongs to the day on which it opens', () => {
    const nights = { opens: '22:00', closes: '6:00', days: 'business' };
    expect(at(nights, '2027-01-08T21:59:59+01:00')).toEqual([false, '2027-01-08T22:00:00+01:00']);
    expect(at(nights, '2027-01-08T22:00+01:00')).toEqual([true, '2027-01-09T06:00:00+01:00']);
    expect(at(nights, '2027-01-09T05:59+01:00')).toEqual([true, '2027-01-09T06:00:00+01:00']);
    expect(at(nights, '2027-01-09T06:00+01:00')).toEqual([false, '2027-01-11T22:00:00+01:00']);
  });

  test("doesn't open again in a repeated hour", () => {
    const early = { opens: '01:00', closes: '02:30' };
    expect(at(early, '2027-10-31T02:15+02:00')).toEqual([true, '2027-10-31T02:30:00+02:00']);
    expect(at(early, '2027-10-31T02:15+01:00')).toEqual([false, '2027-11-01T01:00:00+01:00']);
  });

  test('may be whole days', () => {
    const weekend = { opens: '00:00', closes: '24:00', days: ['sat', 'sun'] };
    expect(at(weekend, '2027-01-10T00:00+01:00')).toEqual([true, '2027-01-11T00:00:00+01:00']);
    expect(at(weekend, '2027-01-11T00:00+01:00')).toEqual([false, '2027-01-16T00:00:00+01:00']);
  });
});

test.each([
  ['61 * * * *', "schedule.cron must be a cron pattern such as '30 2 * * *', but it is '61 * * * *': "],
  ['02:30', 'a time of day is written as its minute and then its hour'],
  ['* * * *', 'it needs five fields, or six with the seconds first'],
  ['0 0 */2 * MON', 'crons differ on whether both of its day fields must match'],
  ['0 0 1-7 * */7', 'crons differ on whether both of its day fields must match'],
  ['0 0 30 2 *', 'schedule names no time that ever comes'],
  [{ cron: '0 9 * * 6', calendar: {} }, 'schedule names no time that ever comes'],
  [{ cron: '0 9 * * *', every: '1h' }, 'it has both'],
  [{}, 'schedule needs cron or every'],
  [{ window: { opens: '1:00', closes: '2:00' }, deadline: '1h' }, 'schedule needs cron or every'],
  [{ every: '250ms' }, 'schedule.every must be a duration of whole seconds'],
  [{ every: '1h', timeZone: 'Berlin' }, "schedule.timeZone must be the name of a time zone, such as 'Europe/Berlin'"],
  [{ every: '1h', timezone: 'UTC' }, "schedule has no option 'timezone'"],
  [{ every: '1h', calendar: { holidays: ['2027-02-30'] } }, 'schedule.calendar.holidays[0] must be a date'],
  [{ every: '1h', start: '01/02/2027' }, 'schedule.start must be a day or a time'],
  [{ every: '1h', start: '2027-02-01', end: '2027-01-31' }, 'schedule.end is before its start'],
  [{ window: { opens: '25:00', closes: '06:00' } }, 'schedule.window.opens must be a time of day'],
  [{ window: { opens: '06:00', closes: '6:00' } }, 'must open and close at different times'],
])('%o is refused', (options, message) => {
  expect(() => schedule(options)).toThrow(message);
});
