import fc from 'fast-check';
import { from, read, results } from 'millrace';
import { describe, expect, test } from 'vitest';
import { atEveryStep, runThroughCrashes } from '../support/crashes.ts';
import { heldKeys, listSink, range, storedResults, testStore } from '../support/flows.ts';
import { asMultiset, compareNullLast, joinModel, matchModel } from '../support/ordered-models.ts';
import { describeWith } from '../support/servers.ts';

const small = (max) => fc.option(fc.integer({ min: -1, max }), { freq: 12 });

/** Few keys make hot ones. Some rows are longer than a block, or than all of `memory`. */
const rows = (keys, spread = 3) =>
  fc
    .array(
      fc.record({ key: small(keys), a: small(spread), b: small(3), pad: fc.constantFrom(0, 0, 0, 0, 0, 0, 9, 400) }),
      { maxLength: 70, size: 'max' },
    )
    .map((list) => list.map(({ pad, ...row }, id) => ({ ...row, id, text: 'é\t\n'.repeat(pad) })));

const setting = fc.record({
  chunk: fc.integer({ min: 1, max: 20 }),
  memory: fc.constantFrom(1024, 4096, 40_000),
  steps: fc.array(fc.nat(50), { maxLength: 6 }),
  isInStore: fc.boolean(),
});

const keyOf = ({ key }) => key;

/** What the flow writes, once it is seen to have finished, with nothing held and an id of its own for each message. */
async function outputOf(store, flow, { steps, isInStore }) {
  const sink = listSink();
  const build = () =>
    flow()
      .transform((value, { idempotencyKey }) => ({ value, idempotencyKey }))
      .write(isInStore ? results('out') : sink);
  const { summary, crashes } = await runThroughCrashes({ build, identity: 'params' }, store, steps);
  expect(summary).toMatchObject({ status: 'completed' });
  expect(await heldKeys(store)).toEqual([]);
  const written = (isInStore ? await storedResults(store, 'out') : sink.rows) as { value; idempotencyKey }[];
  expect(new Set(written.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(written.length);
  return { values: written.map(({ value }) => value), crashes };
}

function agreesWithModels(newStore, numRuns) {
  const check = (property) => fc.assert(property, { seed: 6, numRuns });

  test('sort is stable, by several keys in either direction', () =>
    check(
      fc.asyncProperty(rows(4), setting, async (input, { chunk, memory, ...run }) => {
        const flow = () => read(from(input), { chunk }).sort(['key', { descending: 'a' }], { memory });
        expect((await outputOf(await newStore(), flow, run)).values).toEqual(
          input.toSorted((x, y) => compareNullLast(x.key, y.key) || compareNullLast(x.a, y.a, -1)),
        );
      }),
    ));

  test('merge puts equal keys in the order of its inputs', () =>
    check(
      fc.asyncProperty(rows(4), rows(4), rows(4), setting, async (x, y, z, { chunk, memory, ...run }) => {
        const flow = () => read(from(x), { chunk }).merge([read(from(y)), read(from(z), { chunk })], 'key', { memory });
        expect((await outputOf(await newStore(), flow, run)).values).toEqual(
          [...x, ...y, ...z].toSorted((a, b) => compareNullLast(a.key, b.key)),
        );
      }),
    ));

  test('join gives what SQL would, in the order of key, left and right', () => {
    const sides = fc.constantFrom(6, 40).chain((keys) => fc.tuple(rows(keys), rows(keys)));
    const types = fc.constantFrom('inner', 'left', 'right', 'full');
    return check(
      fc.asyncProperty(sides, types, setting, async ([x, y], type, { chunk, memory, ...run }) => {
        const flow = () => read(from(x), { chunk }).join(read(from(y), { chunk }), { on: 'key', type, memory });
        const { values } = await outputOf(await newStore(), flow, run);
        expect(values).toEqual(joinModel(x, y, keyOf, type));
      }),
    );
  });

  test('match follows its rule', () => {
    const sides = fc
      .constantFrom([0, 200], [0, 8], [9, 3])
      .chain(([keys, spread]) => fc.tuple(rows(keys, spread), rows(keys, spread)));
    const rules = fc.record({
      within: fc.constantFrom<Record<string, number>>({}, { a: 2 }, { a: 3, b: 1 }, { b: 1, a: 5 }, { b: 0, a: 1 }),
      duplicates: fc.constantFrom('ambiguous', 'pair'),
    });
    return check(
      fc.asyncProperty(sides, rules, setting, async ([x, y], rule, { chunk, memory, ...run }) => {
        const flow = () => read(from(x), { chunk }).match(read(from(y), { chunk }), { on: 'key', ...rule, memory });
        const { values } = await outputOf(await newStore(), flow, run);
        expect(asMultiset(values)).toEqual(asMultiset(matchModel(x, y, keyOf, rule.within, rule.duplicates)));
      }),
    );
  });
}

describe('through crashes, on SQLite', () => {
  agreesWithModels(() => testStore(), 30);

  test('a join of several passes, with a key larger than memory, survives a crash at each step', async () => {
    const lefts = [1, 2, 1].map((key, id) => ({ key, id }));
    const rights = range(12).map((id) => ({ key: id % 6 === 0 ? 3 : 1, id, text: 'x'.repeat(90) }));
    const flow = () =>
      read(from(lefts)).join(read(from(rights), { chunk: 2 }), { on: 'key', type: 'full', memory: 1024 });
    const steps = await atEveryStep(async (step) => {
      const { values, crashes } = await outputOf(await testStore(), flow, { steps: [step], isInStore: false });
      expect(values).toEqual(joinModel(lefts, rights, keyOf, 'full'));
      return crashes;
    });
    expect(steps).toBeGreaterThan(30);
  });
});

describeWith('through crashes, on MongoDB', ['mongodb'], (server) => {
  agreesWithModels(async () => testStore(await server.database()), 2);
});
