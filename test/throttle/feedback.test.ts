import { expect, test } from 'vitest';
import { Feedback } from '../../src/throttle/feedback.ts';

const DATE = Date.parse('2026-03-01T12:00:00Z');
const SECONDS = DATE / 1000;

function verdictOn(status: number, headers: Record<string, string | string[]>, body?: string) {
  const feedback = new Feedback(undefined);
  return feedback.judge(feedback.take(0, 1), 0, { status, headers, body }, DATE);
}

const spent = (reset: string | number) => ({ 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': String(reset) });

test.each([
  { ratelimit: '"day";r=0;t=30', 'ratelimit-policy': '"day";q=1000;w=86400' },
  { ratelimit: ['"a,b";r=5;t=99', '"c;d"; r=0; t=30; pk=:YQ==:'] },
  { ratelimit: '"half";r=0', 'ratelimit-policy': '"half";q=100;w=30' },
  { ratelimit: 'limit=100, remaining=0, reset=30', 'ratelimit-policy': '100;w=60' },
  { 'ratelimit-limit': '100, 100;w=60', 'ratelimit-remaining': '0', 'ratelimit-reset': '30' },
  spent(30),
  spent(SECONDS + 30),
  spent(DATE + 30_000),
  spent('2026-03-01T12:00:30Z'),
  spent('Sun, 01 Mar 2026 12:00:30 GMT'),
  { ...spent(SECONDS + 3630), date: 'Sun, 01 Mar 2026 13:00:00 GMT' },
  { ...spent(SECONDS + 99), 'x-ratelimit-reset-after': '30.0' },
  { 'x-rate-limit-remaining': '0.0', 'x-rate-limit-reset': '30' },
  { 'x-ratelimit-remaining-requests': '0', 'x-ratelimit-reset-requests': '0m29s1000ms' },
])('a spent quota in %j pauses calls until its reset', (headers) => {
  expect(verdictOn(200, headers)).toEqual({ isRefused: false, pause: 30_000 });
  expect(verdictOn(429, headers)).toEqual({ isRefused: true, pause: 30_000 });
});

test.each([
  spent('soon'),
  spent(-30),
  spent(SECONDS - 30),
  { ...spent(30), age: '12' },
  { ...spent(30), 'x-ratelimit-remaining': '' },
  { ...spent(30), 'x-ratelimit-remaining': '-1' },
  { ratelimit: '"day";r=none;t=30' },
  { ratelimit: '";;,=' },
  { ratelimit: '"size";r=0;t=30', 'ratelimit-policy': '"size";q=9;qu="content-bytes"' },
  { 'retry-after': '30' },
])('%j pauses nothing', (headers) => {
  expect(verdictOn(200, headers)).toEqual({ isRefused: false, pause: 0 });
});

test.each([
  [429, { ...spent(30), 'retry-after': '5' }, '', true, 5000],
  [429, {}, '', true, 1000],
  [429, { 'retry-after': '99999999' }, '', true, 86_400_000],
  [200, spent(99_999_999), '', false, 86_400_000],
  [503, { 'retry-after': '600' }, '', false, 60_000],
  [403, spent(SECONDS + 900), '', true, 900_000],
  [403, { 'retry-after': '7' }, '', true, 7000],
  [403, { ...spent(900), 'x-ratelimit-remaining': '9' }, 'You have exceeded a secondary rate limit.', true, 60_000],
  [403, { ...spent(900), 'x-ratelimit-remaining': '9' }, 'Resource not accessible', false, 0],
])('%i with %j and the body %j', (status, headers, body, isRefused, pause) => {
  expect(verdictOn(status, headers, body)).toEqual({ isRefused, pause });
});

test('refusals in a row double the pause, and calls that were on their way count as one', () => {
  const feedback = new Feedback(undefined);
  const refusal = { status: 429, headers: {} };
  const pauses = [0, 2000, 5000].flatMap((at) =>
    [feedback.take(at, 1), feedback.take(at, 1)].map((ticket) => feedback.judge(ticket, at + 10, refusal).pause),
  );
  expect(pauses).toEqual([1000, 0, 2000, 0, 4000, 0]);
});

test('one refusal at a declared rate that has been working slows calls only a little', () => {
  const feedback = new Feedback({ count: 100, window: 1000 });
  for (let at = 0; at < 2000; at += 10) feedback.judge(feedback.take(at, 1), at, { status: 200, headers: {} });
  feedback.judge(feedback.take(2000, 1), 2000, { status: 429, headers: {} });
  expect(feedback.due(3000, 1, false)).toBe(3000);
  expect(feedback.spacing).toBeCloseTo(10.3, 1);
});

test('calls in flight and calls with no reply count against what remains', () => {
  const feedback = new Feedback({ count: 100, window: 1000 });
  const [first, second] = [feedback.take(0, 1), feedback.take(0, 1)];
  feedback.judge(first, 10, { status: 200, headers: { ...spent(60), 'x-ratelimit-remaining': '3' } });
  expect([feedback.due(20, 2, false), feedback.due(20, 3, false)]).toEqual([-Infinity, 60_010]);
  feedback.release(second);
  expect([feedback.due(20, 2, true), feedback.due(20, 3, true)]).toEqual([-Infinity, 60_010]);
});
