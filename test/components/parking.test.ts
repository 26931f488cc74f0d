import fc from 'fast-check';
import { poll, read } from 'millrace';
import { currentCall, Limiter } from 'millrace/kit';
import { expect, test } from 'vitest';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { atEveryStep, runThroughCrashes } from '../support/crashes.ts';
import {
  capturedLog,
  deadLetters,
  heldKeys,
  listSink,
  listSource,
  range,
  run,
  start,
  testStore,
} from '../support/flows.ts';

const REJECTED = 'its credentials are rejected';

const messages = (keys) => [...keys].map((key, index) => ({ key, n: index + 1 }));
const ofKey = (rows, key) => rows.filter((row) => row.key === key);
const perKey = (count, window = 1000) => new Limiter({ name: 'test', rate: [], perKey: { rate: [{ count, window }] } });

/** A function that is refused for as long as `isRevoked` says so, as an API client would be. */
function calling(isRevoked) {
  perKey(1);
  return async (message) => {
    currentCall()!.mayPark!(message.key, 0, 'its rate limit');
    if (isRevoked(message)) currentCall()!.mayPark!(message.key, 60_000, REJECTED);
    return message;
  };
}

test.each([1, 8])('a throttled key does not starve the others, with a concurrency of %i', async (concurrency) => {
  const limiter = perKey(5);
  const input = messages(`${'h'.repeat(500)}abc`);
  const sink = listSink();
  const { lines, log } = capturedLog();
  const call = async (message) => ((await limiter.acquire({ key: message.key })).release(), message);
  start(() => read(listSource(input)).transform(call, { concurrency }).write(sink), { log });
  await expect.poll(() => sink.rows.length - ofKey(sink.rows, 'h').length, { timeout: 20_000 }).toBe(3);
  await expect.poll(() => ofKey(sink.rows, 'h').slice(0, 7), { timeout: 20_000 }).toEqual(input.slice(0, 7));
  expect(lines.map(({ msg }) => msg).filter((text) => String(text).includes('parked'))).toEqual([
    "messages of the key 'h' are parked: its rate limit",
  ]);
});

test('a function that needs several permits, and hides errors, gets through with no retry used', async () => {
  const limiter = perKey(1, 300);
  const input = messages('aa');
  const sink = listSink();
  const call = async (message, { attempt }) => {
    try {
      for (const _ of range(3)) (await limiter.acquire({ key: message.key })).release();
      return { ...message, attempt };
    } catch (error) {
      if (message.n === 1) return 'swallowed';
      throw new Error('wrapped', { cause: error });
    }
  };
  const summary = await run(
    () =>
      read(listSource(input))
        .transform(call, { retry: { maxAttempts: 2 } })
        .write(sink),
    { definition: { outageLimit: '100ms' } },
  );
  expect(summary.status).toBe('completed');
  expect(sink.rows).toEqual(input.map(({ key, n }) => ({ key, n, attempt: 1 })));
});

test('a parked key runs as many calls at once as its queue may have consumers', async () => {
  const clock = new VirtualClock();
  const until = clock.now() + 1000;
  const call = calling(() => clock.now() < until);
  let running = 0;
  let most = 0;
  const slowCall = async (message) => {
    await call(message);
    most = Math.max(most, ++running);
    await new Promise<void>((resolve) => clock.setTimer(500, resolve));
    running--;
  };
  const build = () =>
    read(listSource(messages('a'.repeat(30))))
      .queue('q', { consumers: { max: 6 } })
      .transform(slowCall)
      .write(listSink());
  expect(await clock.runUntil(run(build, { clock }))).toMatchObject({ status: 'completed', written: 30 });
  expect(most).toBe(6);
});

