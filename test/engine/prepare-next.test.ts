import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { OutageError, read } from 'millrace';
import { expect, test } from 'vitest';
import { crashingStore } from '../../src/testing/crashing-store.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { atEveryStep } from '../support/crashes.ts';
import { deadLetters, listSink, listSource, range, run, testStore } from '../support/flows.ts';

/** A sink that starts on chunks early. Its commits last long enough, in turns of the event loop, for the next to arrive. */
function bulkSink({ beforeCommit = async () => {}, locks = undefined as string | undefined, ...hooks } = {}) {
  const sink = listSink<number>({
    ...hooks,
    async beforeCommit() {
      for (let turn = 0; turn < 10; turn++) await setImmediate();
      await beforeCommit();
    },
  });
  return { ...sink, openWriter: async (context) => ({ ...(await sink.openWriter(context)), expect() {}, locks }) };
}

/** How many chunks the store has applied, and how many it has as prepared. */
async function standing(store) {
  const entries = await store.state.scan({ from: 'work/', to: 'work0' }, 1000);
  const valueOf = (name) => entries.find(({ key }) => key.endsWith(`/sink/write/${name}`))?.value;
  return {
    applied: Number(/"sequence":(\d+)/.exec(valueOf('delivery') ?? '')?.[1] ?? 0),
    prepared: JSON.parse(valueOf('prepared') ?? '[]').filter(([key]) => key.endsWith('/delivery')).length,
  };
}

const load = (sink, { count = 12, chunk = 2, bad = [] as number[], limit = 99 } = {}) =>
  read(listSource(range(count)), { chunk, skip: { limit } })
    .filter((n) => {
      if (bad.includes(n)) throw new Error('bad');
      return true;
    })
    .write(sink);

/** Gives each crash as the number of prepared chunks, and how many of them the sink had. */
async function loadThroughCrashes({ steps, sinkDies, count = 12, chunk = 2, bad = [3, 6], refused = [] as number[] }) {
  const store = await testStore();
  let crashing;
  const sink = bulkSink({
    refuse: (n) => refused.includes(n),
    async beforeCommit() {
      if (sinkDies && crashing?.hasCrashed) throw new Error('crashed');
    },
  });
  const build = () => load(sink, { count, chunk, bad });
  const definition = { identity: 'params' };
  const crashes: string[] = [];
  for (const step of steps) {
    crashing = crashingStore(store, step);
    await run(build, { store: crashing, definition });
    const { applied, prepared } = await standing(store);
    if (crashing.hasCrashed) crashes.push(`${sink.commits.length - applied} of ${prepared}`);
  }
  crashing = undefined;
  expect((await run(build, { store, definition })).status).toBe('completed');

  const isDead = (n) => bad.includes(n) || refused.includes(n);
  expect(sink.rows).toEqual(range(count).filter((n) => !isDead(n)));
  const letters = (await deadLetters(store)).map(({ message }) => message as number);
  expect(letters.toSorted((a, b) => a - b)).toEqual(range(count).filter(isDead));
  expect(await standing(store)).toEqual({ applied: sink.commits.length, prepared: 0 });
  return crashes;
}

test.each([[[]], [[4, 7]]])('with two chunks prepared, the marker settles a crash (refused: %j)', async (refused) => {
  const seen = new Set<string>();
  for (const sinkDies of [false, true]) {
    await atEveryStep(async (step) => {
      const crashes = await loadThroughCrashes({ steps: [step], sinkDies, count: 18, refused });
      for (const crash of crashes) seen.add(crash);
      return crashes.length;
    });
  }
  expect([...seen]).toEqual(expect.arrayContaining(['0 of 2', '1 of 2', '2 of 2']));
});

test('any bad and refused rows, through any crashes, give the output of an unbroken run', async () => {
  const some = fc.array(fc.integer({ min: 1, max: 24 }), { maxLength: 5 });
  const scenario = fc.record({
    steps: fc.array(fc.nat(20), { maxLength: 4 }),
    sinkDies: fc.boolean(),
    chunk: fc.integer({ min: 1, max: 4 }),
    bad: some,
    refused: some,
  });
  let crashes = 0;
  await fc.assert(
    fc.asyncProperty(scenario, async (given) => {
      crashes += (await loadThroughCrashes({ ...given, count: 24 })).length;
    }),
    { seed: 3, numRuns: 40 },
  );
  expect(crashes).toBeGreaterThan(20);
});

test('after a commit of the store has failed, no later one is applied without it', async () => {
  for (const failAt of range(5)) {
    const store = await testStore();
    let prepares = 0;
    const commit = (fence, record) =>
      record.changes.some?.(([key, value]) => key.endsWith('/prepared') && value) && ++prepares === failAt
        ? Promise.reject(new OutageError('the store is down'))
        : store.lanes.commit(fence, record);
    const clock = new VirtualClock();
    const sink = bulkSink();
    const bad = [1, 3, 5, 7, 9, 11];
    const flaky = { ...store, lanes: { ...store.lanes, commit } };
    const summary = await clock.runUntil(run(() => load(sink, { bad }), { store: flaky, clock }));
    expect(prepares).toBeGreaterThan(failAt);
    expect(summary).toMatchObject({ status: 'completed', read: 12, written: 6, deadLetters: 6 });
    expect(sink.rows).toEqual([2, 4, 6, 8, 10, 12]);
    expect(await deadLetters(store)).toHaveLength(6);
  }
});

test('rows that the sink refuses count against the limit before those of the chunk that was prepared next', async () => {
  const store = await testStore();
  const sink = bulkSink({ refuse: (n) => n === 3 });
  const summary = await run(() => load(sink, { bad: [5], limit: 1 }), { store });
  expect(summary.error?.message).toMatch(/^list record 5, at .*more bad records than the skip limit of 1/);
  expect(sink.rows).toEqual([1, 2, 4]);
  expect(await deadLetters(store)).toMatchObject([{ message: 3 }]);
});

test("nothing is prepared during a commit that locks the store's own file", async () => {
  const mostPrepared = async (isSameFile) => {
    const store = await testStore();
    let most = 0;
    const beforeCommit = async () => void (most = Math.max(most, (await standing(store)).prepared));
    await run(() => load(bulkSink({ beforeCommit, locks: isSameFile ? store.location : 'other.db' })), { store });
    return most;
  };
  expect([await mostPrepared(true), await mostPrepared(false)]).toEqual([1, 2]);
});
