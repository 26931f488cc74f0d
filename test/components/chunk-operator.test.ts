import { chunkOperator, type Component, OutageError, read } from 'millrace';
import { map } from 'rxjs';
import { expect, test } from 'vitest';
import { atEveryStep, runThroughCrashes } from '../support/crashes.ts';
import { deadLetters, listSink, listSource, range, testStore } from '../support/flows.ts';
import { through } from '../support/timeline.ts';

const runningTotal = (before = () => {}) =>
  chunkOperator('totals', async (numbers: number[], { state }) => {
    const totals: bigint[] = [];
    for (const n of numbers) {
      const key = ['ü', n % 2];
      totals.push(((await state.get<bigint>(key)) ?? 0n) + BigInt(n));
      state.set(key, totals.at(-1));
    }
    before();
    return totals;
  });

test('state commits with its chunk, after a crash at any step', async () => {
  const steps = await atEveryStep(async (step) => {
    const sink = listSink();
    const build = () =>
      read(listSource(range(6)), { chunk: 2 })
        .pipe(runningTotal())
        .write(sink);
    const { crashes } = await runThroughCrashes({ build, identity: 'params' }, await testStore(), [step]);
    expect(sink.rows).toEqual([1n, 2n, 4n, 6n, 9n, 12n]);
    return crashes;
  });
  expect(steps).toBeGreaterThan(10);
});

test("an outage undoes the chunk's changes, and it is handled again", async () => {
  let calls = 0;
  const failOnce = () => {
    if (++calls === 2) throw new OutageError('down');
  };
  const { rows } = await through(range(4), (flow) => flow.pipe(runningTotal(failOnce)), { chunk: 2 });
  expect(rows).toEqual([1n, 2n, 4n, 6n]);
});

test('messages may be filtered or failed, also inside a split', async () => {
  const judge = chunkOperator('judge', (numbers: number[]) =>
    numbers.map((n) => (n === 2 ? undefined : n === 4 ? new Error('four') : -n)),
  );
  const { rows, store, stages } = await through(
    [[1, 2], [3, 4], [5]],
    (flow) =>
      flow
        .split((numbers) => numbers)
        .pipe(judge)
        .aggregate()
        .transform(({ parts }) => parts),
    { skip: { limit: 1 } },
  );
  expect(rows).toEqual([[-1], [-5]]);
  expect(stages.judge).toMatchObject({ in: 5, out: 3, filtered: 1, dead: 1 });
  expect(await deadLetters(store)).toMatchObject([{ causes: [{ stage: 'judge', message: 4 }] }]);
});

test.each([
  [() => [], 'own must return an outcome for each of its 1 messages, but returned 0'],
  [(all) => all.map(async (n) => n), 'own returned a promise for list record 1'],
  [() => Promise.reject(new Error('a typo')), 'own failed on the chunk that starts at list record 1: a typo'],
  [(_, { state }) => state.set('a', () => {}), "can't be stored: it is a function"],
])('a mistake fails the job and loses nothing: %#', async (handle, message) => {
  const {
    status,
    error,
    read: committed,
  } = await through([1], (flow) => flow.pipe(chunkOperator('own', handle)), {
    skip: { limit: 1 },
  });
  expect([status, committed, error?.message]).toEqual(['failed', 0, expect.stringContaining(message)]);
});

test('state cannot be changed once the chunk has gone on', async () => {
  let change!: () => void;
  const leaky = chunkOperator('own', (all, { state }) => ((change = () => state.delete('a')), all));
  await through([1], (flow) => flow.pipe(leaky));
  expect(change).toThrow('own changed its state after it had returned');
});

test("a component may be an operator of the user's own RxJS, and the engine checks its accounts", async () => {
  const component = (change): Component<number, number> => ({
    kind: 'own',
    operator: () => map((chunk) => ({ ...change(chunk), ledger: chunk.ledger })),
  });
  const doubling = component(({ values, origins }) => ({ values: values.map((n) => 2 * n), origins }));
  expect((await through([1, 2], (flow) => flow.pipe(doubling))).rows).toEqual([2, 4]);
  const losing = component(() => ({ values: [], origins: [] }));
  expect((await through([1], (flow) => flow.pipe(losing))).error?.message).toMatch(/own-1 has not accounted for all/);
  expect((await through([1], (flow) => flow.pipe(map(String) as never))).error?.message).toMatch(/must be a component/);
});
