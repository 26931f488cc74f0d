import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Pace } from '../../src/throttle/pace.ts';
import { range } from '../support/flows.ts';

/** When permits are given to callers who always want more, if rounds come after these gaps, over and over. */
function permits(count, gaps, length) {
  const pace = new Pace({ count, window: 1000 });
  const times: number[] = [];
  for (let now = 0, round = 0; now < length; now += gaps[round++ % gaps.length]) {
    for (; pace.due <= now; times.push(now)) pace.take(now);
  }
  return times;
}

test('no window ever has more than the limit, however late the timers are', () => {
  const gaps = fc.array(fc.integer({ min: 1, max: 700 }), { minLength: 1 });
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 300 }), gaps, (count, late) => {
      const times = permits(count, [...late, ...range(200).map(() => 2)], 8000);
      expect(times.slice(count).filter((time, index) => time - times[index]! <= 1000)).toEqual([]);
    }),
    { seed: 2 },
  );
});

test.each([5, 50, 1000, 2000])('at %i/s it uses at least 97.5%% of the quota', (count) => {
  expect(permits(count, [4, 5, 6, 4], 60_000).length / (60 * count)).toBeGreaterThan(0.975);
});

test('a pause is not followed by a burst', () => {
  expect(permits(1000, [5000], 15_000)).toEqual([0, 5000, 10_000]);
});
