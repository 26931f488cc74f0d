import fc from 'fast-check';
import { listExecutions, openStore, poll, read, results, sharedQueue } from 'millrace';
import { jsonl, sql } from 'millrace/channels';
import { expect, test } from 'vitest';
import { atEveryStep, runThroughCrashes } from '../support/crashes.ts';
import { deadLetters, heldKeys, listSource, range, storedResults, toArray } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { namedSink } from '../support/named-sink.ts';
import { describeWith } from '../support/servers.ts';

const isBad = (n) => n % 7 === 0;
const check = (n) => {
  if (isBad(n)) throw new Error('bad');
  return n;
};
const sorted = (items) => items.map((item) => JSON.stringify(item)).toSorted();

async function contentOf(source, store) {
  const sink = namedSink('content');
  const build = () => read(source).write(sink);
  await runThroughCrashes({ name: 'content', identity: 'run', build }, store, []);
  return sink.rows;
}

/** A file, a table, results and a shared queue, all from one read. */
async function everyKindOfSink(store, steps, polled) {
  const { path } = folder();
  const rows = range(4).map((id) => ({ id }));
  const table = () => sql(`sqlite:${path('out.db')}`).table('t', { create: true, key: ['id'] });
  const build = () =>
    (polled ? poll(listSource(rows), { pageSize: 2 }) : read(listSource(rows), { chunk: 2 }))
      .tap(jsonl(path('out.jsonl')))
      .multicast({ table: table(), recent: results('recent'), queue: sharedQueue('q') });
  const { crashes, summary } = await runThroughCrashes({ build, identity: 'params' }, store, steps, { drain: true });
  expect(summary.error).toBeUndefined();
  for (const source of [jsonl(path('out.jsonl')), table(), sharedQueue('q')])
    expect(await contentOf(source, store)).toEqual(rows);
  expect(await storedResults(store, 'recent')).toEqual(rows);
  await store.close();
  return crashes;
}

test.each([false, true])(
  'a crash at each step leaves each message once in each kind of sink (polled: %s)',
  async (polled) => {
    expect(
      await atEveryStep(async (step) => everyKindOfSink(await openStore('memory:'), [step], polled)),
    ).toBeGreaterThan(20);
  },
);

describeWith('on the MongoDB store', ['mongodb'], (server) => {
  test.each([[[5, 8, 11]], [[14, 9, 12]]])('crashes at %j leave each message once in each sink', async (steps) => {
    expect(await everyKindOfSink(await openStore(await server.database()), steps, false)).toBeGreaterThan(0);
  });
});

/** Splits, an error route, a tap, a route that rejoins and a priority queue, against a plain model. */
async function tree({ input, steps, chunk = 2, capacity = 3, polled = false }) {
  const store = await openStore('memory:');
  const [failures, fives, tapped] = ['failures', 'fives', 'tapped'].map((name) => namedSink(name));
  const groups = namedSink('groups', { refuse: (parts) => parts.length === 3 });
  const skip = { limit: 9999 };
  const partsOf = (flow) => flow.aggregate().transform(({ parts }) => parts);
  const build = () => {
    const source = listSource<number[]>(input);
    const routed = (polled ? poll(source, { pageSize: chunk, skip, pauseAfter: 9999 }) : read(source, { chunk, skip }))
      .split((list) => list)
      .transform(check)
      .onError((failed) => failed.transform(({ message }) => message).write(failures!), { capacity })
      .tap((flow) => partsOf(flow).write(tapped!), { capacity })
      .route(
        (n) => (n % 5 === 0 ? 'five' : n % 2),
        { five: fives!, 0: (even) => even.delay('1h'), 1: (odd) => odd.transform(async (n) => -n) },
        { capacity },
      );
    return partsOf(routed.queue('urgent', { capacity, priority: (n) => n < 0 })).write(groups);
  };
  const { crashes, summary } = await runThroughCrashes({ build, identity: 'params' }, store, steps, { drain: true });

  const good = input.map((list) => list.filter((n) => !isBad(n)));
  const gathered = good.map((list) => list.filter((n) => n % 5 !== 0).map((n) => (n % 2 ? -n : n)));
  expect(summary.status).toBe(polled ? 'drained' : 'completed');
  expect(failures!.rows).toEqual(input.flat().filter(isBad));
  expect(tapped!.rows).toEqual(good);
  expect(fives!.rows).toEqual(good.flat().filter((n) => n % 5 === 0));
  expect(sorted(groups.rows)).toEqual(sorted(gathered.filter((parts) => parts.length !== 3)));
  expect(await deadLetters(store)).toHaveLength(gathered.filter((parts) => parts.length === 3).length);
  expect(await heldKeys(store)).toEqual([]);
  const { totals } = (await toArray(listExecutions(store))).find(({ status }) => status === summary.status)!;
  const written = [failures!, fives!, tapped!, groups].reduce((sum, { rows }) => sum + rows.length, 0);
  expect(totals).toMatchObject({ read: input.length, written });
  expect(Object.values(totals.stages).filter(({ held }) => held !== 0)).toEqual([]);
  await store.close();
  return crashes;
}

test('a crash at each step of a tree of lanes changes nothing', async () => {
  const input = [[1, 2, 7], [], [3, 4, 5, 6], [10, 14]];
  expect(await atEveryStep((step) => tree({ input, steps: [step] }))).toBeGreaterThan(40);
});

test('any input, through any crashes, gives each sink of a tree what an unbroken run would', async () => {
  const scenario = fc.record({
    input: fc.array(fc.array(fc.integer({ min: 1, max: 40 }), { maxLength: 8 }), { maxLength: 10 }),
    steps: fc.array(fc.nat(50), { minLength: 1, maxLength: 5 }),
    chunk: fc.integer({ min: 1, max: 4 }),
    capacity: fc.integer({ min: 1, max: 20 }),
    polled: fc.boolean(),
  });
  let crashes = 0;
  await fc.assert(
    fc.asyncProperty(scenario, async (given) => void (crashes += await tree(given))),
    { seed: 6, numRuns: 40 },
  );
  expect(crashes).toBeGreaterThan(40);
});
