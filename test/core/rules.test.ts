import { expect, test } from 'vitest';
import { backoffDelay } from '../../src/core/backoff.ts';
import { formatDuration, parseDuration } from '../../src/core/duration.ts';
import { parseRate } from '../../src/throttle/rate.ts';
import { parseRetryAfter } from '../../src/throttle/retry-after.ts';

test.each([
  ['250ms', 250],
  ['1.5s', 1500],
  ['1h30m', 5_400_000],
  ['2 days', 172_800_000],
  [40, 40],
  ...['5', '', 's', '5x', '-1s', '5s!', '1M', -1, NaN, Infinity, null].map((bad) => [bad, undefined]),
])('the duration %j is %j', (given, length) => expect(parseDuration(given)).toBe(length));

test('durations are shown in their two largest units', () => {
  expect([12, 1250, 59_990, 61_000, 3_599_900, 5_400_000].map(formatDuration)).toEqual([
    '12ms',
    '1.3s',
    '1m',
    '1m1s',
    '1h',
    '1h30m',
  ]);
});

test.each([
  ['50/s', { count: 50, window: 1000 }],
  ['600/min', { count: 600, window: 60_000 }],
  ['100/10s', { count: 100, window: 10_000 }],
  ['3/1.5s', { count: 3, window: 1500 }],
  ...['50', '0/s', '5/0s', '5/10', '1.5/s', '5/fortnight', 50].map((bad) => [bad, undefined]),
])('the rate %j is %j', (given, rate) => expect(parseRate(given)).toEqual(rate));

test('backoff doubles up to its ceiling, with jitter over its upper half', () => {
  const rule = { initial: 100, max: 500 };
  expect([1, 2, 3, 4, 5000].map((failures) => backoffDelay(failures, rule, 1))).toEqual([100, 200, 400, 500, 500]);
  expect(backoffDelay(2, rule, 0)).toBe(100);
});

test("Retry-After is seconds, or a date by the provider's own clock", () => {
  expect(parseRetryAfter('120', undefined, 0)).toBe(120_000);
  expect(parseRetryAfter('Wed, 21 Oct 2015 07:28:30 GMT', 'Wed, 21 Oct 2015 07:28:00 GMT', 0)).toBe(30_000);
  expect(parseRetryAfter('soon', undefined, 0)).toBeUndefined();
  expect(parseRetryAfter('-5', undefined, 0)).toBeUndefined();
});
