import fc from 'fast-check';
import { listExecutions, openStore, poll, read, results } from 'millrace';
import { expect, test } from 'vitest';
import { atEveryStep, runThroughCrashes } from '../support/crashes.ts';
import { deadLetters, heldKeys, listSink, listSource, range, storedResults, toArray } from '../support/flows.ts';

const isBad = (part) => part % 11 === 0;
const isKept = (part) => part % 5 !== 0;
const isRefused = (group) => group.original.length === 4;

function* iterate(parts) {
  yield* parts;
}

/** Runs a flow with every component through crashes, and compares all that it left with a plain model. */
async function check({
  input,
  steps,
  chunk = 2,
  queued = true,
  delayed = true,
  iterated = false,
  polled = false,
  inStore = false,
}) {
  const store = await openStore('memory:');
  const sink = listSink({ refuse: isRefused });
  const skip = { limit: 9999 };
  const build = () => {
    const start = polled
      ? poll(listSource<number[]>(input), { pageSize: chunk, skip, pauseAfter: 9999 })
      : read(listSource<number[]>(input), { chunk, skip });
    let parts = start.split((list) => (iterated ? iterate(list) : list));
    if (queued) parts = parts.queue('parts', { capacity: 5, consumers: 3 });
    parts = parts.transform(async (part) => (isBad(part) ? Promise.reject(new Error('bad')) : part)).filter(isKept);
    if (delayed) parts = parts.delay('1h');
    return parts.aggregate().write(inStore ? results('out') : sink);
  };
  const { crashes, summary } = await runThroughCrashes({ build, identity: 'params' }, store, steps, { drain: true });

  const groups = input.map((original, index) => ({
    original,
    parts: original.filter(isKept),
    place: `list record ${index + 1}`,
  }));
  const isDead = (group) => group.original.some(isBad) || (!inStore && isRefused(group));
  expect(summary.status).toBe(polled ? 'drained' : 'completed');
  expect(inStore ? await storedResults(store, 'out') : sink.rows).toEqual(
    groups.filter((group) => !isDead(group)).map(({ original, parts }) => ({ original, parts })),
  );
  expect((await deadLetters(store)).map(({ place }) => place).toSorted()).toEqual(
    groups
      .filter(isDead)
      .map(({ place }) => place)
      .toSorted(),
  );
  expect(await heldKeys(store)).toEqual([]);

  const executions = await toArray(listExecutions(store));
  const { totals } = executions.find(({ status }) => status === summary.status)!;
  expect(totals).toMatchObject({ read: input.length, written: groups.filter((group) => !isDead(group)).length });
  expect(Object.values(totals.stages).filter(({ held }) => held !== 0)).toEqual([]);
  await store.close();
  return crashes;
}

const input = [[1, 2], [], [3, 5, 11], [4, 6, 7, 8], [10], [9, 12, 13]];

test.each([{ inStore: false }, { inStore: true }, { queued: false, delayed: false }, { polled: true }])(
  'a crash at each step changes nothing: %j',
  async (variant) => {
    expect(await atEveryStep((step) => check({ input, steps: [step], ...variant }))).toBeGreaterThan(12);
  },
);

test('an iterator that was cut by a crash goes on where it stood', async () => {
  const long = range(150).filter((part) => !isBad(part));
  expect(
    await atEveryStep((step) => check({ input: [[1], long, [2]], steps: [step], iterated: true, queued: false })),
  ).toBeGreaterThan(12);
});

test('any input, through any crashes, one after another, gives the output of an unbroken run', async () => {
  const scenario = fc.record({
    input: fc.array(fc.array(fc.integer({ min: 1, max: 40 }), { maxLength: 20 }), { maxLength: 15 }),
    steps: fc.array(fc.nat(24), { minLength: 1, maxLength: 8 }),
    chunk: fc.integer({ min: 1, max: 5 }),
    ...Object.fromEntries(['queued', 'delayed', 'iterated', 'polled', 'inStore'].map((flag) => [flag, fc.boolean()])),
  });
  let crashes = 0;
  await fc.assert(
    fc.asyncProperty(scenario, async (given) => void (crashes += await check(given))),
    { seed: 4, numRuns: 200 },
  );
  expect(crashes).toBeGreaterThan(300);
});

test('a record that is applied with the next one is not lost or doubled by a crash', async () => {
  const steps = await atEveryStep(async (step) => {
    const store = await openStore('memory:');
    const sink = listSink({ refuse: (n) => n === 7 });
    const build = () => read(listSource(range(12)), { chunk: 2, skip: { limit: 1 } }).write(sink);
    const { crashes } = await runThroughCrashes({ build, identity: 'params' }, store, [step]);
    expect(sink.rows).toEqual(range(12).filter((n) => n !== 7));
    expect(await deadLetters(store)).toHaveLength(1);
    await store.close();
    return crashes;
  });
  // Six chunks, each prepared and applied on its own, would take 32.
  expect(steps).toBeLessThan(32);
});

test('an interrupted execution keeps the counts that it had', async () => {
  const store = await openStore('memory:');
  const build = () => read(listSource(range(9)), { chunk: 3 }).write(results('out'));
  await runThroughCrashes({ build }, store, [7]);
  const executions = await toArray(listExecutions(store));
  expect(executions.map(({ status, totals }) => `${status} ${totals.written}`).toSorted()).toEqual([
    'completed 9',
    'interrupted 3',
  ]);
});
