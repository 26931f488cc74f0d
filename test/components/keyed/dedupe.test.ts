import { poll } from 'millrace';
import { expect, test } from 'vitest';
import { deadLetters, listSink, listSource, range, run } from '../../support/flows.ts';
import { keysOf, service, through } from '../../support/timeline.ts';

const itself = (message) => message;

test('the first of each key passes, keys compare by value, and a finished job keeps none', async () => {
  const long = 'x'.repeat(5000);
  const keys = [1, 1n, '1', new Date(1), new Date(1), `${long}a`, `${long}b`, `${long}a`, 'ü', 'ü'];
  const { rows, filtered, store } = await through(keys, (flow) => flow.dedupe(itself), { chunk: 3 });
  expect([rows, filtered]).toEqual([[1, '1', new Date(1), `${long}a`, `${long}b`, 'ü'], 4]);
  expect(await keysOf(store, 'dedupe')).toEqual([]);
});

test('a key is remembered across restarts for its time, which repeats do not extend, and is then removed', async () => {
  const flow = await service<string>((start) => start.dedupe(itself, { within: 100 }));
  await flow.sendAt(10, 'a');
  await flow.restart();
  await flow.sendAt(100, 'a', 'b');
  await flow.sendAt(110, 'a', 'b');
  await flow.waitUntil(210);
  expect(flow.rows).toEqual([
    [10, 'a'],
    [100, 'b'],
    [110, 'a'],
  ]);
  expect(await keysOf(flow.store, 'dedupe')).toEqual([]);
});

test('messages that have no key are bad records, and not repeats of one another', async () => {
  const { rows, store } = await through([null, '', undefined, 0], (flow) => flow.dedupe(itself), {
    skip: { limit: 3 },
  });
  expect([rows, (await deadLetters(store)).length]).toEqual([[0], 3]);
});

test('inside a split, a repeat is a filtered part', async () => {
  const { rows } = await through([[1, 2, 1], [2], [3]], (flow) =>
    flow
      .split((numbers) => numbers)
      .dedupe(itself)
      .aggregate()
      .transform(({ parts }) => parts),
  );
  expect(rows).toEqual([[1, 2], [], [3]]);
});

test('a service must say how long it remembers', async () => {
  const { status, error } = await run(() =>
    poll(listSource([1]))
      .dedupe(itself)
      .write(listSink()),
  );
  expect([status, error?.message]).toEqual(['refused', expect.stringContaining("{ within: '7d' }")]);
});

test('a burst of keys expires, and nothing is left of it though another key stays', async () => {
  const flow = await service<number>((start) => start.dedupe(itself, { within: '1m' }));
  await flow.sendAt(10, ...range(5000));
  await flow.restart((start) => start.dedupe(itself, { within: '1d' }));
  await flow.sendAt(20, 0, 5000);
  await flow.waitUntil(80_000);
  expect(flow.rows.length).toBe(5001);
  expect((await keysOf(flow.store, 'dedupe')).filter((key) => /\/(key|journal)\//.test(key))).toHaveLength(1);
});
