import fc from 'fast-check';
import { expect, test } from 'vitest';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { Consumers } from '../../src/throttle/consumers.ts';
import { nextConsumerCount } from '../../src/throttle/hysteresis.ts';

const rule = { min: 1, max: 12, growAbove: 200, shrinkBelow: 20, cooldown: 1000 };

test('no depth between the thresholds changes the count', () => {
  fc.assert(
    fc.property(
      fc.integer({ min: 1, max: 12 }),
      fc.integer({ min: 20, max: 200 }),
      fc.boolean(),
      (count, depth, heldUp) => {
        expect(nextConsumerCount(count, { depth, heldUp }, rule)).toBe(count);
      },
    ),
    { seed: 3 },
  );
});

function follow() {
  const clock = new VirtualClock(new Date(0));
  const consumers = new Consumers(rule);
  const queue = { depth: 201 };
  const changes: number[][] = [];
  consumers.follow(
    () => queue.depth,
    clock,
    (count) => changes.push([clock.now(), count]),
  );
  return { clock, consumers, queue, changes };
}

test('consumers double and halve within their range, once in each cooldown', async () => {
  const { clock, queue, changes } = follow();
  await clock.advance(6000);
  queue.depth = 19;
  await clock.advance(6000);
  expect(changes.join(' ')).toBe('1000,2 2000,4 3000,8 4000,12 7000,6 8000,3 9000,1');
});

test('they do not grow while a rate limit is what they wait for', async () => {
  const { clock, consumers, changes } = follow();
  consumers.noteHeldUp(1);
  await clock.advance(5500);
  consumers.noteHeldUp(-1);
  await clock.advance(500);
  expect(changes).toEqual([[6000, 2]]);
});
