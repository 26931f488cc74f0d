import { poll, read } from 'millrace';
import { currentCall, Limiter } from 'millrace/kit';
import { expect, test } from 'vitest';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { atEveryStep, runThroughCrashes } from '../support/crashes.ts';
import { deadLetters, heldKeys, listSink, listSource, run, start, testStore } from '../support/flows.ts';

test('messages are checked at their interval, leave when ready, and a drain waits for them', async () => {
  const clock = new VirtualClock();
  const began = clock.now();
  const sink = listSink();
  const checks: number[] = [];
  const check = (readyAt) => {
    const seconds = Math.floor((clock.now() - began) / 1000);
    if (readyAt === 25) checks.push(seconds);
    return seconds >= readyAt && (readyAt === 0 || { url: `/${readyAt}` });
  };
  const build = () =>
    poll(listSource([25, 0, 5]))
      .waitUntil(check, { every: '10s' })
      .write(sink);
  const summary = await clock.runUntil(run(build, { clock, drain: true }));
  expect(summary.status).toBe('drained');
  expect(sink.rows).toEqual([0, { url: '/5' }, { url: '/25' }]);
  expect(checks).toEqual([0, 10, 20, 30]);
});

test('after a crash at any step, a message that has been checked is not submitted again', async () => {
  const steps = await atEveryStep(async (step) => {
    const store = await testStore();
    const sink = listSink();
    const checks = new Map();
    const resubmitted: number[] = [];
    const build = () =>
      read(listSource([[1, 2], [3]]), { chunk: 1 })
        .split((ids) => ids)
        .transform((id) => (checks.has(id) && resubmitted.push(id), id))
        .waitUntil((id) => checks.set(id, (checks.get(id) ?? 0) + 1).get(id) > 3 - id && `file ${id}`)
        .aggregate()
        .write(sink);
    const { crashes } = await runThroughCrashes({ build, identity: 'params' }, store, [step]);
    expect(resubmitted).toEqual([]);
    expect(sink.rows).toEqual([
      { original: [3], parts: ['file 3'] },
      { original: [1, 2], parts: ['file 1', 'file 2'] },
    ]);
    expect(await heldKeys(store)).toEqual([]);
    return crashes;
  });
  expect(steps).toBeGreaterThan(8);
});

test('the timeout counts from the first arrival, across a restart, and makes a bad record', async () => {
  const clock = new VirtualClock();
  const began = clock.now();
  const store = await testStore();
  const build = () =>
    read(listSource([1]), { skip: { limit: 1 } })
      .waitUntil(() => false, { every: '7m', timeout: '1h' })
      .write(listSink());
  const first = start(build, { clock, store });
  await expect.poll(() => heldKeys(store)).toHaveLength(1);
  await clock.advance(40 * 60_000);
  first.stop();
  await clock.runUntil(first.finished);
  await clock.runUntil(run(build, { clock, store }));
  expect(Math.round((clock.now() - began) / 60_000)).toBe(60);
  expect(await deadLetters(store)).toMatchObject([
    { stage: 'waitUntil-1', message: 1, error: { message: 'it was not ready within its timeout of 1h' } },
  ]);
});

test('checks whose key is throttled or revoked hold up no other', async () => {
  const limiter = new Limiter({ name: 'test', rate: [], perKey: { rate: [{ count: 1, window: 3_600_000 }] } });
  const sink = listSink();
  const check = async (key) => {
    if (key === 'revoked') currentCall()!.mayPark!(key, 60_000, 'its credentials are rejected');
    (await limiter.acquire({ key })).release();
    return true;
  };
  start(() =>
    read(listSource(['hot', 'hot', 'revoked', 'hot', 'cold']))
      .waitUntil(check)
      .write(sink),
  );
  await expect.poll(() => sink.rows, { timeout: 10_000 }).toEqual(['hot', 'cold']);
});
