import { expect, test } from 'vitest';
import { BloomFilter } from '../../../src/components/keyed/bloom-filter.ts';
import { range } from '../../support/flows.ts';

test('it has all that was added, and few others', () => {
  const filter = new BloomFilter();
  const added = range(500_000).map((n) => `order-${2 * n}`);
  for (const text of added) filter.add(text);
  expect(added.filter((text) => !filter.mayHave(text))).toEqual([]);
  expect(range(100_000).filter((n) => filter.mayHave(`order-${2 * n + 1}`)).length).toBeLessThan(1000);
});
