import { read } from 'millrace';
import { expect, test } from 'vitest';
import { deadLetters, listSink, listSource, range, run, testStore } from '../../support/flows.ts';
import { keysOf, service, through } from '../../support/timeline.ts';

test('batches close at their size, and the last at the end of the input', async () => {
  const { rows, store } = await through(range(7), (flow) => flow.batch({ size: 3 }), { chunk: 2 });
  expect(rows).toEqual([[1, 2, 3], [4, 5, 6], [7]]);
  expect(await keysOf(store, 'batch')).toEqual([]);
});

test('a batch fills its bytes as JSON, and a message that is too large alone is a bad record', async () => {
  const { rows, store } = await through(
    ['ab', 'éé', 'c', 'x'.repeat(10), 'x'.repeat(9)],
    (flow) => flow.batch({ bytes: 13 }),
    {
      skip: { limit: 1 },
    },
  );
  expect(rows).toEqual([['ab', 'éé'], ['c'], ['x'.repeat(9)]]);
  expect(await deadLetters(store)).toMatchObject([
    { error: { message: 'a batch of this message alone takes 14 bytes, but the most is 13' } },
  ]);
});

test('with a key, each has batches of its own', async () => {
  const { rows } = await through(range(6), (flow) => flow.batch({ size: 2, key: (n) => n % 2 }));
  expect(rows).toEqual([[1, 3], [2, 4], [6], [5]]);
});

test('the wait counts from the first message, and is a second in a service that sets none', async () => {
  const flow = await service<number>((start) => start.batch({ size: 3, wait: 100 }));
  await flow.sendAt(10, 1);
  await flow.sendAt(90, 2);
  await flow.waitUntil(200);
  await flow.restart((start) => start.batch({ size: 3 }));
  await flow.sendAt(210, 3);
  await flow.waitUntil(1300);
  expect(flow.rows).toEqual([
    [110, [1, 2]],
    [1210, [3]],
  ]);
});

test('a drain sends the open batch', async () => {
  const flow = await service<number>((start) => start.batch({ size: 3, wait: '1d' }));
  await flow.sendAt(10, 1, 2);
  expect(await flow.drain()).toMatchObject({ status: 'drained', written: 1 });
  expect(flow.rows).toEqual([[10, [1, 2]]]);
});

test('a batch that was sent keeps its members and its key, though the input has grown since', async () => {
  const store = await testStore();
  const input = [1, 2];
  const calls: [string, number[]][] = [];
  const flow = () =>
    read(listSource(input))
      .batch({ size: 3 })
      .transform((batch, { idempotencyKey }) => {
        if (calls.push([idempotencyKey, batch]) === 1) throw new Error('the reply was lost');
      })
      .write(listSink());
  expect(await run(flow, { store })).toMatchObject({ status: 'failed' });
  input.push(3);
  expect(await run(flow, { store })).toMatchObject({ status: 'completed' });
  expect(calls.map(([, batch]) => batch)).toEqual([[1, 2], [1, 2], [3]]);
  expect(calls.map(([key]) => key === calls[0]![0])).toEqual([true, true, false]);
});

test('a batch with no limit is refused', async () => {
  const { error } = await through([1], (flow) => flow.batch({}));
  expect(error?.message).toBe('batch() needs a size, bytes or a wait');
});
