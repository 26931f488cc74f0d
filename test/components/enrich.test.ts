import { lookup, OutageError, read, RecordError } from 'millrace';
import { sql } from 'millrace/channels';
import { VirtualClock } from 'millrace/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { atEveryStep, runThroughCrashes } from '../support/crashes.ts';
import { deadLetters, gate, listSink, listSource, range, run, testStore } from '../support/flows.ts';
import { exec, folder } from '../support/folder.ts';

async function enriched(input, from, options = {}) {
  const clock = new VirtualClock();
  const store = await testStore();
  const sink = listSink<Record<string, unknown>>();
  const build = () =>
    read(listSource<Record<string, unknown>>(input), { chunk: 5000, skip: { limit: 9 } })
      .enrich('found', from, options)
      .write(sink);
  const summary = await clock.runUntil(run(build, { store, clock }));
  return { summary, rows: sink.rows, errors: (await deadLetters(store)).map(({ error }) => error.message) };
}

const withIds = (ids) => ids.map((id) => ({ id }));

test('a call adds a field to the message as it came', async () => {
  const { rows, errors } = await enriched([{ id: 1, found: 0 }, 7], async (message) => message.id && message.id++ * 10);
  expect(rows).toEqual([{ id: 1, found: 10 }]);
  expect(errors).toEqual(["enrich() adds 'found' to a plain object, but the message is 7"]);
});

test('a look-up gets each key once, in as few calls as it can take', async () => {
  const batches: number[][] = [];
  const find = async (keys: number[]) => (batches.push(keys), keys.map((key) => key * 10));
  const ids = range(1500).map((n) => n % 250);
  const { rows } = await enriched(withIds(ids), lookup(find, { maxKeys: 100 }), { by: 'id' });
  expect(rows).toEqual(ids.map((id) => ({ id, found: id * 10 })));
  expect(batches.map(({ length }) => length)).toEqual([100, 100, 50]);
});

test('batches stay full through a long input', async () => {
  let calls = 0;
  const { rows } = await enriched(
    withIds(range(20_000)),
    lookup(async (keys) => (calls++, keys)),
    { by: 'id' },
  );
  expect(rows.at(-1)).toEqual({ id: 20_000, found: 20_000 });
  expect(calls).toBeLessThanOrEqual(24);
});

test('a miss is null, or a bad record where the value is required, or what the fallback gives', async () => {
  const from = lookup((keys) => (expect(keys).toEqual([1, 2]), new Map([['1', 'one']])));
  const input = withIds([1, 2, null]);
  const found = async (options) => (await enriched(input, from, { by: 'id', ...options })).rows.map((row) => row.found);
  expect(await found({})).toEqual(['one', null, null]);
  expect(await found({ required: true, fallback: ({ message }) => message.id })).toEqual(['one', 2, null]);
  expect((await enriched(input, from, { by: 'id', required: true })).errors).toEqual([
    "'found' is required, but nothing was found for the key 2",
    "'found' is required, but nothing was found for the key null",
  ]);
});

test('keys of different types are asked for apart, so no answer depends on the rest of a batch', async () => {
  const stored = new Map<unknown, string>([[7, 'seven']]);
  const strict = lookup((keys) => keys.map((key) => stored.get(key)));
  const { rows } = await enriched(withIds(['7', 7, '7']), strict, { by: 'id' });
  expect(rows.map(({ found }) => found)).toEqual([null, 'seven', null]);

  const typed = lookup((keys) => new Map(keys.map((key) => [key, typeof key])));
  const both = await enriched(withIds(['7', 7, 7n]), typed, { by: 'id' });
  expect(both.rows.map(({ found }) => found)).toEqual(['string', 'number', 'bigint']);
});

test('messages that share a key share no object', async () => {
  const { rows } = await enriched(
    withIds([1, 1]),
    lookup(() => [{ tags: [] }]),
    { by: 'id' },
  );
  expect(rows[0]!.found).toEqual(rows[1]!.found);
  expect(rows[0]!.found).not.toBe(rows[1]!.found);
});

