import { expect, test } from 'vitest';
import { deadLetters, range } from '../support/flows.ts';
import { keysOf, through } from '../support/timeline.ts';

const sum = { reduce: (total: number, n: number) => total + n, initial: 0 };

test('parts are reduced to one value, which is the first one where none came', async () => {
  const { rows, stages, store } = await through([3, 0, 50_000], (flow) =>
    flow
      .split((count) => range(count).values())
      .filter((n) => n !== 2)
      .aggregate(sum),
  );
  expect(rows).toEqual([
    { original: 3, value: 4 },
    { original: 0, value: 0 },
    { original: 50_000, value: 1_250_024_998 },
  ]);
  expect(stages['aggregate-1']).toMatchObject({ in: 50_001, merged: 50_001, out: 3, held: 0 });
  expect(await keysOf(store, 'aggregate')).toEqual([]);
});

test('each group starts from a copy of the first value', async () => {
  const { rows } = await through([[1, 2], [3]], (flow) =>
    flow
      .split((numbers) => numbers)
      .aggregate({ reduce: (seen, n) => seen.add(n), initial: new Set<number>() })
      .transform(({ value }) => value),
  );
  expect(rows).toEqual([new Set([1, 2]), new Set([3])]);
});

test('a part that reduce throws for fails its group', async () => {
  const reduce = (total, text) => total + BigInt(text);
  const { rows, store } = await through(
    [['1', 'two'], ['3']],
    (flow) => flow.split((texts) => texts).aggregate({ reduce, initial: 0n }),
    { skip: { limit: 1 } },
  );
  expect(rows).toEqual([{ original: ['3'], value: 3n }]);
  expect(await deadLetters(store)).toMatchObject([
    {
      message: { original: ['1', 'two'] },
      causes: [{ stage: 'aggregate-1', message: 'two', place: 'list record 1, part 2' }],
    },
  ]);
});

test('a reduce that changes what is nested in a part leaves the original as it came', async () => {
  const { rows } = await through([{ lines: [{ prices: [1, 2] }, { prices: [3] }] }], (flow) =>
    flow.split((order) => order.lines).aggregate({ reduce: (total, line) => total + line.prices.pop(), initial: 0 }),
  );
  expect(rows).toEqual([{ original: { lines: [{ prices: [1, 2] }, { prices: [3] }] }, value: 5 }]);
});
