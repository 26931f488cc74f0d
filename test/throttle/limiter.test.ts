import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { MemoryRecords } from '../../src/throttle/memory-records.ts';
import { range } from '../support/flows.ts';
import { busiest, pass, processOn, rates } from '../support/limited-process.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test.each([5, 50, 2000])('at %i/s it uses 97.5%% of the quota, evenly, and no more', async (count) => {
  const { work, times } = processOn(new MemoryRecords(), { rate: `${count}/s` });
  work(count > 50 ? 200 : 3);
  await pass(12_000);
  expect(times.length / (12 * count)).toBeGreaterThan(0.975);
  expect([busiest(times, 1000), busiest(times, 100) <= count / 10 + 1 + count / 25]).toEqual([count, true]);
});

test('no window has more than any limit, whoever shares it, dies or is slow to reach the store', async () => {
  const sharer = fc.record({
    start: fc.nat(1500),
    life: fc.integer({ min: 50, max: 3000 }),
    delay: fc.constantFrom(0, 3, 40, 300),
    cost: fc.integer({ min: 1, max: 3 }),
    callers: fc.integer({ min: 1, max: 30 }),
    length: fc.constantFrom(0, 20, 400),
    dies: fc.boolean(),
  });
  const property = fc.asyncProperty(
    fc.integer({ min: 3, max: 120 }),
    fc.constantFrom(100, 1000),
    fc.array(sharer, { minLength: 2, maxLength: 5 }),
    async (count, window, sharers) => {
      const store = new MemoryRecords();
      const all = sharers.map(({ start, life, delay, cost, callers, length, dies }) => {
        const one = processOn(store, { rate: [`${count}/${window}ms`, `${count * 2}/3s`], delay });
        setTimeout(() => one.work(callers, { cost }, length), start);
        setTimeout(() => (dies ? one.kill() : void one.end()), start + life);
        return one.times;
      });
      await pass(5000);
      vi.clearAllTimers();
      expect(busiest(all.flat(), window)).toBeLessThanOrEqual(count);
      expect(busiest(all.flat(), 3000)).toBeLessThanOrEqual(count * 2);
    },
  );
  await fc.assert(property, { seed: 4, numRuns: 60 });
});

test('three processes share a quota equally, and two take up the part of one that is killed', async () => {
  const store = new MemoryRecords();
  const all = range(3).map(() => processOn(store, { rate: '300/s', delay: 1 }));
  const calls = all.map(({ work }) => work(100, {}, 250));
  await pass(10_000);
  expect(calls.map((made) => Math.abs(made() - 960) < 100)).toEqual([true, true, true]);
  all[0]!.kill();
  await pass(20_000);
  const times = all.flatMap((each) => each.times);
  expect([times.length / 9000 > 0.975, busiest(times, 1000) <= 300, busiest(times, 100) <= 55]).toEqual([
    true,
    true,
    true,
  ]);
});

test('a process that wants little leaves the rest to one that wants more', async () => {
  const store = new MemoryRecords();
  const [modest, eager] = range(2).map(() => processOn(store, { rate: '200/s' }));
  modest!.work(1, {}, 100);
  eager!.work(100);
  await pass(10_000);
  expect([modest!.times.length > 80, eager!.times.length > 1600]).toEqual([true, true]);
});

test('a daily quota is spent at the pace of the shorter limit, and stays spent through restarts and crashes', async () => {
  const store = new MemoryRecords();
  const counts: number[] = [];
  for (const dies of [false, true, false, true]) {
    const one = processOn(store, { rate: ['10/s', '60/day'] });
    one.work(5);
    await pass(2950);
    if (dies) one.kill();
    else await one.end();
    counts.push(one.times.length);
    await pass(2000);
  }
  expect([counts[0], counts[0]! + counts[1]! + counts[2]! <= 60, counts[3]]).toEqual([30, true, 0]);
  const { work, times } = processOn(store, { rate: ['10/s', '60/day'] });
  vi.setSystemTime(Date.now() + 86_400_000 + 200_000);
  work(5);
  await pass(9000);
  expect(times).toHaveLength(60);
});

test('runs that end by themselves use up no more than they call', async () => {
  const store = new MemoryRecords();
  for (const _ of range(10)) {
    const { acquire, end } = processOn(store, { rate: ['100/s', '100/day'] });
    const calls = Promise.all(range(10).map(async () => (await acquire()).release()));
    await pass(150);
    await calls;
    await end();
  }
  const { work, times } = processOn(store, { rate: ['100/s', '100/day'] });
  work(1);
  await pass(1000);
  expect(times).toEqual([]);
});

