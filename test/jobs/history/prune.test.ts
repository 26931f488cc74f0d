import { setTimeout } from 'node:timers/promises';
import {
  abandonExecution,
  discardDeadLetters,
  getRetention,
  job,
  listExecutions,
  poll,
  pruneHistory,
  read,
  replayDeadLetters,
  runJob,
  sequence,
  setRetention,
  step,
} from 'millrace';
import { csv } from 'millrace/channels';
import { expect, test } from 'vitest';
import { crashingStore } from '../../../src/testing/crashing-store.ts';
import { describeStores } from '../../support/stores.ts';
import { deadLetters, gate, listSink, listSource, range, run, start, testStore, toArray } from '../../support/flows.ts';
import { folder, query } from '../../support/folder.ts';
import { connectMongo, runSql } from '../../support/servers.ts';

const prefixes = async (store) =>
  (await store.state.scanKeys({ from: '', to: '\x7f' }, 1000)).map((key) => key.split('/')[0]);
const statuses = async (store) =>
  (await toArray(listExecutions(store))).map(({ job: name, status }) => `${name} ${status}`);

/** Lets the clock pass the newest token, which a quick job leaves a little ahead. */
async function pruneAll(store, options = {}) {
  await setTimeout(20);
  return pruneHistory(store, { olderThan: 0, ...options });
}

function failingAt(bad: Set<number>, name = 'test', settings = {}) {
  const sink = listSink();
  const check = (n) => (bad.has(n) ? Promise.reject(new Error('bad')) : n);
  const build = () =>
    read(listSource(range(4)), { chunk: 1, ...settings })
      .transform(check)
      .write(sink);
  return {
    sink,
    build,
    launch: (store, options = {}) => run(build, { store, grace: '10s', definition: { name }, ...options }),
  };
}

