import { expect, test } from 'vitest';
import { cronSpecOf } from '../../../src/cli/k8s/cron.ts';
import { job } from '../../../src/jobs/job.ts';

const specOf = (schedule) =>
  cronSpecOf(job({ name: 'test', schedule, build: () => expect.unreachable() }), Date.UTC(2027, 0, 1));

test.each([
  ['30 2 * * *', '30 2 * * *', 'UTC'],
  ['@daily', '@daily', 'UTC'],
  ['0 15 6 1,15 JAN-JUN *', '15 6 1,15 jan-jun *', 'UTC'],
  ['0 6 * * 7', '0 6 * * 0', 'UTC'],
  ['0 6 * * FRI-SUN', '0 6 * * 0,5,6', 'UTC'],
  [{ cron: '30 18 * * *', timeZone: 'europe/berlin' }, '30 18 * * *', 'Europe/Berlin'],
  [{ cron: '*/30 * * * *', timeZone: 'Europe/Berlin' }, '*/30 * * * *', 'Europe/Berlin'],
  [{ cron: '30 2 * * 1-5', timeZone: 'Europe/Berlin' }, '30 2 * * 1-5', 'Europe/Berlin'],
  [{ every: '15m' }, '*/15 * * * *', 'UTC'],
  [{ every: '1h', timeZone: 'Asia/Kolkata' }, '30 * * * *', 'UTC'],
  [{ every: '6h', timeZone: 'Europe/Berlin' }, '0 5-23/6 * * *', 'UTC'],
  [{ every: '7d', timeZone: 'Europe/Berlin' }, '0 0 * * 1', 'Europe/Berlin'],
])('%j becomes %s in %s', (given, schedule, timeZone) => {
  expect(specOf(given)).toEqual({ schedule, timeZone, concurrencyPolicy: 'Forbid' });
});

test('overlap and missed times keep their meaning', () => {
  expect(specOf({ cron: '@daily', overlap: 'allow' }).concurrencyPolicy).toBe('Allow');
  expect(specOf({ cron: '@daily', overlap: 'skip', missed: 'skip' }).startingDeadlineSeconds).toBe(60);
});

test.each([
  ['*/10 * * * * *', 'the seconds'],
  ['0 6 L * *', "the 'L'"],
  ['0 6 * * FRI#2', "the 'FRI#2'"],
  [{ every: '7m' }, "every: '7m'"],
  [{ every: '30s' }, "every: '30s'"],
  [{ every: '2d' }, "every: '2d'"],
  [{ cron: '30 2 * * *', timeZone: 'Europe/Berlin' }, "'30 2 * * *' in Europe/Berlin: on 2027-03-28 the clocks change"],
  [{ cron: '30 1 * * *', timeZone: 'America/New_York' }, "'30 1 * * *' in America/New_York: on 2027-11-07"],
  [{ cron: '@daily', days: 'business' }, 'schedule.days'],
  [{ cron: '@daily', start: '2027-03-01' }, 'schedule.start'],
  [{ cron: '@daily', window: { opens: '22:00', closes: '06:00' } }, 'schedule.window'],
  [{ cron: '@daily', overlap: 'skip' }, "overlap: 'skip' together with missed: 'all'"],
])('%j is refused', (given, what) => {
  expect(() => specOf(given)).toThrow(`a CronJob can't express ${what}`);
});
