import fc from 'fast-check';
import { listExecutions, openStore, poll, read, results } from 'millrace';
import { expect, test } from 'vitest';
import { describeStores } from '../support/stores.ts';
import { atEveryStep, runThroughCrashes } from '../support/crashes.ts';
import { deadLetters, heldKeys, listSink, listSource, storedResults, toArray } from '../support/flows.ts';

type Order = { id: number; account: number; lines: number[] };

const isBad = (line) => line % 11 === 0;
const isKept = (line) => line % 5 !== 0;
const check = async (line) => (isBad(line) ? Promise.reject(new Error('bad')) : line);
const sorted = (rows) => rows.map((row) => JSON.stringify(row)).toSorted();
const queued = (count, by?) => ({ capacity: 5, consumers: 2, shards: { count, by } });

const hasBad = ({ lines }) => lines.some(isBad);
const gathered = (orders) => ({
  rows: orders
    .filter((order) => !hasBad(order))
    .map((original) => ({ original, parts: original.lines.filter(isKept) })),
  dead: orders.filter(hasBad).length,
});
const byAccount = (orders: Order[]) =>
  [...new Set(orders.map(({ account }) => account))].map((key) => orders.filter(({ account }) => account === key));
const inPairs = (orders) => ({
  rows: byAccount(orders).flatMap((all) =>
    all.flatMap(({ id }, at) => (at % 2 === 0 ? [[id, ...(all[at + 1] ? [all[at + 1]!.id] : [])]] : [])),
  ),
  dead: 0,
});
const ids = ({ parts }) => parts.map(({ id }) => id);
const lines = (order) => order.lines;

/** Each flow, with what a plain loop makes of the same orders. */
const flows = {
  'parts that stay with their group': {
    build: (flow, count) => flow.split(lines).queue('q', queued(count)).transform(check).filter(isKept).aggregate(),
    model: gathered,
  },
  'parts that go by a key': {
    build: (flow, count) =>
      flow
        .split(lines)
        .queue('q', { ...queued(count, (line) => line), priority: (line) => line % 2 })
        .transform(check)
        .filter(isKept)
        .aggregate(),
    model: gathered,
  },
  'parts of several shards in one aggregate': {
    build: (flow, count) =>
      flow.queue('q', queued(count, 'account')).split(lines).transform(check).queue('r').filter(isKept).aggregate(),
    model: gathered,
  },
  'groups by the key of the shards': {
    build: (flow, count) =>
      flow.queue('q', queued(count, 'account')).aggregateBy('account', { size: 2 }).transform(ids),
    model: inPairs,
    needsEnd: true,
  },
  'groups of messages that have changed': {
    build: (flow, count) =>
      flow
        .queue('q', queued(count, 'account'))
        .transform(({ id, account }) => ({ id, owner: `of ${account}` }))
        .aggregateBy('owner', { size: 2 })
        .transform(ids),
    model: inPairs,
    needsEnd: true,
  },
  'a dedupe by another key': {
    build: (flow, count) =>
      flow
        .queue('q', queued(count, 'id'))
        .delay('1h')
        .dedupe('account')
        .transform(({ account }) => account),
    model: (orders) => ({ rows: byAccount(orders).map(([first]) => first!.account), dead: 0 }),
    needsEnd: true,
  },
};

async function compare(url, { kind, orders, steps, count = 3, polled = false, into = 'parallel' }) {
  const { build: shape, model, needsEnd } = flows[kind];
  const store = await openStore(url);
  const sink = { ...listSink(), inParallel: into === 'parallel' };
  const input = orders.map((order, id) => ({ id, ...order }));
  const skip = { limit: 9999 };
  const build = () => {
    const source = listSource(input);
    const start =
      polled && !needsEnd ? poll(source, { pageSize: 3, skip, pauseAfter: 9999 }) : read(source, { chunk: 3, skip });
    return shape(start, count).write(into === 'results' ? results('out') : sink);
  };
  const { crashes, summary } = await runThroughCrashes({ build, identity: 'params' }, store, steps, { drain: true });

  const { rows, dead } = model(input);
  expect(summary.error).toBeUndefined();
  expect(sorted(into === 'results' ? await storedResults(store, 'out') : sink.rows)).toEqual(sorted(rows));
  expect(await deadLetters(store)).toHaveLength(dead);
  expect(await heldKeys(store)).toEqual([]);
  const { totals } = (await toArray(listExecutions(store))).find(({ status }) => status === summary.status)!;
  expect(totals).toMatchObject({ read: input.length, written: rows.length });
  expect(Object.values(totals.stages).filter(({ held }) => held !== 0)).toEqual([]);
  await store.close();
  return crashes;
}

const scenario = fc.record({
  kind: fc.constantFrom(...Object.keys(flows)),
  orders: fc.array(
    fc.record({ account: fc.nat(5), lines: fc.array(fc.integer({ min: 1, max: 40 }), { maxLength: 6 }) }),
    {
      maxLength: 20,
      size: 'max',
    },
  ),
  steps: fc.array(fc.nat(40), { minLength: 1, maxLength: 5 }),
  count: fc.integer({ min: 2, max: 4 }),
  polled: fc.boolean(),
  into: fc.constantFrom('parallel', 'alone', 'results'),
});

test.each(['parts that go by a key', 'groups by the key of the shards'])(
  'a crash at each step changes nothing: %s',
  async (kind) => {
    const orders = [[1, 2], [], [3, 5, 11], [4, 6, 7], [10]].map((each, at) => ({ account: at % 3, lines: each }));
    const steps = await atEveryStep((step) => compare('memory:', { kind, orders, steps: [step], count: 2 }));
    expect(steps).toBeGreaterThan(12);
  },
);

test('any input, through any crashes, gives what a plain loop does', async () => {
  let crashes = 0;
  const property = fc.asyncProperty(scenario, async (given) => void (crashes += await compare('memory:', given)));
  await fc.assert(property, { seed: 9, numRuns: 120, endOnFailure: true });
  expect(crashes).toBeGreaterThan(150);
});

describeStores((newStore) => {
  test('so it does in a store that lasts', async () => {
    let crashes = 0;
    for (const given of fc.sample(scenario, { seed: 3, numRuns: 6 })) crashes += await compare(await newStore(), given);
    expect(crashes).toBeGreaterThan(5);
  });
});
