import fc from 'fast-check';
import { expect, test } from 'vitest';
import { pageResults } from '../../src/jobs/read-results.ts';

/** Results that have had `total` values, and keep the last `kept`. */
function capped(total, kept) {
  const reads = { count: 0 };
  async function read(_name, after, limit) {
    reads.count++;
    const first = Math.max(after, total - kept) + 1;
    const length = Math.max(0, Math.min(limit, total - first + 1));
    return Array.from({ length }, (_, index) => ({ sequence: first + index, value: null }));
  }
  return { reads, store: { results: { read } } as never };
}

test('a page with no `after` has the newest results, found in few reads however many there are', async () => {
  const size = fc.oneof(fc.nat(20), fc.nat(10 ** 9));
  await fc.assert(
    fc.asyncProperty(size, size, fc.integer({ min: 1, max: 30 }), async (total, cap, limit) => {
      const kept = Math.min(total, cap + 1);
      const { store, reads } = capped(total, kept);
      const { items, next } = await pageResults(store, 'out', { limit });
      const length = Math.min(kept, limit);
      expect(items.map(({ sequence }) => sequence)).toEqual(Array.from({ length }, (_, at) => total - length + at + 1));
      expect([next, items.some(({ missed }) => missed !== 0)]).toEqual([total, false]);
      expect(reads.count).toBeLessThan(50);
    }),
    { seed: 8, numRuns: 300 },
  );
});

test('a page after a number says how many the cap has taken since', async () => {
  expect(await pageResults(capped(10, 3).store, 'out', { after: 2, limit: 2 })).toMatchObject({
    items: [
      { sequence: 8, missed: 5 },
      { sequence: 9, missed: 0 },
    ],
    next: 9,
  });
});
