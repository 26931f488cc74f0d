import { job, listExecutions, poll, read, resetJob, results, runJob, startJob } from 'millrace';
import { jsonl, sql } from 'millrace/channels';
import { atEveryStep, crashingStore } from 'millrace/testing';
import { expect, test, vi } from 'vitest';
import { z } from 'zod';
import { deadLetters, gate, listSink, listSource, range, storedResults, testStore, toArray } from '../support/flows.ts';
import { folder, query } from '../support/folder.ts';

const workKeys = (store) => store.state.scan({ from: 'work/', to: 'work0' }, 1000);

/** A service that has read three numbers: one is written, one is dead and one is delayed. */
async function halfway() {
  const { path, store: file } = folder();
  const store = await testStore(file);
  let wait = 3_600_000;
  const service = job({
    name: 'numbers',
    build: () =>
      poll(listSource(range(3)), { skip: { limit: 9 } })
        .transform((n) => (n === 2 ? Promise.reject(new Error('bad')) : { n }))
        .delay(({ n }) => (n === 3 ? wait : 0))
        .write(sql(`sqlite:${path('out.db')}`).table('t', { create: true })),
  });
  const execution = startJob(service, { store });
  await expect.poll(() => execution.progress()).toMatchObject({ read: 3, written: 1 });
  execution.stop();
  await execution.finished;
  wait = 0;
  return { store, service, path, rows: () => query(path('out.db'), 'SELECT n FROM t').flat() };
}

test('a reset says what it will forget, and forgets it only if that is confirmed', async () => {
  const { store, service, path, rows } = await halfway();
  const markers = [`table t of ${path('out.db')}`];
  const instances = [{ params: {}, completed: false, read: 3, written: 1, held: 1, deadLetters: 1, markers }];
  const before = await workKeys(store);
  expect(await resetJob(store, service, { confirm: () => false })).toEqual({ job: 'numbers', instances, done: false });
  expect(await workKeys(store)).toEqual(before);

  expect((await resetJob(store, service)).done).toBe(true);
  expect([await workKeys(store), await deadLetters(store), rows()]).toEqual([[], [], [1]]);
  expect(query(path('out.db'), 'SELECT sequence FROM millrace_markers')).toEqual([[0]]);
  expect(await toArray(listExecutions(store))).toMatchObject([{ status: 'stopped', totals: { written: 1 } }]);
  await runJob(service, { store, drain: true });
  expect(rows()).toEqual([1, 1, 3]);
});

test('after a reset, the markers still guard against the loss of the store', async () => {
  const { store, service, path } = await halfway();
  await resetJob(store, service);
  await runJob(service, { store, drain: true });
  const lost = await testStore(path('new-store.db'));
  await expect(runJob(service, { store: lost, drain: true })).rejects.toThrow('The store is new');
  await resetJob(lost, service);
  expect((await runJob(service, { store: lost, drain: true })).written).toBe(2);
});

test('a reset that is killed at any step leaves the job as it was, or reset', async () => {
  const outcomes = new Set();
  await atEveryStep(async (step) => {
    const { store, service, rows } = await halfway();
    const crashing = crashingStore(store, step);
    await resetJob(crashing, service).catch(() => {});
    const execution = startJob(service, { store });
    await expect.poll(rows).toEqual(step > 0 ? [1, 1, 3] : [1]);
    execution.stop();
    outcomes.add([step > 0, (await execution.finished).status, rows()].join(' '));
    await resetJob(store, service);
    expect([await workKeys(store), await deadLetters(store)]).toEqual([[], []]);
    return Number(crashing.hasCrashed);
  });
  expect([...outcomes]).toEqual(['false stopped 1', 'true stopped 1,1,3']);
});

test('a job that runs is not reset', async () => {
  const [store, called, released] = [await testStore(), gate(), gate()];
  const wait = async (n) => (called.open(), await released.opened, n);
  const slow = job({
    name: 'slow',
    build: () =>
      read(listSource([1]))
        .transform(wait)
        .write(results('out')),
  });
  const execution = startJob(slow, { store });
  await called.opened;
  await expect(resetJob(store, 'slow')).rejects.toMatchObject({
    kind: 'elsewhere',
    message: expect.stringContaining('slow is running'),
  });
  released.open();
  expect((await execution.finished).status).toBe('completed');
});

test('parameters pick one instance, and other jobs are left alone', async () => {
  const store = await testStore();
  const named = (name) =>
    job({
      name,
      identity: 'params',
      params: z.object({ n: z.coerce.number() }),
      build: ({ params }) => read(listSource([`${name} ${params.n}`])).write(results('out')),
    });
  const runAll = async () => {
    for (const name of ['a', 'a.b']) for (const n of ['1', '2']) await runJob(named(name), { store, params: { n } });
    return storedResults(store, 'out');
  };
  await runAll();
  await resetJob(store, named('a'), { params: { n: '02' } });
  expect((await runAll()).slice(4)).toEqual(['a 2']);
  await resetJob(store, 'a');
  expect((await runAll()).slice(5)).toEqual(['a 1', 'a 2']);
  await expect(resetJob(store, 'b')).rejects.toThrow('has nothing of a job named b to forget');
});

test('files that were loaded before are new work again', async () => {
  const store = await testStore();
  const load = (text) =>
    job({
      name: 'load',
      identity: 'content',
      build: () => read(jsonl(project.write('in.jsonl', text))).write(results('out')),
    });
  const project = folder();
  for (const text of ['1\n', '2\n']) await runJob(load(text), { store });
  await resetJob(store, 'load');
  for (const text of ['2\n', '1\n']) await runJob(load(text), { store });
  expect(await storedResults(store, 'out')).toEqual([1, 2, 2, 1]);
});

test("a sink that can't forget its markers gets new ones", async () => {
  const [store, sink] = [await testStore(folder().store), listSink()];
  const load = job({ name: 'load', build: () => read(listSource([1])).write(sink) });
  await runJob(load, { store });
  await resetJob(store, load);
  await runJob(load, { store });
  const down = job({
    name: 'load',
    build: () => read(listSource([1])).write({ ...sink, forget: () => Promise.reject(new Error('down')) }),
  });
  await expect(resetJob(store, down)).rejects.toThrow(
    'the job is reset and can run, but its markers are still in the list sink: down',
  );
  await runJob(load, { store });
  expect(sink.rows).toEqual([1, 1, 1]);
});

test('a reset that lists a few instances reads no more history than theirs, and forgets them all', async () => {
  const store = await testStore();
  const daily = job({
    name: 'daily',
    params: z.object({ day: z.number() }),
    build: ({ params }) => read(listSource([params.day])).write(results('days')),
  });
  const runAll = async () => {
    for (const day of range(12)) await runJob(daily, { store, params: { day } });
  };
  await runAll();
  const get = vi.spyOn(store.state, 'get');
  const preview = await resetJob(store, daily, { listed: 2, confirm: () => false });
  expect(preview).toMatchObject({ instances: [{ written: 1 }, { written: 1 }], hasMore: true, done: false });
  // The first page of history is read as a whole, to find the job's module.
  const singly = get.mock.calls.filter(([keys]) => keys.length === 1 && keys[0].startsWith('execution/'));
  expect(singly).toHaveLength(3);

  await resetJob(store, daily, { listed: 2 });
  await runAll();
  expect(await storedResults(store, 'days')).toHaveLength(24);
});