test('an outage repeats the batch as one, and a bad key fails only its own messages', async () => {
  const sizes: number[] = [];
  function find(keys: number[]) {
    if (sizes.push(keys.length) <= 2) throw new OutageError('down');
    if (keys.includes(3)) throw new RecordError('3 is no key');
    return keys;
  }
  const { rows, errors } = await enriched(withIds([...range(8), 3]), lookup(find), { by: 'id' });
  expect(rows.map(({ found }) => found)).toEqual([1, 2, 4, 5, 6, 7, 8]);
  expect(errors).toEqual(['3 is no key', '3 is no key']);
  expect(sizes).toEqual([8, 8, 8, 4, 2, 2, 1, 1, 4]);
});

test('batches run side by side, and the finder is opened and closed once', async () => {
  const events: string[] = [];
  const all = gate();
  let running = 0;
  async function find(keys) {
    if (++running === 3) all.open();
    return all.opened.then(() => keys);
  }
  const openFinder = async () => (events.push('open'), { find, close: () => void events.push('close') });
  const { rows } = await enriched(withIds(range(6)), { maxKeys: 2, openFinder }, { by: 'id', concurrency: 3 });
  expect(rows.map(({ found }) => found)).toEqual(range(6));
  expect(events).toEqual(['open', 'close']);
});

test('a look-up that leaves its misses out fails the job, since values would go to the wrong messages', async () => {
  const { summary } = await enriched(
    withIds([1, 2]),
    lookup(() => ['two']),
    { by: 'id' },
  );
  expect(summary.error?.message).toMatch(/given 2 keys, but returned 1 items/);
});

test('a table is a look-up', async () => {
  const path = folder().path('shop.db');
  exec(path, "create table customers (id integer primary key, name text); insert into customers values (1, 'Ada')");
  const sink = listSink();
  await run(() =>
    read(listSource(withIds([2, 1])))
      .enrich('customer', sql(`sqlite:${path}`).table('customers').lookup('id'), { by: ({ id }) => id })
      .write(sink),
  );
  expect(sink.rows).toEqual([
    { id: 2, customer: null },
    { id: 1, customer: { id: 1, name: 'Ada' } },
  ]);
});

test('a crash at each step changes nothing in a chain of validate, enrich and scatterGather', async () => {
  const steps = await atEveryStep(async (step) => {
    const store = await testStore();
    const sink = listSink();
    const build = () =>
      read(listSource([[1, 2], [3], ['x', 4], []]), { chunk: 1, skip: { limit: 1 } })
        .split(withIds)
        .validate(z.object({ id: z.number() }))
        .enrich(
          'twice',
          lookup((keys: number[]) => keys.map((key) => (key === 2 ? undefined : 2 * key))),
          {
            by: 'id',
            required: true,
            fallback: () => 0,
          },
        )
        .scatterGather(
          { sum: async ({ id, twice }) => id + twice, never: () => new Promise(() => {}) },
          { need: ['sum'], timeout: '1s' },
        )
        .transform(({ answers }) => answers.sum)
        .aggregate()
        .transform(({ parts }) => parts)
        .write(sink);
    const { crashes } = await runThroughCrashes({ build, identity: 'params' }, store, [step]);
    expect(sink.rows).toEqual([[3, 2], [9], []]);
    expect(await deadLetters(store)).toMatchObject([{ message: { original: ['x', 4], parts: [12] } }]);
    return crashes;
  });
  expect(steps).toBeGreaterThan(4);
});

test('an async key is named as the cause', async () => {
  const { errors } = await enriched(
    withIds([1]),
    lookup((keys) => keys),
    { by: async ({ id }) => id },
  );
  expect(errors).toEqual(['its key is a promise. The function in `by` must not be async']);
});
