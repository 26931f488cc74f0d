import fc from 'fast-check';
import { read } from 'millrace';
import { currentCall, Limiter } from 'millrace/kit';
import { expect, test } from 'vitest';
import { runThroughCrashes } from '../support/crashes.ts';
import { deadLetters, gate, heldKeys, listSink, listSource, range, run, testStore } from '../support/flows.ts';

const messages = (keys) => [...keys].map((key: string, index) => ({ key, n: index + 1 }));

test('a key whose call is slow takes one slot, across chunks, while other keys go on', async () => {
  const input = messages('aaaaaabcbcbc');
  const others = gate();
  const calls: string[] = [];
  const sink = listSink();
  async function call(message) {
    calls.push(`${message.key}${message.n}`);
    if (message.n === 12) others.open();
    if (message.n === 1) await others.opened;
    return message;
  }
  await run(() =>
    read(listSource(input), { chunk: 2 }).transform(call, { concurrency: 2, orderBy: 'key' }).write(sink),
  );
  expect(calls.slice(0, 7).toSorted()).toEqual(['a1', 'b11', 'b7', 'b9', 'c10', 'c12', 'c8']);
  expect(calls.slice(7)).toEqual(['a2', 'a3', 'a4', 'a5', 'a6']);
  expect(sink.rows).toEqual(input);
});

test('a message with no key is a bad record, and a failed one lets its key go on', async () => {
  const store = await testStore();
  const sink = listSink();
  await run(
    () =>
      read(listSource([{ key: 1, n: 1 }, { n: 2 }, { key: 1, n: 3 }]), { skip: { limit: 2 } })
        .transform(async ({ n }) => (n === 1 ? Promise.reject(new Error('no')) : n), { orderBy: ({ key }) => key! })
        .write(sink),
    { store },
  );
  expect(sink.rows).toEqual([3]);
  expect((await deadLetters(store)).map(({ error }) => error.message)).toEqual([
    'no',
    'orderBy was given the key undefined. It must be text or a number',
  ]);
});

test('thousands of messages of one key complete', async () => {
  const sink = listSink();
  await run(() =>
    read(listSource(range(20_000)))
      .transform((n) => n, { concurrency: 8, orderBy: () => 'one' })
      .write(sink),
  );
  expect(sink.rows).toEqual(range(20_000));
});

test('through retries, parking and crashes, a call starts only when the one before it of its key has ended', async () => {
  new Limiter({ name: 'test', rate: [] });
  const message = fc.record({
    key: fc.constantFrom('a', 'b', 'c'),
    tenant: fc.constantFrom('x', 'y', undefined),
    troubles: fc.array(fc.constantFrom('fail', 'park'), { maxLength: 2 }),
    ticks: fc.nat(6),
  });
  const property = fc.asyncProperty(
    fc.array(message, { maxLength: 25, size: 'max' }),
    fc.integer({ min: 1, max: 5 }),
    fc.integer({ min: 1, max: 4 }),
    fc.array(fc.nat(12), { maxLength: 2 }),
    async (given, concurrency, chunk, steps) => {
      const input = given.map(({ key, tenant, ticks }, n) => ({ key, tenant, ticks, n }));
      const troubles = given.map((fields) => [...fields.troubles]);
      const faults: string[] = [];
      const store = await testStore();
      const sink = listSink<number>();
      function build() {
        const ended = new Set<number>();
        const started = new Map<string, number>();
        const running = new Set<string>();
        async function call({ key, tenant, ticks, n }) {
          const last = started.get(key) ?? n;
          if (running.has(key) || last > n || (last < n && !ended.has(last))) faults.push(`${n} after ${last}`);
          started.set(key, n);
          running.add(key);
          try {
            for (const _ of range(ticks)) await Promise.resolve();
            if (tenant) currentCall()!.mayPark!(tenant, 0, 'its rate limit');
            const trouble = troubles[n]!.shift();
            if (trouble === 'fail') throw new Error('again');
            if (trouble === 'park' && tenant) currentCall()!.mayPark!(tenant, 500, 'its credentials are rejected');
            ended.add(n);
            return n as number;
          } finally {
            running.delete(key);
          }
        }
        return read(listSource(input), { chunk })
          .transform(call, { concurrency, orderBy: 'key', retry: { maxAttempts: 3 } })
          .write(sink);
      }
      const { summary } = await runThroughCrashes({ build, identity: 'params' }, store, steps);
      expect(summary.status).toBe('completed');
      expect(faults).toEqual([]);
      for (const key of 'abc') {
        expect(sink.rows.filter((n) => input[n]!.key === key)).toEqual(
          input.filter((fields) => fields.key === key).map(({ n }) => n),
        );
      }
      expect(await heldKeys(store)).toEqual([]);
    },
  );
  await fc.assert(property, { seed: 6, numRuns: 80 });
});
