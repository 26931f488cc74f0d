import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { type Counts, usageOf } from '../../scripts/stand-in-provider/counts.ts';
import { type Limit, LIMIT_KINDS, LIMITS } from '../../src/testing/api/limits.ts';
import { MemoryRecords } from '../../src/throttle/memory-records.ts';
import { range } from '../support/flows.ts';
import { pass, processOn, sleep } from '../support/limited-process.ts';
import { randomOf } from '../support/simulated-provider.ts';

beforeEach(() => void vi.useFakeTimers({ now: 1.8e12 }));
afterEach(() => void vi.useRealTimers());

/** A provider whose replies take up to 500 ms. While it is stalled, it neither counts nor answers. */
function providerOf(limit: Limit, headers = {}) {
  const [store, random, startedAt] = [new MemoryRecords(), randomOf(limit.count), Date.now()];
  const counts: Counts = { accepted: [], refused: [] };
  let stall: Promise<unknown> | undefined;
  async function call({ acquire }) {
    const permit = await acquire();
    permit.sent();
    await stall;
    const isAccepted = limit.admit(Date.now());
    counts[isAccepted ? 'accepted' : 'refused'].push(Date.now() - startedAt);
    await sleep(isAccepted ? random() * 500 : 1);
    await stall;
    permit.report(isAccepted ? { status: 200, headers } : { status: 429, headers: { 'retry-after': '1' } });
    permit.release();
  }
  return {
    counts,
    stall: (length) => (stall = sleep(length)),
    usage: (from, to) => usageOf(counts, from * 1000, to * 1000, limit.count),
    startProcess: (settings = {}) => {
      const one = processOn(store, { hasProvider: true, delay: 1, ...settings });
      const loop = async () => {
        for (;;) await call(one);
      };
      for (const _ of range(limit.count / 2)) loop().catch(() => {});
      return one;
    },
  };
}

const found = ({ used, refused, requests }) => used >= 0.9 && refused < requests / 100;

test.each(LIMIT_KINDS)('three processes find an undeclared %s of 50 a second together', async (kind) => {
  const { startProcess, usage } = providerOf(LIMITS[kind](50, 1000));
  for (const _ of range(3)) await pass(130).then(startProcess);
  await pass(40_000);
  expect(usage(10, 40)).toSatisfy(found);
});

test('a process that joins or starts again takes over the limit that has been found', async () => {
  const { startProcess, usage } = providerOf(LIMITS['sliding window'](100, 1000));
  const first = startProcess();
  await pass(6000);
  first.kill();
  await pass(2000);
  startProcess();
  await pass(4000);
  startProcess();
  await pass(8000);
  expect(usage(8, 20)).toSatisfy(({ used, refused }) => used > 0.94 && refused === 0);
});

test('processes share a limit that headers advertise', async () => {
  const { startProcess, usage } = providerOf(LIMITS['sliding window'](60, 1000), {
    'ratelimit-policy': '"a";q=60;w=1',
  });
  range(3).forEach(() => startProcess());
  await pass(15_000);
  expect(usage(3, 15)).toSatisfy(({ used, refused }) => used > 0.95 && refused === 0);
});

test('a provider that stalls, and so counts calls late, refuses none of a declared rate', async () => {
  const { startProcess, stall, usage } = providerOf(LIMITS['sliding window'](1000, 1000));
  startProcess({ rate: '1000/s' });
  await pass(1500);
  await Promise.all([stall(60), pass(4500)]);
  expect(usage(0, 6)).toSatisfy(({ used, refused }) => used > 0.95 && refused === 0);
});