test('one refusal pauses all who share the quota, also after a restart, and no burst follows', async () => {
  const store = new MemoryRecords();
  const settings = { rate: '100/s', hasProvider: true };
  const [refused, other] = range(2).map(() => processOn(store, settings));
  other!.work(50);
  const turn = refused!.acquire();
  await pass(1000);
  const permit = await turn;
  expect(permit.report({ status: 429, headers: { 'retry-after': '30' } })).toBe(true);
  await pass(100);
  refused!.kill();
  const restarted = processOn(store, settings);
  restarted.work(50);
  other!.times.length = 0;
  await pass(29_800);
  expect([...other!.times, ...restarted.times]).toEqual([]);
  await pass(2000);
  expect([other!.times.length > 0, busiest([...other!.times, ...restarted.times], 100) <= 16]).toEqual([true, true]);
});

test('a cap on calls under way holds across processes, and each gets its turn', async () => {
  const store = new MemoryRecords();
  const all = range(3).map(() => processOn(store, { concurrency: 4, delay: 2 }));
  for (const { work } of all) work(10, {}, 50);
  await pass(10_000);
  const times = all.flatMap((each) => each.times);
  expect([busiest(times, 49), times.length > 700, all.every((each) => each.times.length > 100)]).toEqual([
    4,
    true,
    true,
  ]);
});

test('each key has its own limit and its turn at the whole, and a refusal pauses only its key', async () => {
  const perKey = { rate: rates('10/s') };
  const { work, acquire, times } = processOn(new MemoryRecords(), { rate: '25/s', perKey, hasProvider: true });
  const calls = [200, 1, 1].map((callers, key) => work(callers, { key: String(key) }));
  await pass(10_000);
  expect([calls.map((made) => made() > 75), busiest(times, 1000)]).toEqual([[true, true, true], 25]);
  const turn = acquire({ key: '1' });
  await pass(500);
  (await turn).report({ status: 429, headers: { 'retry-after': '60' } });
  const before = calls.map((made) => made());
  await pass(10_000);
  expect(calls.map((made, key) => Math.round((made() - before[key]!) / 10))).toEqual([10, 0, 10]);
});

test('permits come in the order asked, and a costly call is not passed by cheap ones', async () => {
  const { acquire } = processOn(new MemoryRecords(), { rate: '10/s' });
  const granted: number[] = [];
  for (const [caller, cost] of [1, 10, 1, 1].entries())
    void acquire({ cost }).then((permit) => granted.push(caller) && permit.release());
  await pass(5000);
  expect(granted).toEqual([0, 1, 2, 3]);
  await expect(acquire({ cost: 11 })).rejects.toThrow('from 0 to what its rate allows (10), but it is 11');
});

test('a store that takes longer than a lease to answer slows calls, but does not stop them', async () => {
  const { work, times } = processOn(new MemoryRecords(), { rate: '20/s', delay: 500 });
  work(10);
  await pass(10_000);
  expect([times.length > 20, busiest(times, 1000) <= 20]).toEqual([true, true]);
});

test('a key that is paused leaves the whole quota to other processes', async () => {
  const store = new MemoryRecords();
  const [paused, other] = range(2).map(() => processOn(store, { rate: '100/s', hasProvider: true }));
  const turn = paused!.acquire({ key: 'a' });
  await pass(100);
  const permit = await turn;
  permit.report({ status: 429, headers: { 'retry-after': '20' } });
  permit.release();
  paused!.work(50, { key: 'a' });
  other!.work(50);
  await pass(10_000);
  expect([paused!.times.length, other!.times.length > 900]).toEqual([0, true]);
  await pass(15_000);
  expect(paused!.times.length).toBeGreaterThan(10);
});

test('processes whose calls each cost most of the quota take turns', async () => {
  const store = new MemoryRecords();
  const all = range(2).map(() => processOn(store, { rate: '100/s' }));
  for (const { work } of all) work(1, { cost: 30 });
  await pass(3000);
  const calls = all.map(({ work }) => work(1, { cost: 90 }));
  await pass(30_000);
  expect([
    calls[0]!() + calls[1]!() > 4,
    busiest(
      all.flatMap(({ times }) => times),
      1000,
    ) <= 100,
  ]).toEqual([true, true]);
});

test('with the store down no call is made, and callers hear of the outage', async () => {
  const { work, acquire, state, times } = processOn(new MemoryRecords(), { rate: '100/s' });
  work(5);
  await pass(500);
  state.isCutOff = true;
  await pass(100);
  const { length } = times;
  const failure = acquire().catch((error) => error.kind);
  await pass(1000);
  expect([times.length, await failure]).toEqual([length, 'outage']);
});

test('callers that give up leave no timer, and neither do many keys that have gone idle', async () => {
  const { acquire, work, end } = processOn(new MemoryRecords(), { perKey: { rate: rates('1/min') } });
  for (const key of range(500)) void acquire({ key: String(key) }).then((permit) => permit.release());
  await pass(1000);
  expect(vi.getTimerCount()).toBe(0);
  const giveUp = new AbortController();
  work(3, { key: '1', signal: giveUp.signal });
  await pass(100);
  giveUp.abort();
  await pass(10);
  expect(vi.getTimerCount()).toBe(0);
  await end();
});