/** Messages are parked as often as `refusals` says, between a split and its aggregate or not. */
async function check({ keys, refusals, steps, concurrency = 3, maxParked = 3, grouped = false }) {
  const store = await testStore();
  const sink = listSink<{ n: number }>();
  const input = messages(keys);
  const left = [...refusals];
  const call = calling(({ n }) => left[n - 1]-- > 0);
  const build = () => {
    const flow = read(listSource([input.slice(0, 3), input.slice(3)]), { chunk: 1 })
      .split((list) => list)
      .transform(call, { concurrency, maxParked })
      .filter(({ n }) => n !== 2);
    return (grouped ? flow.aggregate().split(({ parts }) => parts) : flow).write(sink as never);
  };
  const definition = { build, identity: 'params', outageLimit: '1d' };
  const { crashes, summary } = await runThroughCrashes(definition, store, steps);
  expect(summary.status).toBe('completed');
  const kept = input.filter(({ n }) => n !== 2);
  expect(sink.rows.toSorted((a, b) => a.n - b.n)).toEqual(kept);
  for (const key of grouped ? [] : keys) expect(ofKey(sink.rows, key)).toEqual(ofKey(kept, key));
  expect(await heldKeys(store)).toEqual([]);
  return crashes;
}

test.each([false, true])('a crash at each step changes nothing (aggregated: %s)', async (grouped) => {
  const steps = await atEveryStep((step) => check({ keys: 'abaabca', refusals: [2, 1], steps: [step], grouped }));
  expect(steps).toBeGreaterThan(8);
});

test('whatever parks and crashes, each message leaves once, in the order of its key', async () => {
  const scenario = fc.record({
    keys: fc.array(fc.constantFrom('a', 'b', 'c'), { maxLength: 12 }),
    refusals: fc.array(fc.nat(2), { maxLength: 12 }),
    steps: fc.array(fc.nat(25), { maxLength: 3 }),
    concurrency: fc.integer({ min: 1, max: 4 }),
    maxParked: fc.integer({ min: 1, max: 6 }),
  });
  await fc.assert(
    fc.asyncProperty(scenario, async (given) => {
      expect(await check(given)).toBeLessThanOrEqual(given.steps.length);
    }),
    { seed: 4, numRuns: 100 },
  );
});

test('a revoked key fails a finite job after the others are done, and its stage cannot be removed', async () => {
  const clock = new VirtualClock();
  const store = await testStore();
  const sink = listSink();
  const input = messages('abab');
  let isRevoked = true;
  const call = calling(({ key }) => isRevoked && key === 'a');
  const runWith = (stages) => clock.runUntil(run(() => stages(read(listSource(input))).write(sink), { clock, store }));

  const failed = await runWith((flow) => flow.transform(call));
  expect(failed.status).toBe('failed');
  expect(failed.error?.message).toContain(
    `the key 'a' has made no progress for 2m, which is the job's outageLimit: ${REJECTED}`,
  );
  expect(failed.stages['transform-1']).toMatchObject({ in: 4, out: 2, held: 2 });

  isRevoked = false;
  for (const stages of [(flow) => flow, (flow) => flow.transform(String).transform(call)])
    expect((await runWith(stages)).error?.message).toContain("'transform-1' has parked messages");
  await runWith((flow) => flow.transform(String, { name: 'new' }).transform(call, { name: 'transform-1' }));
  expect(sink.rows).toEqual([...ofKey(input, 'b'), ...ofKey(input, 'a')]);
  expect(await deadLetters(store)).toEqual([]);
});

test('at the limit the source is held back, also through a queue, until the key recovers', async () => {
  const clock = new VirtualClock();
  const sink = listSink();
  const input = messages('a'.repeat(400));
  const source = listSource(input);
  let isRevoked = true;
  const call = calling(() => isRevoked);
  start(
    () => poll(source, { pageSize: 5 }).queue('q', { capacity: 10 }).transform(call, { maxParked: 20 }).write(sink),
    { clock },
  );
  await clock.advance(600_000);
  expect(source.position).toBeGreaterThanOrEqual(30);
  expect(source.position).toBeLessThan(80);
  isRevoked = false;
  await expect.poll(() => clock.advance(60_000).then(() => sink.rows), { timeout: 20_000 }).toEqual(input);
});

test('a finite job that is held back by a revoked key fails too', async () => {
  const clock = new VirtualClock();
  const build = () =>
    read(listSource(['a'.repeat(500)]), { chunk: 1 })
      .split((keys) => messages(keys).values())
      .transform(
        calling(() => true),
        { maxParked: 5 },
      )
      .write(listSink());
  const { error } = await clock.runUntil(run(build, { clock }));
  expect(error?.message).toContain("the key 'a' has made no progress for 2m");
});
