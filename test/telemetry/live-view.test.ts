import { setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { from, job, liveFlows, openSender, parallel, poll, read, sharedQueue, startDryRun, step } from 'millrace';
import { api } from 'millrace/channels';
import { expect, test, vi } from 'vitest';
import { type Arrival, arrivalOf, withArrival } from '../../src/components/queue/arrivals.ts';
import { gate, listSink, listSource, range, run, start, testStore } from '../support/flows.ts';
import { serveJson } from '../support/json-server.ts';

const view = async () => (await liveFlows())[0]!;
const stuck = (value) => gate().opened.then(() => value);

test('a view has the graph, and what has committed at each stage', async () => {
  const execution = start(() =>
    poll(listSource(range(10)), { every: '50ms' })
      .filter((n) => n > 2)
      .transform((n) => (n === 3 ? Promise.reject(new Error('bad')) : n), { name: 'check' })
      .delay((n) => (n > 8 ? '1h' : 0))
      .write(listSink()),
  );
  await expect.poll(view).toMatchObject({ job: 'test', read: 10, written: 5, deadLetters: 1 });
  const flow = await view();
  expect(
    flow.stages.map(({ id, kind, counts, holds, waitingFor }) => [id, kind, counts.in, counts.out, holds, waitingFor]),
  ).toEqual([
    ['read', 'poll', 10, 10, 0, undefined],
    ['filter-1', 'filter', 10, 8, 0, undefined],
    ['check', 'transform', 8, 7, 0, undefined],
    ['delay-1', 'delay', 7, 5, 2, 'delay'],
    ['write', 'write', 5, 5, 0, undefined],
  ]);
  expect(flow.edges).toContainEqual({ from: 'check', to: 'delay-1' });
  expect(JSON.parse(JSON.stringify(flow))).toEqual(flow);
  expect(await liveFlows(flow.execution)).toHaveLength(1);
  expect(await liveFlows('another')).toEqual([]);

  execution.stop();
  await execution.finished;
  expect(await liveFlows()).toEqual([]);
});

test('each running step has a view of its own', async () => {
  start(() =>
    parallel(
      step(
        'waits',
        read(from([1]))
          .delay('1h')
          .write(listSink()),
      ),
      step(
        'works',
        read(from([1]))
          .transform(stuck)
          .write(listSink()),
      ),
    ),
  );
  const waits = async () => (await liveFlows()).map((flow) => `${flow.step}: ${flow.waitingFor?.kind}`).toSorted();
  await expect.poll(waits).toEqual(['waits: delay', 'works: stage']);
});

test('a dry run is not shown', async () => {
  const reached = gate();
  const build = () =>
    read(from([1]))
      .transform(() => stuck(reached.open()))
      .write(listSink());
  const execution = startDryRun(job({ name: 'tried', build }), { grace: 0, onEvent() {} });
  await reached.opened;
  expect(await liveFlows()).toEqual([]);
  execution.stop();
  await execution.finished;
});

test("a queue shows its thresholds and consumers, and its oldest message's age outlasts a restart", async () => {
  const store = await testStore();
  const items = range(30);
  let handle = stuck;
  const build = () =>
    poll(listSource(items), { every: '20ms' })
      .queue('work', { capacity: 100, consumers: { min: 1, max: 4, growAbove: 20, shrinkBelow: 5, cooldown: 20 } })
      .transform((n) => handle(n))
      .write(listSink());
  const queue = async () => (await view())?.queues[0];
  const startedAt = Date.now();
  const first = start(build, { store });
  const scaling = { min: 1, max: 4, growAbove: 20, shrinkBelow: 5 };
  await expect
    .poll(queue)
    .toEqual({ name: 'work', depth: 30, capacity: 100, consumers: 4, scaling, oldestAge: expect.any(Number) });
  const queuedBy = Date.now();
  first.stop();
  await first.finished;
  await setTimeout(200);

  const released = gate();
  handle = (n) => released.opened.then(() => n);
  items.push(31);
  start(build, { store });
  await expect.poll(queue).toMatchObject({ depth: 31 });
  const least = Date.now() - queuedBy;
  const { oldestAge } = (await queue())!;
  expect(oldestAge).toBeGreaterThanOrEqual(least);
  expect(oldestAge).toBeLessThanOrEqual(Date.now() - startedAt);

  released.open();
  await expect.poll(queue).toMatchObject({ depth: 0, oldestAge: 0, consumers: 1 });
});

test("a queue's few arrivals never understate an age, and overstate it by at most a tenth of the longest", () => {
  const steps = fc.array(fc.tuple(fc.nat(5000), fc.nat(9)), { minLength: 1, maxLength: 300, size: 'max' });
  fc.assert(
    fc.property(steps, (all) => {
      const times: number[] = [];
      let arrivals: Arrival[] = [];
      let [head, longest] = [0, 0];
      for (const [gap, luck] of all) {
        times.push((times.at(-1) ?? 0) + gap);
        arrivals = withArrival(arrivals, [times.length - 1, times.at(-1)!], head);
        longest = Math.max(longest, times.at(-1)! - arrivalOf(arrivals, head));
        if (luck < 4) head = Math.min(head + 1, times.length - 1);
        const error = times[head]! - arrivalOf(arrivals, head);
        expect(error >= 0 && error <= longest / 10 && arrivals.length <= 24).toBe(true);
      }
    }),
    { seed: 8, numRuns: 60 },
  );
});

test('a shared queue is measured in the store', async () => {
  const store = await testStore();
  const inbox = sharedQueue<number>('inbox', { capacity: 50 });
  const sender = await openSender(inbox, { store });
  await sender.sendAll(range(7));
  await sender.close();
  await setTimeout(50);
  start(() => poll(inbox).transform(stuck).write(listSink()), { store });
  await expect
    .poll(async () => (await view())?.queues)
    .toMatchObject([{ name: 'inbox', depth: 7, capacity: 50, sharedAt: 'read' }]);
  expect((await view()).queues[0]!.oldestAge).toBeGreaterThanOrEqual(45);
});

test('a quota counts what earlier executions have used of it, and a limiter its own waits and refusals', async () => {
  const store = await testStore();
  const { url } = await serveJson((_request, count) => count === 6 && [429, 'no', { 'retry-after': '0' }]);
  const flow = (source) => {
    const client = api({ baseUrl: url, quota: 'maps', rate: '1000/day' });
    return source.transform(() => client.get('/'), { name: 'lookup' }).write(listSink());
  };
  await run(() => flow(read(from(range(4)))), { store, definition: { name: 'earlier' } });
  start(() => flow(poll(listSource(range(3)))), { store });
  await expect.poll(view).toMatchObject({ written: 3 });
  const [limiter] = (await view()).limiters;
  expect(limiter).toMatchObject({ name: 'maps', stages: ['lookup'], permits: 4, refusals: 1, waiting: 0 });
  expect(limiter!.quotas).toContainEqual({ window: 86_400_000, limit: 1000, used: 8 });
  expect(limiter!.waits).toBeGreaterThan(0);
});

test('a full quota shows as nearly all used', async () => {
  start(() =>
    read(from(range(100_000)))
      .throttle('200/s')
      .write(listSink()),
  );
  await vi.waitFor(async () => expect((await view()).limiters[0]!.quotas[0]!.used).toBeGreaterThan(180), 20_000);
  expect((await view()).limiters).toMatchObject([{ name: 'test/throttle-1', quotas: [{ window: 1000, limit: 200 }] }]);
});

test('limits for each key show the busiest, and name no key', async () => {
  const tenants = ['acme', 'acme', 'acme', 'globex'];
  const { url } = await serveJson();
  start(() => {
    const client = api({ baseUrl: url, perTenant: { rate: '100/h' } });
    return poll(listSource(tenants))
      .transform((tenant) => client.for(tenant).get('/'))
      .write(listSink());
  });
  await expect.poll(view).toMatchObject({ written: 4 });
  const flow = await view();
  expect(flow.limiters[0]!.quotas).toEqual([{ window: 3_600_000, limit: 100, used: 3, isPerKey: true }]);
  expect(JSON.stringify(flow)).not.toMatch(/acme|globex/);
});

test('a stage that makes a client for each message shows only so many limiters', async () => {
  const { url } = await serveJson();
  const call = (n) => api({ baseUrl: url, quota: `quota-${n % 30}` }).get('/');
  start(() =>
    poll(listSource(range(60)))
      .transform(call)
      .write(listSink()),
  );
  await expect.poll(view).toMatchObject({ written: 60 });
  const { limiters } = await view();
  expect(limiters.map(({ permits }) => permits)).toEqual([...Array(20).fill(2), 20]);
  expect(limiters.at(-1)).toMatchObject({ name: 'other', quotas: [] });
});
