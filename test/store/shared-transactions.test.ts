import { expect, test } from 'vitest';
import { sharedTransactions } from '../../src/store/sql/shared-transactions.ts';

function recording() {
  const committed: string[][] = [];
  const write = sharedTransactions((works: string[]) => {
    if (works.includes('fenced')) throw new Error('taken over');
    committed.push(works);
    return works.map((work) => work.toUpperCase());
  });
  return { committed, writeAll: (...works: string[]) => Promise.allSettled(works.map(async (work) => write(work))) };
}

test('the first write of a turn is made at once, and the others share a transaction', async () => {
  const { committed, writeAll } = recording();
  const written = writeAll('a', 'b', 'c');
  expect(committed).toEqual([['a']]);
  expect(await written).toMatchObject([{ value: 'A' }, { value: 'B' }, { value: 'C' }]);
  expect(committed).toEqual([['a'], ['b', 'c']]);
});

test('a write that fails takes no other with it', async () => {
  const { committed, writeAll } = recording();
  expect(await writeAll('a', 'b', 'fenced', 'c')).toMatchObject([
    { value: 'A' },
    { value: 'B' },
    { reason: { message: 'taken over' } },
    { value: 'C' },
  ]);
  expect(committed).toEqual([['a'], ['b'], ['c']]);
});
