import { Readable } from 'node:stream';
import { from, observeResults, OutageError, poll, read, results } from 'millrace';
import { firstValueFrom, map, Observable, of, range as rangeOf, Subject, take, toArray } from 'rxjs';
import { expect, test } from 'vitest';
import { atEveryStep, runThroughCrashes } from '../support/crashes.ts';
import { capturedLog, gate, listSink, range, run, start, testStore } from '../support/flows.ts';

async function* slowly<T>(items: T[]) {
  for (const item of items) yield await new Promise<T>((resolve) => setImmediate(resolve, item));
}

const values = [1, 'two', new Date(3), 4n, { five: undefined }, new URL('http://six.test')];

const INPUTS = {
  'an array': () => values,
  'a set': () => new Set(values),
  'an iterator': () => values.values(),
  'an async iterator': () => slowly(values),
  'a stream': () => Readable.from(values),
  'an Observable': () => of(...values),
  'a function': () => () => slowly(values),
  'an async function': () => async () => values,
};

test.each(Object.entries(INPUTS))('%s gives each message once, after a crash at any step', async (_, input) => {
  const steps = await atEveryStep(async (step) => {
    const sink = listSink();
    const build = () => read(from<unknown>(input()), { chunk: 2 }).write(sink);
    const { crashes } = await runThroughCrashes({ build, identity: 'params' }, await testStore(), [step]);
    expect(sink.rows).toEqual(values);
    return crashes;
  });
  expect(steps).toBeGreaterThan(6);
});

test.each([
  [[9, 2, 3, 4], 'other ones'],
  [[1, 9, 3, 4], 'other ones'],
  [[1], 'only 1'],
])('input that has changed where it had committed is refused: %j', async (changed, found) => {
  const store = await testStore();
  const sink = listSink({ refuse: (row) => row === 'bad' });
  const flow = (input) => () => read(from(input), { chunk: 1 }).write(sink);
  await run(flow([1, 2, 'bad']), { store });
  expect(await run(flow(changed), { store })).toMatchObject({
    status: 'refused',
    error: { message: expect.stringContaining(`has read 2 messages before, but its input now starts with ${found}`) },
  });
  await run(flow([1, 2, 3]), { store });
  expect(sink.rows).toEqual([1, 2, 3]);
});

test.each([[[]], [range(2500)]])('a completed job over an array is done until the array changes: %#', async (input) => {
  const store = await testStore();
  const flow = (given) => () => read(from(given)).write(results('out'));
  await run(flow(input), { store });
  expect(await run(flow(input), { store })).toMatchObject({ status: 'completed', completedBefore: true });
  expect(await run(flow([...input, 0]), { store })).toMatchObject({ status: 'refused' });
});

test('an iterator is pulled only as fast as the flow goes, and is closed when the flow stops', async () => {
  const [blocked, closed] = [gate(), gate()];
  let pulled = 0;
  function* endless() {
    try {
      for (;;) yield pulled++;
    } finally {
      closed.open();
    }
  }
  const execution = start(() =>
    read(from(endless), { chunk: 10 })
      .transform((n) => (n === 25 ? new Promise(blocked.open) : n))
      .write(listSink()),
  );
  await blocked.opened;
  await expect.poll(() => execution.progress().written).toBe(20);
  execution.stop();
  await closed.opened;
  expect(pulled).toBeLessThan(100);
});

test('a message does not wait for the next to come', async () => {
  const written = gate();
  const sink = listSink({ afterCommit: written.open });
  await run(() =>
    read(
      from(async function* () {
        yield 1;
        await written.opened;
        yield 2;
      }),
    ).write(sink),
  );
  expect(sink.commits).toEqual([1, 1]);
});

test('an Observable that outruns its buffer is unsubscribed and fails the job, which loses nothing', async () => {
  const store = await testStore();
  const sink = listSink();
  const flow = (count) => () => read(from(rangeOf(1, count), { buffer: 100 })).write(sink);
  expect((await run(flow(Infinity), { store })).error?.message).toMatch(/more than 100 messages ahead.*Raise buffer/);
  expect(await run(flow(200), { store })).toMatchObject({ status: 'completed' });
  expect(sink.rows).toEqual(range(200));
});

