import fc from 'fast-check';
import { openStore, poll, read, sharedQueue } from 'millrace';
import { expect, test } from 'vitest';
import { runThroughCrashes } from '../support/crashes.ts';
import {
  type Expected,
  FlowModel,
  messages,
  NESTING,
  PATTERN_NAMES,
  type Step,
  streamOf,
} from '../support/flow-model.ts';
import { deadLetters, heldKeys, listSink, listSource, run, storedResults } from '../support/flows.ts';
import { asMultiset } from '../support/ordered-models.ts';
import { describeWith } from '../support/servers.ts';

/** `MILLRACE_TEST_SEED` and `MILLRACE_TEST_FLOWS` make a longer search. */
const seed = Number(process.env.MILLRACE_TEST_SEED ?? 6);
const numRuns = Number(process.env.MILLRACE_TEST_FLOWS ?? 120);

function steps(depth): fc.Arbitrary<Step[]> {
  const step = (patterns, inner) =>
    fc.record({ pattern: fc.noBias(fc.constantFrom<string>(...patterns)), k: fc.nat(99), inner });
  const flat = step(PATTERN_NAMES, fc.constant([]));
  const any =
    depth === 0
      ? flat
      : fc.oneof({ arbitrary: flat, weight: 2 }, step([...NESTING, 'aggregate', 'aggregate'], steps(depth - 1)));
  return fc.array<Step>(any, { maxLength: 2 + 2 * depth, size: 'max' });
}

const scenarios = fc.record({
  inner: steps(2),
  k: fc.nat(99),
  count: fc.nat(30),
  chunk: fc.integer({ min: 1, max: 12 }),
  isPolling: fc.constantFrom(false, false, false, true),
  multicast: fc.option(steps(0), { freq: 2 }),
  crashes: fc.array(fc.nat(60), { maxLength: 6 }),
});

async function writtenTo(store, { kind, name, rows }: Expected) {
  if (kind !== 'queue') return kind === 'list' ? rows : storedResults(store, name);
  const sink = listSink();
  await run(() => read(sharedQueue(name)).write(sink), { store, definition: { name } });
  return sink.rows;
}

/** Returns the patterns that the flow has. */
async function check(url, { inner, k, count, chunk, isPolling, multicast, crashes }) {
  const model = new FlowModel(isPolling);
  const input = messages('in', count);
  const stream = streamOf(input);
  const middle = model.through(stream, inner);
  const a = model.ending(stream, { k, inner: [] });
  const b = multicast && model.ending(stream, { k: k >> 2, inner: multicast });
  const skip = { limit: 1e6 };
  const build = () => {
    const source = listSource(input);
    const flow = middle(
      isPolling ? poll(source, { pageSize: chunk, skip, pauseAfter: 1e6 }) : read(source, { chunk, skip }),
    );
    return b ? flow.multicast({ a, b }) : a(flow);
  };

  const store = await openStore(url);
  try {
    const { summary } = await runThroughCrashes({ build, ...(!isPolling && { identity: 'params' }) }, store, crashes, {
      drain: isPolling,
    });
    expect(summary.error).toBeUndefined();
    expect(await deadLetters(store)).toHaveLength(model.deadLetters);
    expect(await heldKeys(store)).toEqual([]);
    for (const sink of model.sinks) {
      const arrange = sink.isOrdered ? (values) => values : asMultiset;
      expect(arrange(await writtenTo(store, sink))).toEqual(arrange(sink.values));
    }
  } finally {
    await store.close();
  }
  return model.used;
}

test(
  'random flows of all patterns, crashed at random, give what a plain model does',
  { timeout: numRuns * 2000 },
  async () => {
    const used = new Set();
    await fc.assert(
      fc.asyncProperty(scenarios, async (scenario) => {
        for (const pattern of await check('memory:', scenario)) used.add(pattern);
      }),
      { seed, numRuns },
    );
    expect(used).toEqual(new Set(PATTERN_NAMES));
  },
);

describeWith('with MongoDB as the store', ['mongodb'], (server) => {
  test('random flows, crashed at random, give what a plain model does', { timeout: numRuns * 2000 }, () =>
    fc.assert(
      fc.asyncProperty(scenarios, async (scenario) => {
        await expect(check(await server.database(), scenario)).resolves.toBeDefined();
      }),
      { seed, numRuns: Math.ceil(numRuns / 30) },
    ),
  );
});
