import { once } from 'node:events';
import {
  env,
  FatalError,
  from,
  job,
  listExecutions,
  pause,
  poll,
  read,
  results,
  runJob,
  sequence,
  type ServedExecution,
  step,
  stopExecution,
} from 'millrace';
import { expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { gate, listSource, range, toArray } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { fleet, stampJob } from '../support/service.ts';

const params = z.object({ n: z.coerce.number() });

const poller = (name, items, change = (item) => item) =>
  job({ name, build: () => poll(listSource(items), { every: '10ms' }).transform(change).write(results(name)) });

test('polling flows take no place from batch runs, which are capped and wait their turn', async () => {
  const { replica, stored } = await fleet();
  const slow = gate();
  const batch = stampJob('batch', { params, work: () => slow.opened });
  const service = await replica([batch, ...range(3).map((n) => poller(`poll-${n}`, []))], { concurrency: 2 });
  const launches = await Promise.all(range(3).map((n) => service.launch('batch', { params: { n } })));
  expect(launches).toMatchObject([
    { status: 'started' },
    { status: 'started' },
    { status: 'queued', reason: 'the service runs at most 2 at once' },
  ]);
  expect(service.running()).toHaveLength(5);
  await expect(service.launch('batch', { params: { n: '01' } })).rejects.toThrow('it is already running');
  await expect(service.launch('batch', { params: { n: 'x' } })).rejects.toThrow("the parameter 'n' can't be 'x'");
  await expect(service.launch('nope')).rejects.toThrow("no job named 'nope' is served here");
  slow.open();
  await expect.poll(() => stored('batch')).toHaveLength(3);
});

test('launches that wait can be cancelled', async () => {
  const { replica, stored } = await fleet();
  const slow = gate();
  const service = await replica(stampJob('batch', { params, work: () => slow.opened }), { concurrency: 1 });
  for (const n of range(3)) await service.launch('batch', { params: { n } });
  expect(await service.cancel('batch')).toBe(2);
  slow.open();
  await service.reaches({ state: 'idle' });
  expect(await stored('batch')).toEqual([{ n: 1 }]);
});

test('a queued launch outlasts its replica, and one that was under way goes on in its own instance', async () => {
  const { replica, stored } = await fleet();
  const slow = gate();
  const batch = stampJob('batch', { params, identity: 'run', work: () => slow.opened });
  const first = await replica(batch, { concurrency: 1, grace: 0 });
  await first.launch('batch', { params: { n: 1 }, newInstance: true });
  await first.launch('batch', { params: { n: 2 } });
  const { execution } = first.running()[0]!;
  await first.stop();
  const second = await replica(batch, { concurrency: 1 });
  const resumed = second.running()[0]!.execution;
  slow.open();
  expect((await resumed.finished).instance).toBe((await execution.finished).instance);
  await second.reaches({ state: 'idle' });
  expect(await stored('batch')).toEqual([{ n: 1 }, { n: 2 }]);
});

test('a failed polling flow is started again after longer and longer waits', async () => {
  const { replica, clock, stored } = await fleet();
  let failures = 3;
  const service = await replica(
    poller('flaky', [1], (item) => {
      if (failures-- > 0) throw new FatalError('the licence has run out');
      return item;
    }),
  );
  for (const [index, longest] of [1000, 2000, 4000].entries()) {
    await service.reaches({ state: 'backoff', runs: [{ failures: index + 1 }] });
    const wait = Number(service.status().runs[0]!.retryAt) - clock.now();
    expect(wait).toBeGreaterThanOrEqual(longest / 2 - 1);
    expect(wait).toBeLessThanOrEqual(longest);
    clock.pass(longest);
  }
  await expect.poll(() => stored('flaky')).toEqual([1]);
  clock.pass(61_000);
  await service.reaches({ state: 'running', runs: [{ failures: 0, error: undefined }] });
});

test('a pause reaches the replica that has the job, and outlasts all of them', async () => {
  const { replica, stored } = await fleet();
  const items = [1];
  const first = await replica(poller('orders', items));
  const second = await replica(poller('orders', items));
  await expect.poll(() => stored('orders')).toEqual([1]);
  expect(second.status()).toMatchObject({
    state: 'standby',
    reason: expect.stringContaining(`process ${process.pid}`),
  });
  await second.pause('orders');
  await expect.poll(() => first.running()).toEqual([]);
  await expect(first.launch('orders')).rejects.toThrow('orders is paused');
  await Promise.all([first.stop(), second.stop()]);
  items.push(2);
  const third = await replica(poller('orders', items));
  expect([third.status().state, third.running()]).toEqual(['paused', []]);
  await third.resume('orders');
  await expect.poll(() => stored('orders')).toEqual([1, 2]);
});

test('what an operator has stopped stays stopped until it is resumed', async () => {
  const { replica, store } = await fleet();
  const service = await replica(poller('orders', []));
  const id = (await service.running()[0]!.execution.started)!;
  await stopExecution(store, id);
  await service.reaches({ state: 'paused', reason: 'its execution was stopped' });
  expect(await service.resumeExecution(id)).toMatchObject({ status: 'started' });
  expect(service.status()).toMatchObject({ state: 'running', runCount: 1 });
});

test("an operator's stop holds although a drain comes on top of it", async () => {
  const { replica, store } = await fleet();
  const [called, slow] = [gate(), gate()];
  const orders = poller('orders', [1], () => (called.open(), slow.opened));
  const first = await replica(orders);
  await called.opened;
  await stopExecution(store, (await first.running()[0]!.execution.started)!);
  const stopped = first.stop();
  slow.open();
  await stopped;
  expect((await replica(orders)).status()).toMatchObject({ state: 'paused', reason: 'its execution was stopped' });
});

test("a plan's own pause ends a scheduled run, and a resume goes on with that time's instance", async () => {
  const { replica, clock, stored } = await fleet();
  const write = (name) => step(name, read(from([name])).write(results('steps')));
  const service = await replica(
    job({ name: 'approval', schedule: '0 1 * * *', build: () => sequence(write('a'), pause('approve'), write('b')) }),
  );
  const started = new Promise<ServedExecution>((resolve) => service.onStart(resolve));
  clock.set('2027-01-04T01:00Z');
  const { execution } = await (await started).execution.finished;
  await service.reaches({ state: 'idle' });
  expect(await stored('steps')).toEqual(['a']);
  await service.resumeExecution(execution!);
  await service.reaches({ state: 'idle' });
  expect(await stored('steps')).toEqual(['a', 'b']);
});

test('a secret parameter stays out of the store, so its run stays with its replica', async () => {
  const { replica, store } = await fleet();
  const given = gate();
  const notices: unknown[] = [];
  const secretJob = job({
    name: 'secret',
    params: z.object({ token: z.string() }),
    notify: (notice) => notices.push(notice),
    build: ({ params: { token } }) =>
      read(from([1]))
        .transform(() => (token === 'hunter2-hunter2' && given.open(), gate().opened))
        .write(results('secret')),
  });
  const first = await replica(secretJob, { grace: 0 });
  await first.launch('secret', { params: { token: 'hunter2-hunter2' } });
  await given.opened;
  expect(await store.records.get('service/agendas')).toMatch(/^(?!.*hunter2).*"launch"/);
  await first.stop();
  await (await replica(secretJob)).reaches({ state: 'idle', runCount: 0 });
  await expect.poll(() => notices).toMatchObject([{ error: { message: expect.stringContaining('Launch it again') } }]);
});

test("a replica that can't build a job says why, and leaves it to one that can", async () => {
  const { replica, stored } = await fleet();
  const needy = job({ name: 'needy', build: () => poll(listSource([env('NEEDED')])).write(results('needy')) });
  const first = await replica([needy, poller('other', [1])]);
  expect(first.status('needy')).toMatchObject({
    state: 'broken',
    reason: expect.stringContaining('NEEDED is not set'),
  });
  expect(first.health()).toEqual({ live: true, ready: true, reason: undefined });
  vi.stubEnv('NEEDED', 'here');
  await replica(needy);
  await expect.poll(() => stored('needy')).toEqual(['here']);
  await expect.poll(() => stored('other')).toEqual([1]);
});

test('while the store is down it is live but not ready, and afterwards it makes up the run', async () => {
  const { replica, clock, store, stored } = await fleet();
  const service = await replica(stampJob('hourly', { schedule: '0 * * * *' }));
  const get = vi.spyOn(store.records, 'get').mockRejectedValue(new Error('no route to the store'));
  await expect.poll(() => service.health()).toEqual({ live: true, ready: false, reason: 'no route to the store' });
  clock.set('2027-01-04T01:10Z');
  get.mockRestore();
  await expect.poll(() => stored('hourly')).toEqual(['2027-01-04T01:00:00.000Z']);
  const stopped = service.stop();
  expect(service.health()).toEqual({ live: true, ready: false, reason: 'it is draining' });
  await stopped;
});

test("a run is done once although each second of the store's replies is lost", async () => {
  const { replica, clock, store, stored } = await fleet();
  const service = await replica(stampJob('hourly', { schedule: '0 * * * *' }));
  const compareAndSet = store.records.compareAndSet.bind(store.records);
  let calls = 0;
  vi.spyOn(store.records, 'compareAndSet').mockImplementation(async (...args) => {
    const result = await compareAndSet(...args);
    if (calls++ % 2 === 0) throw new Error('the reply was lost');
    return result;
  });
  clock.set('2027-01-04T05:00Z');
  await expect.poll(() => stored('hourly')).toEqual(range(5).map((hour) => `2027-01-04T0${hour}:00:00.000Z`));
  await service.reaches({ state: 'idle' });
});

test('history older than 30 days is pruned unasked, and what had completed is not run again', async () => {
  const { replica, store, stored } = await fleet();
  const batch = stampJob('batch', { params, identity: 'params' });
  const today = Date.now();
  onTestFinished(() => void vi.useRealTimers());
  for (const n of [31, 29]) {
    vi.useFakeTimers({ toFake: ['Date'], now: today - n * 86_400_000 });
    await runJob(batch, { store, params: { n } });
  }
  vi.useRealTimers();
  const service = await replica(batch);
  await expect.poll(() => toArray(listExecutions(store))).toMatchObject([{ params: { n: '29' } }]);
  await service.launch('batch', { params: { n: 31 } });
  await service.reaches({ state: 'idle' });
  expect(await stored('batch')).toEqual([{ n: 31 }, { n: 29 }]);
});

test('a module that is still loading after 30 s is broken, and the rest is served', async () => {
  const { replica } = await fleet();
  const module = folder().write('stuck.js', "process.emit('stuck'); await new Promise(() => {});");
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const isLoading = once(process, 'stuck');
  const starting = replica([module, stampJob('batch')]);
  await isLoading;
  vi.advanceTimersByTime(30_000);
  vi.useRealTimers();
  const service = await starting;
  expect(service.brokenModules).toMatchObject([
    { module, error: { message: `the flow module ${module} was still loading after 30s` } },
  ]);
  expect(service.jobs()).toMatchObject([{ name: 'batch', state: 'idle' }]);
});
