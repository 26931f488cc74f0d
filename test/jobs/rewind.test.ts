import fc from 'fast-check';
import { job, poll, read, results, rewindJob, runJob, startJob } from 'millrace';
import { api, sql } from 'millrace/channels';
import { atEveryStep, crashingStore, fakeApi } from 'millrace/testing';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { idsAfterRewinds } from '../support/cursors.ts';
import { listSink, listSource, testStore } from '../support/flows.ts';
import { exec, folder } from '../support/folder.ts';

async function service() {
  const path = folder().path('data.db');
  exec(path, 'CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3), (4)');
  const table = () => sql(`sqlite:${path}`).table<{ id: number }>('t', { incremental: { by: 'id' } });
  const [store, sink] = [await testStore(), listSink<{ id: number }>()];
  const ids = job({ name: 'ids', build: () => poll(table(), { pageSize: 2 }).write(sink) });
  const drain = async () => {
    await runJob(ids, { store, drain: true });
    return sink.rows.splice(0).map(({ id }) => id);
  };
  return { path, table, store, sink, ids, drain };
}

test('a rewind says what it will do, and moves the cursor only if that is confirmed', async () => {
  const { path, store, ids, drain } = await service();
  await drain();
  const plan = { job: 'ids', params: {}, source: `table t of ${path}`, to: '3', sinks: ['the list sink'] };
  expect(await rewindJob(store, ids, { to: '3', confirm: () => false })).toEqual({ ...plan, done: false });
  expect(await drain()).toEqual([]);
  expect(await rewindJob(store, ids, { to: '3' })).toEqual({ ...plan, done: true });
  expect([await drain(), await drain()]).toEqual([[3, 4], []]);
});

test('a job that has never run can be given its start', async () => {
  const { store, ids, drain } = await service();
  await rewindJob(store, ids, { to: '4' });
  expect(await drain()).toEqual([4]);
});

test('it holds whichever step the last run was killed at, also with a commit in doubt', async () => {
  const steps = await atEveryStep(async (step) => {
    const { store, sink, ids, drain } = await service();
    const crashing = crashingStore(store, step);
    await startJob(ids, { store: crashing, drain: true, grace: 0 }).finished;
    await rewindJob(store, ids, { to: '2' });
    sink.rows.length = 0;
    expect([step, await drain()]).toEqual([step, [2, 3, 4]]);
    return Number(crashing.hasCrashed);
  });
  expect(steps).toBeGreaterThan(8);
});

test('one that is killed has happened whole, or not at all', async () => {
  const reread: number[][] = [];
  await atEveryStep(async (step) => {
    const { store, ids, drain } = await service();
    await drain();
    const crashing = crashingStore(store, step);
    await rewindJob(crashing, ids, { to: '3' }).catch(() => {});
    reread.push(await drain());
    return Number(crashing.hasCrashed);
  });
  expect(reread).toEqual([[], [3, 4], [3, 4]]);
});

test('it is refused, with the way forward, where it has no clear meaning', async () => {
  const { table, store, ids } = await service();
  const rewind = (subject, options = {}) => rewindJob(store, subject, { to: '2', ...options });
  const running = startJob(ids, { store });
  await expect.poll(() => running.progress().written).toBe(4);
  await expect(rewind(ids)).rejects.toThrow('ids is running. Stop it first');
  running.stop();
  await running.finished;
  await expect(rewind('ids')).rejects.toThrow("Give the path of its module in place of the job's name");

  const list = job({ name: 'list', build: () => poll(listSource([1])).write(results('out')) });
  await expect(rewind(list)).rejects.toThrow('list has no cursor that can be moved');

  const params = z.object({ day: z.string() });
  const finite = job({ name: 'finite', params, build: () => read(table()).write(results('out')) });
  for (const day of ['1', '2']) await runJob(finite, { store, params: { day } });
  await expect(rewind(finite)).rejects.toThrow('finite has run with several sets of parameters');
  await expect(rewind(finite, { params: { day: '1' } })).rejects.toThrow('finite has completed');

  const two = job({ name: 'two', build: () => read(table()).join(read(table()), { on: 'id' }).write(results('out')) });
  await expect(rewind(two)).rejects.toThrow('Name one with --source');
  await expect(rewind(two, { source: 'third' })).rejects.toThrow("the flow has no source named 'third'");
  await rewind(two, { source: 'read-2' });
  expect((await runJob(two, { store })).written).toBe(3);
});

test('any rewinds, over a cursor with repeats, read just the rows from their value on', async () => {
  const values = fc.array(fc.integer({ min: -5, max: 5 }), { minLength: 1, maxLength: 8 });
  const property = fc.asyncProperty(values, values, async (cursors, targets) => {
    const path = folder().path('data.db');
    const rows = cursors.map((at, id) => ({ id, at })).toSorted((a, b) => a.at - b.at);
    const inserted = rows.map(({ id, at }) => `(${id}, ${at})`).join();
    exec(path, `CREATE TABLE t (id INTEGER PRIMARY KEY, at INTEGER NOT NULL); INSERT INTO t VALUES ${inserted}`);
    const source = sql(`sqlite:${path}`).table('t', { incremental: { by: 'at' } });
    expect(await idsAfterRewinds(source, targets.map(String))).toEqual(
      targets.map((to) => rows.filter(({ at }) => at >= to).map(({ id }) => id)),
    );
  });
  await fc.assert(property, { seed: 6, numRuns: 15 });
});

test('an incremental API is synced again from a time on', async () => {
  const orders = [1, 2, 3].map((id) => ({ id, updated: `2026-01-0${id}T12:00:00Z` }));
  const since = ({ query }) =>
    orders.filter(({ updated }) => !query.since || new Date(updated) >= new Date(query.since));
  const shop = await fakeApi({ routes: { 'GET /orders': since } });
  onTestFinished(() => shop.close());
  const incremental = { by: 'updated', param: 'since' };
  const source = api({ baseUrl: shop.url }).pages('/orders', { items: (body) => body, paginate: 'none', incremental });
  expect(await idsAfterRewinds(source, ['2026-01-02T12:00:00Z', '2026-01-03', 'soon'])).toEqual([
    [2, 3],
    [3],
    expect.stringContaining("'soon'"),
  ]);
});

test.each([
  ['that were not given as text', {}, { least: 2 }, undefined],
  ['of which its schedule supplies some', { schedule: { params: { least: 2 } } }, { tag: 'a' }, { tag: 'a' }],
])('a job is found again by parameters %s', async (_, definition, params, named) => {
  const { store, sink, table } = await service();
  const ids = job({
    name: 'ids',
    params: z.object({ least: z.number().default(0), tag: z.string().optional() }),
    ...definition,
    build: () => poll(table()).write(sink),
  });
  await runJob(ids, { store, params, drain: true });
  await rewindJob(store, ids, { to: '4', params: named });
  await runJob(ids, { store, params, drain: true });
  expect(sink.rows.map(({ id }) => id)).toEqual([1, 2, 3, 4, 4]);
});
