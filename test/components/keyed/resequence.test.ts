import { expect, test } from 'vitest';
import { deadLetters, range } from '../../support/flows.ts';
import { keysOf, service, through } from '../../support/timeline.ts';

const one = () => null;
const sequence = (n: number) => n;

test('messages leave as soon as those before them have', async () => {
  const flow = await service<number>((start) => start.resequence(one, { sequence }));
  await flow.sendAt(10, 2);
  await flow.sendAt(20, 1, 4);
  await flow.restart();
  await flow.sendAt(30, 3);
  expect(flow.rows).toEqual([
    [20, 1],
    [20, 2],
    [30, 3],
    [30, 4],
  ]);
});

test('a gap holds up only its own key, and the end of the input gives it up', async () => {
  const { rows, store } = await through(['a2', 'b1', 'a4', 'b0', 'a1'], (flow) =>
    flow.resequence((text) => text[0], { sequence: (text) => Number(text[1]), first: 0 }),
  );
  expect(rows).toEqual(['b0', 'b1', 'a1', 'a2', 'a4']);
  expect(await keysOf(store, 'resequence')).toEqual([]);
});

test('no message waits longer than the timeout, and one that comes after that is a dead letter', async () => {
  const flow = await service<number>((start) => start.resequence(one, { sequence, timeout: 100 }));
  await flow.sendAt(10, 3, 2);
  await flow.sendAt(50, 9);
  await flow.sendAt(80, 6);
  await flow.sendAt(120, 1);
  await flow.waitUntil(300);
  expect(flow.rows).toEqual([
    [110, 2],
    [110, 3],
    [150, 6],
    [150, 9],
  ]);
  expect(await deadLetters(flow.store)).toMatchObject([
    {
      message: 1,
      error: { message: expect.stringMatching(/^number 1 of the key null is late or a repeat: the next is 4/) },
    },
  ]);
});

test.each([
  ['pass', [1, 3, 1, 2, 3], 0],
  ['filter', [1, 2, 3], 2],
] as const)('late: %s', async (late, rows, filtered) => {
  expect(await through([1, 3, 3, 1, 2], (flow) => flow.resequence(one, { sequence, late }))).toMatchObject({
    rows,
    filtered,
  });
});

test('a quiet key is forgotten, and starts again at its first number', async () => {
  const flow = await service<number>((start) => start.resequence(one, { sequence, remember: 100 }));
  await flow.sendAt(10, 1, 2);
  await flow.waitUntil(120);
  expect(await keysOf(flow.store, 'resequence')).toEqual([]);
  await flow.sendAt(130, 1);
  expect(flow.rows.at(-1)).toEqual([130, 1]);
});

test('a drain leaves the messages that wait for a gap', async () => {
  const flow = await service<number>((start) => start.resequence(one, { sequence, timeout: '1h' }));
  await flow.sendAt(10, 2);
  expect(await flow.drain()).toMatchObject({ status: 'drained', written: 0 });
  await flow.restart();
  await flow.sendAt(20, 1);
  expect(flow.rows).toEqual([
    [20, 1],
    [20, 2],
  ]);
});

test('a long run behind one gap leaves in many chunks', async () => {
  const { rows } = await through(range(30_000).toReversed(), (flow) => flow.resequence(one, { sequence }));
  expect(rows).toEqual(range(30_000));
});

test('inside a split, the groups still complete', async () => {
  const { rows } = await through([[3, 2, 2], [1]], (flow) =>
    flow
      .split((numbers) => numbers)
      .resequence(one, { sequence, late: 'filter' })
      .aggregate()
      .transform(({ parts }) => parts),
  );
  expect(rows).toEqual([[1], [3, 2]]);
});

test.each([
  [1.5, 'the sequence number is 1.5'],
  ['1', "the sequence number is '1'"],
  [0, 'is below the first, which is 1'],
])('%s is a bad number', async (number, message) => {
  const { error } = await through([number as number], (flow) => flow.resequence(one, { sequence }));
  expect(error?.message).toContain(message);
});

test('a key may have a hundred thousand gaps', async () => {
  const { error } = await through(range(100_001), (flow) => flow.resequence(one, { sequence: (n) => 2 * n }));
  expect(error?.message).toMatch(
    /^list record 100001, at resequence-1: its key already has 100,000 gaps.*use sort\(\)/,
  );
});