test('what came before an error commits, and an outage is waited out', async () => {
  const sink = listSink();
  let subscriptions = 0;
  const flaky = new Observable((subscriber) => {
    subscriber.next(1);
    if (++subscriptions === 1) return subscriber.error(new OutageError('gone'));
    subscriber.next(2);
    subscriber.complete();
  });
  await runThroughCrashes({ build: () => read(from(flaky)).write(sink) }, await testStore(), []);
  expect([sink.rows, subscriptions]).toEqual([[1, 2], 2]);
});

test("an iterator that can't start again fails the job after an outage, and skips nothing", async () => {
  const sink = listSink({ beforeCommit: () => Promise.reject(new OutageError('down')) });
  const build = () => read(from(values.values())).write(sink);
  const { summary } = await runThroughCrashes({ build }, await testStore(), []);
  expect(summary.error?.message).toMatch(/can be read only once. Give it a function/);
});

test('under poll, what is added to an array is read, and a function is asked again after its cursor', async () => {
  const store = await testStore();
  const items = [10, 20];
  const asked: unknown[] = [];
  const newer = (after = 0) => (asked.push(after), items.filter((item) => item > after));
  const [all, byCursor] = [listSink(), listSink()];
  start(() => poll(from(items), { every: 1 }).write(all));
  const flow = () => poll(from(newer, { cursor: (item) => item }), { every: 1 }).write(byCursor);
  await run(flow, { store, drain: true });
  await expect.poll(() => all.rows).toEqual([10, 20]);
  start(flow, { store });
  await expect.poll(() => asked.slice(0, 3)).toEqual([0, 20, 20]);
  items.push(30);
  await expect.poll(() => [all.rows, byCursor.rows]).toEqual([items, items]);
});

test.each([
  [[1, 2], /was given the message with the cursor 1 again/],
  [[1, 1], /two messages have the cursor 1/],
  [[null], /the cursor of null is null/],
])('a cursor that could skip or repeat fails the job: %j', async (items, message) => {
  const sink = listSink();
  const { error } = await start(() =>
    poll(
      from(() => items, { cursor: (item) => item }),
      { every: 1 },
    ).write(sink),
  ).finished;
  expect(error?.message).toMatch(message);
  expect(new Set(sink.rows).size).toBe(sink.rows.length);
});

test('a live Observable goes on after a restart, says that there is a gap, and reuses no idempotency key', async () => {
  const store = await testStore();
  const { log, lines } = capturedLog();
  const events = new Subject<string>();
  const sink = listSink<string[]>();
  const flow = () =>
    poll(from(events, { live: true }))
      .transform((event, { idempotencyKey }) => [event, idempotencyKey])
      .write(sink);
  for (const [index, event] of ['a', 'b'].entries()) {
    const execution = start(flow, { store, log });
    await expect.poll(() => events.observed).toBe(true);
    events.next(event);
    await expect.poll(() => sink.rows[index]?.[0]).toBe(event);
    execution.stop();
    await execution.finished;
    expect(events.observed).toBe(false);
  }
  expect(new Set(sink.rows.map(([, key]) => key)).size).toBe(2);
  expect(lines.filter(({ msg }) => String(msg).includes('have been missed'))).toHaveLength(1);
});

test.each(['text', 5, Promise.resolve([]), { a: 1 }])('%s is no input', (input) => {
  expect(() => from(input as never)).toThrow(/must be an array, an iterable, an async iterable or an Observable/);
});

test("results are an Observable that works with the user's own RxJS, and follows until it is unsubscribed", async () => {
  const store = await testStore();
  const firstTwo = firstValueFrom(
    observeResults<number>(store, 'out', { follow: true }).pipe(
      map(({ value }) => value),
      take(2),
      toArray(),
    ),
  );
  await run(() => read(from([1, 2, 3])).write(results('out')), { store });
  expect(await firstTwo).toEqual([1, 2]);
  expect(await firstValueFrom(observeResults(store, 'out', { after: 2 }).pipe(toArray()))).toEqual([
    { sequence: 3, value: 3, missed: 0 },
  ]);
});