describeStores((newStore, kind) => {
  test('of a completed instance only the fact stays, and a relaunch still does nothing', async () => {
    const url = await newStore();
    const store = await testStore(url);
    const file = folder().write('in.csv', 'n\n1\n2\n');
    const sinks = [listSink(), listSink()];
    const build = () =>
      sequence(step('a', read(csv(file)).write(sinks[0])), step('b', read(csv(file)).write(sinks[1])));
    await run(build, { store });

    expect(await pruneHistory(store)).toMatchObject({ executions: 0, kept: 0 });
    const before = await prefixes(store);
    expect(await pruneAll(store, { dryRun: true })).toMatchObject({ executions: 1, instances: 1, kept: 0 });
    expect(await prefixes(store)).toEqual(before);
    expect(await pruneAll(store)).toMatchObject({ executions: 1, instances: 1, kept: 0 });
    expect(await prefixes(store)).toEqual(['instance']);
    const leases =
      kind === 'sqlite'
        ? query(url, 'SELECT name FROM millrace_lanes').flat()
        : kind === 'postgres'
          ? (await runSql(url, 'SELECT name FROM millrace_lanes')).flat().map(String)
          : await connectMongo(url, async (client) => [
              ...new Set([
                ...(await client.db().collection('millrace_leases').distinct('_id')),
                ...(await client.db().collection('millrace_state').distinct('_id.fence')),
              ]),
            ]);
    expect(leases).toEqual(['@prune']);

    expect(await run(build, { store })).toMatchObject({ status: 'completed', completedBefore: true });
    expect(sinks.map(({ rows }) => rows.length)).toEqual([2, 2]);
  });

  test('unfinished work, a cursor and a running job stay, and go on from where they were', async () => {
    const store = await testStore(await newStore());
    const bad = new Set([3]);
    const load = failingAt(bad, 'load');
    const [items, polled, held] = [range(3), listSink(), gate()];
    const drain = () =>
      run(() => poll(listSource(items)).write(polled), { store, drain: true, definition: { name: 'poll' } });
    for (const launch of [drain, drain, () => load.launch(store), () => load.launch(store)]) await launch();
    const running = start(
      () =>
        read(listSource([1]))
          .transform(() => held.opened.then(() => 1))
          .write(listSink()),
      { store },
    );
    await running.started;

    expect(await pruneAll(store)).toMatchObject({ executions: 2, instances: 0, kept: 3 });
    expect(await statuses(store)).toEqual(['test running', 'load failed', 'poll drained']);
    bad.clear();
    items.push(4);
    held.open();
    expect([await running.finished, await load.launch(store), await drain()]).toMatchObject([
      { status: 'completed', written: 1 },
      { status: 'completed', written: 2 },
      { status: 'drained', written: 1 },
    ]);
    expect([load.sink.rows, polled.rows]).toEqual([range(4), range(4)]);
  });

  test('an instance keeps what a replay needs until its last dead letter is resolved', async () => {
    const store = await testStore(await newStore());
    const bad = new Set([2, 3]);
    const { sink, build } = failingAt(bad, 'test', { skip: { limit: 2 } });
    const lossy = job({ name: 'test', identity: 'run', build });
    await runJob(lossy, { store });
    expect(await pruneAll(store)).toMatchObject({ executions: 0, kept: 1 });

    bad.delete(2);
    await replayDeadLetters(store, { job: 'test' }, { job: lossy });
    expect(sink.rows).toEqual([1, 4, 2]);
    expect(await pruneAll(store)).toMatchObject({ instances: 0, kept: 1 });
    expect(await deadLetters(store)).toMatchObject([{ message: 3 }]);

    await discardDeadLetters(store, { job: 'test' });
    expect(await pruneAll(store)).toMatchObject({ instances: 1, kept: 0 });
    expect(await prefixes(store)).toEqual(['dead-made', 'instance']);
  });

  test('an abandoned instance stays closed once its history and state are gone, and so does a replaced one', async () => {
    const store = await testStore(await newStore());
    const load = failingAt(new Set([3]));
    await load.launch(store);
    await abandonExecution(store, (await load.launch(store, { newInstance: true })).execution!);
    expect(await pruneAll(store)).toMatchObject({ executions: 2, instances: 2 });
    expect(await prefixes(store)).toEqual(['instance']);
    expect(await load.launch(store)).toMatchObject({
      status: 'refused',
      error: { message: expect.stringContaining('abandoned') },
    });
  });

  test("a run prunes what is older than the store's time to keep, and then not again within the hour", async () => {
    const url = await newStore();
    const launch = async (name) => (await setTimeout(110), failingAt(new Set(), name).launch(url));
    const store = await testStore(url);
    expect(await getRetention(store)).toBe('30d');
    await setRetention(store, 'forever');
    for (const name of ['a', 'b']) await launch(name);
    expect(await statuses(store)).toEqual(['b completed', 'a completed']);
    await setRetention(store, '100ms');
    await launch('c');
    expect((await statuses(store)).filter((status) => status !== 'c completed')).toEqual([]);
    for (const name of ['d', 'e']) await launch(name);
    expect((await statuses(store)).slice(0, 2)).toEqual(['e completed', 'd completed']);
    await expect(setRetention(store, '90')).rejects.toThrow(
      "must be a duration above zero, such as '90d', or 'forever'",
    );
  });
});

test('an execution that has just ended can be abandoned before it has given up its lease', async () => {
  const store = await testStore();
  const leaving = gate();
  const release = async (fence) => {
    if (!fence.name.endsWith('/read')) await setTimeout(100, leaving.open());
    return store.lanes.release(fence);
  };
  const execution = start(failingAt(new Set([1])).build, { store: { ...store, lanes: { ...store.lanes, release } } });
  await leaving.opened;
  expect(await abandonExecution(store, (await execution.started)!)).toMatchObject({ status: 'abandoned' });
});

test('a pruning that is cut off at any commit is finished by the next', async () => {
  for (let crashAt = 0, hasCrashed = true; hasCrashed; crashAt++) {
    const store = await testStore();
    const { instance } = await failingAt(new Set()).launch(store);
    const fence = { name: 'seed', token: (await store.lanes.acquire('seed', 'test', 1000))! };
    await store.lanes.commit(fence, { changes: range(4500).map((n) => [`work/${instance}/stage/dedupe/${n}`, '1']) });
    const crashing = crashingStore(store, crashAt);
    await pruneAll(crashing).catch(() => {});
    hasCrashed = crashing.hasCrashed;
    await pruneAll(store);
    expect(await prefixes(store)).toEqual(['instance']);
  }
});
