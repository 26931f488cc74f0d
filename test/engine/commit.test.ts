import { OutageError, read } from 'millrace';
import { expect, test } from 'vitest';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { deadLetters, gate, listSink, listSource, range, run, start, testStore } from '../support/flows.ts';

test('a failed write commits nothing, and a rerun resumes at the last commit, not the last read', async () => {
  const store = await testStore();
  let commits = 0;
  const sink = listSink({
    beforeCommit: async () => (++commits === 2 ? Promise.reject(new Error('disk full')) : undefined),
  });
  const build = () => read(listSource(range(15)), { chunk: 5 }).write(sink);
  expect(await run(build, { store })).toMatchObject({
    status: 'failed',
    read: 5,
    written: 5,
    error: { message: 'disk full' },
  });
  expect(await run(build, { store })).toMatchObject({ status: 'completed', read: 10, written: 10 });
  expect(sink.rows).toEqual(range(15));
});

test('a connection lost during the commit is settled by the marker', async () => {
  const clock = new VirtualClock();
  const outageAt = (times) => {
    let calls = 0;
    return () => {
      if (times.includes(++calls)) throw new OutageError('connection lost');
    };
  };
  const before = outageAt([1, 4]);
  const sink = listSink({ beforeCommit: async () => before(), afterCommit: outageAt([2, 3, 5]) });
  const summary = await clock.runUntil(run(() => read(listSource(range(10)), { chunk: 2 }).write(sink), { clock }));
  expect(summary).toMatchObject({ status: 'completed', read: 10, written: 10 });
  expect(sink.rows).toEqual(range(10));
});

test('refused rows become dead letters in one commit, with no function run again', async () => {
  const store = await testStore();
  const sink = listSink({ refuse: (n) => n === 20 || n === 40 });
  let calls = 0;
  await run(
    () =>
      read(listSource(range(5)), { chunk: 5, skip: { limit: 2 } })
        .transform((n) => ++calls && n * 10)
        .write(sink),
    { store },
  );
  expect([sink.rows, sink.commits, calls]).toEqual([[10, 30, 50], [3], 5]);
  expect(await deadLetters(store)).toMatchObject(
    [2, 4].map((n) => ({ stage: 'write', place: `list record ${n}`, message: n * 10 })),
  );
});

test('one skip limit holds across stages, lanes and restarts', async () => {
  const store = await testStore();
  const sink = listSink({ refuse: (n) => n === 7 });
  const flow = (limit) => () =>
    read(listSource(range(8)), { chunk: 2, skip: { limit } })
      .transform((n) => (n === 2 ? Promise.reject(new Error('two')) : n))
      .queue('q')
      .write(sink);
  for (let attempt = 0; attempt < 2; attempt++) {
    expect((await run(flow(1), { store })).error?.message).toMatch(
      /^list record 7, at write: refused\. That is more bad records than the skip limit of 1\. The message is already in the store/,
    );
  }
  expect((await run(flow(2), { store })).status).toBe('completed');
  expect(sink.rows).toEqual([1, 3, 4, 5, 6, 8]);
  expect(await deadLetters(store)).toHaveLength(2);
});

test('a slow sink stops the source', async () => {
  const clock = new VirtualClock();
  const { open, opened } = gate();
  const source = listSource(range(1000));
  const execution = start(() => read(source, { chunk: 10 }).write(listSink({ beforeCommit: () => opened })), { clock });
  await expect.poll(() => source.position).toBe(20);
  await clock.advance(60_000);
  expect(source.position).toBe(20);
  open();
  expect((await execution.finished).written).toBe(1000);
});

test('a stop commits what is in flight, so that no call is repeated', async () => {
  const store = await testStore();
  const sink = listSink();
  const { open, opened } = gate();
  const calls: number[] = [];
  const build = () =>
    read(listSource(range(100)), { chunk: 4 })
      .transform((n) => opened.then(() => calls.push(n) && n), { concurrency: 6 })
      .write(sink);
  const first = start(build, { store, grace: '1m' });
  await new VirtualClock().advance(0);
  first.stop();
  open();
  expect(await first.finished).toMatchObject({ status: 'stopped', written: 12 });
  await run(build, { store });
  expect([sink.rows, calls]).toEqual([range(100), range(100)]);
});

test('a grace period longer than a timer can be is not over at once', async () => {
  const slow = (n) => (execution.stop(), new Promise((resolve) => void globalThis.setTimeout(resolve, 20, n)));
  const execution = start(
    () =>
      read(listSource([1]))
        .transform(slow)
        .write(listSink()),
    { grace: '30d' },
  );
  expect(await execution.finished).toMatchObject({ written: 1 });
});

test('an owner that has lost its lease cannot commit', async () => {
  const store = await testStore();
  const stalled = gate();
  const woken = gate();
  const sink = listSink();
  const flow = (handle) => () =>
    read(listSource(range(9)), { chunk: 3 })
      .transform(handle)
      .write(sink);
  const expiring = {
    ...store,
    lanes: {
      ...store.lanes,
      acquire: (name, holder, _ttl, replacing) => store.lanes.acquire(name, holder, 0, replacing),
    },
  };
  const stall = (n) => (n === 5 ? (stalled.open(), woken.opened.then(() => n)) : n);
  const old = start(flow(stall), { store: expiring });
  await stalled.opened;
  expect(
    (
      await run(
        flow((n) => n),
        { store },
      )
    ).status,
  ).toBe('completed');
  woken.open();
  expect((await old.finished).status).toBe('running-elsewhere');
  expect(sink.rows).toEqual(range(9));
});

test('a holder on another host is waited for until its lease ends, and refused if it renews', async () => {
  const store = await testStore();
  const names: string[] = [];
  const watched = {
    ...store,
    lanes: { ...store.lanes, holding: (name) => (names.push(name), store.lanes.holding(name)) },
  };
  const launch = () => run(() => read(listSource([1])).write(listSink()), { store: watched, newInstance: true });
  await launch();
  const hold = async (ttl) => ({
    name: names[0]!,
    token: (await store.lanes.acquire(names[0]!, '{"host":"far","pid":1}', ttl))!,
  });

  await hold(300);
  const heldAt = Date.now();
  expect((await launch()).status).toBe('completed');
  expect(Date.now() - heldAt).toBeGreaterThanOrEqual(290);

  const fence = await hold(15_000);
  const looks = names.length;
  const second = launch();
  await expect.poll(() => names.length).toBeGreaterThan(looks + 1);
  await store.lanes.renew([fence], 15_000);
  expect(await second).toMatchObject({
    status: 'running-elsewhere',
    error: { message: 'it is already running, in process 1 on far' },
  });
});
