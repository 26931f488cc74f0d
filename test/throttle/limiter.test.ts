import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Limiter } from '../../src/throttle/limiter.ts';
import { range } from '../support/flows.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function ask(limiter, count, signal?) {
  const granted: number[] = [];
  for (const caller of range(count))
    limiter.acquire({ signal }).then(
      () => granted.push(caller),
      () => {},
    );
  return granted;
}

test('permits come in the order asked, well above what bottleneck alone can pace', async () => {
  const granted = ask(new Limiter({ count: 2000, window: 1000 }), 5000);
  await vi.advanceTimersByTimeAsync(2000);
  expect(granted).toEqual(range(granted.length));
  expect(granted.length).toBeGreaterThan(3880);
  expect(granted.length).toBeLessThanOrEqual(4000);
});

test('a refusal pauses everyone for as long as the provider asks', async () => {
  const limiter = new Limiter(undefined);
  expect(limiter.report({ status: 200, headers: {} })).toBe(false);
  expect(limiter.report({ status: 429, headers: { 'retry-after': '30' } })).toBe(true);
  const granted = ask(limiter, 3);
  await vi.advanceTimersByTimeAsync(29_900);
  expect(granted).toEqual([]);
  await vi.advanceTimersByTimeAsync(200);
  expect(granted).toEqual([1, 2, 3]);
});

test('callers that give up use no permit and leave no timer', async () => {
  const limiter = new Limiter({ count: 1, window: 60_000 });
  const giveUp = new AbortController();
  const granted = ask(limiter, 3, giveUp.signal);
  giveUp.abort();
  await vi.advanceTimersByTimeAsync(10);
  expect(granted).toEqual([1]);
  expect(vi.getTimerCount()).toBe(0);
});
