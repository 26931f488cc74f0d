import { expect, test } from 'vitest';
import { SharedTransactions } from '../../src/store/sql/shared-transactions.ts';

function recording(elsewhere?) {
  const committed: string[][] = [];
  const transactions = new SharedTransactions((works: string[]) => {
    if (works.includes('fenced')) throw new Error('taken over');
    committed.push(works);
    return works.map((work) => work.toUpperCase());
  }, elsewhere);
  const writeAll = (...works: string[]) => Promise.allSettled(works.map(async (work) => transactions.write(work)));
  return { committed, writeAll, drained: () => transactions.drained() };
}

/** Transactions whose turns have been crowded for so long that they go to `transact`. */
async function crowded(transact) {
  const elsewhere = { isReady: false, suits: (work) => work !== 'large', transact };
  const made = recording(elsewhere);
  for (let turn = 0; turn < 100; turn++) await made.writeAll('a', 'b', 'c', 'd', 'e').then(made.drained);
  elsewhere.isReady = true;
  made.committed.length = 0;
  return made;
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

test('crowded writes are made elsewhere, in their order, and lone ones here again', async () => {
  const away: string[][] = [];
  let during;
  const { committed, writeAll, drained } = await crowded(async (works) => {
    during ??= writeAll('c');
    away.push(works);
    return works;
  });
  expect(await writeAll('a', 'b')).toMatchObject([{ value: 'a' }, { value: 'b' }]);
  await during;
  expect([away, committed]).toEqual([[['a', 'b'], ['c']], []]);
  for (let turn = 0; turn < 50; turn++) await writeAll('lone').then(drained);
  expect(committed.at(-1)).toEqual(['lone']);
});

test('what has failed elsewhere is tried here, unless it may have been done', async () => {
  const failed = await crowded(async () => undefined);
  expect(await failed.writeAll('a', 'fenced')).toMatchObject([{ value: 'A' }, { reason: { message: 'taken over' } }]);
  const inDoubt = await crowded(() => Promise.reject(new Error('it has died')));
  expect(await inDoubt.writeAll('a')).toMatchObject([{ reason: { message: 'it has died' } }]);
  expect(inDoubt.committed).toEqual([]);
});

test('a write that does not suit the other place is made here, with those beside it', async () => {
  const { committed, writeAll } = await crowded(() => Promise.reject(new Error('it went elsewhere')));
  await writeAll('a', 'large', 'b');
  expect(committed).toEqual([['a', 'large', 'b']]);
});
