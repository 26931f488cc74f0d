import { setTimeout } from 'node:timers/promises';
import { FatalError, OutageError, read } from 'millrace';
import { expect, test } from 'vitest';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import {
  capturedLog,
  deadLetters,
  gate,
  listSink,
  listSource,
  range,
  run,
  start,
  testStore,
} from '../support/flows.ts';

const fail = (error) => {
  throw error;
};

test('order is kept while calls overlap across chunks, up to the concurrency', async () => {
  const sink = listSink();
  let running = 0;
  let most = 0;
  const slow = async (n) => {
    most = Math.max(most, ++running);
    await setTimeout(20 + ((n * 7) % 13));
    running--;
    return n * 2;
  };
  const summary = await run(() =>
    read(listSource(range(120)), { chunk: 3 })
      .transform(slow, { concurrency: 10 })
      .filter(async (n) => n % 3 !== 0)
      .write(sink),
  );
  expect(sink.rows).toEqual(
    range(120)
      .map((n) => n * 2)
      .filter((n) => n % 3 !== 0),
  );
  expect(most).toBe(10);
  expect(summary).toMatchObject({ status: 'completed', read: 120, written: 80, filtered: 40 });
});

test('thousands of synchronous calls behind a slow one complete', async () => {
  const sink = listSink();
  await run(() =>
    read(listSource(range(20_000)), { chunk: 5 })
      .transform((n) => (n === 1 ? setTimeout(300, n) : n), { concurrency: 2 })
      .write(sink),
  );
  expect(sink.rows).toEqual(range(20_000));
});

test('a retry waits in place, with a backoff that doubles', async () => {
  const clock = new VirtualClock(new Date(0));
  const sink = listSink();
  const attempts: number[][] = [];
  const flaky = (n, { attempt }) => {
    if (n === 2) attempts.push([attempt, clock.now()]);
    return n === 2 && attempt < 3 ? fail(new Error('flaky')) : n;
  };
  await clock.runUntil(
    run(
      () =>
        read(listSource([1, 2, 3]))
          .transform(flaky, { retry: { maxAttempts: 3, backoff: '1m', maxBackoff: '1h' } })
          .write(sink),
      { clock },
    ),
  );
  expect(sink.rows).toEqual([1, 2, 3]);
  expect(attempts.map(([attempt]) => attempt)).toEqual([1, 2, 3]);
  const [first, second] = [1, 2].map((at) => (attempts[at]![1]! - attempts[at - 1]![1]!) / 60_000);
  expect([first! >= 0.5 && first! <= 1, second! >= 1 && second! <= 2]).toEqual([true, true]);
});

test('a timeout aborts the call, is retried, and then makes a dead letter', async () => {
  const clock = new VirtualClock();
  const store = await testStore();
  const sink = listSink();
  const signals: AbortSignal[] = [];
  const hang = (n, { signal }) => (n === 2 ? new Promise(() => signals.push(signal)) : n);
  const build = () =>
    read(listSource([1, 2, 3]), { skip: { limit: 1 } })
      .transform(hang, { name: 'look-up', timeout: '5s', retry: { maxAttempts: 2 } })
      .write(sink);
  await clock.runUntil(run(build, { clock, store }));
  expect(sink.rows).toEqual([1, 3]);
  expect(signals.map(({ aborted }) => aborted)).toEqual([true, true]);
  expect(await deadLetters(store)).toMatchObject([
    {
      job: 'test',
      stage: 'look-up',
      place: 'list record 2',
      message: 2,
      error: { name: 'TimeoutError', message: 'it took longer than its timeout of 5s' },
    },
  ]);
});

test('the idempotency key is the same after a restart, and differs by part, stage and instance', async () => {
  const store = await testStore();
  const seen: string[][] = [];
  const launch = (isBroken, options = {}) => {
    const keys: string[] = [];
    seen.push(keys);
    const note = (n, context) => keys.push(context.idempotencyKey) && n;
    const build = () =>
      read(listSource([1, 2]))
        .split((n) => [n, n])
        .transform(note)
        .filter(note)
        .transform((n) => (isBroken ? fail(new FatalError('stop')) : n))
        .write(listSink());
    return run(build, { store, ...options });
  };
  await launch(true);
  await launch(false);
  await launch(false, { newInstance: true });
  expect(seen[1]).toEqual(seen[0]);
  expect(new Set([...seen[1]!, ...seen[2]!]).size).toBe(16);
});

test('headers and the logger name the message', async () => {
  const { log, lines } = capturedLog();
  const sink = listSink();
  const describe = (part, context) => {
    context.log.info('seen');
    return { part, ...context.headers };
  };
  const { instance } = await run(
    () =>
      read(listSource([['a', 'b']]))
        .split((parts) => parts)
        .transform(describe)
        .write(sink),
    { log },
  );
  expect(sink.rows[1]).toEqual({ part: 'b', id: `${instance}/1/1`, place: 'list record 1, part 2', path: [1] });
  expect(lines.find(({ msg }) => msg === 'seen')).toMatchObject({
    job: 'test',
    stage: 'transform-1',
    place: 'list record 1, part 1',
  });
});

test('an outage is waited out and said, uses no attempt, and makes no dead letter', async () => {
  const clock = new VirtualClock(new Date(0));
  const { log, lines } = capturedLog();
  const sink = listSink();
  const refused = new TypeError('fetch failed', { cause: Object.assign(new Error('no'), { code: 'ECONNREFUSED' }) });
  const call = (n, { attempt }) => (clock.now() < 60_000 ? fail(refused) : [n, attempt]);
  const summary = await clock.runUntil(
    run(
      () =>
        read(listSource([1, 2]))
          .transform(call)
          .write(sink),
      { clock, log },
    ),
  );
  expect(summary).toMatchObject({ status: 'completed', deadLetters: 0 });
  expect(sink.rows).toEqual([
    [1, 1],
    [2, 1],
  ]);
  expect(lines.map(({ msg }) => msg)).toContain('waiting out an outage: fetch failed');
});

test('a finite job fails when an outage outlasts its limit, whatever skip allows', async () => {
  const clock = new VirtualClock(new Date(0));
  const build = () =>
    read(listSource(range(8)), { skip: { limit: 99 } })
      .transform(() => fail(new OutageError('down')))
      .write(listSink());
  const summary = await clock.runUntil(run(build, { clock, definition: { outageLimit: '10m' } }));
  expect(summary).toMatchObject({ status: 'failed', deadLetters: 0 });
  expect(summary.error?.message).toBe(
    "list record 1, at transform-1: down. It has been down for 10m, which is the job's outageLimit. Run again to resume",
  );
  expect(clock.now()).toBeCloseTo(600_000);
});

test('a fatal error ends the stage, and a chunk that cannot commit makes no further calls', async () => {
  const calls: number[] = [];
  const source = () => read(listSource(range(500)), { chunk: 500 });
  await run(() =>
    source()
      .transform(async (n) => calls.push(n) && fail(new FatalError('wrong key')))
      .write(listSink()),
  );
  await run(() =>
    source()
      .filter((n) => n < 500 || fail(new Error('bad')))
      .transform((n) => calls.push(n))
      .write(listSink()),
  );
  expect(calls).toEqual([1]);
});

test('large results do not pile up behind one slow call', async () => {
  const { open, opened } = gate();
  let calls = 0;
  const call = async (n) => ++calls && (n === 1 ? opened : 'x'.repeat(100_000));
  const execution = start(() =>
    read(listSource(range(3000)))
      .transform(call, { concurrency: 16 })
      .transform(() => 0)
      .write(listSink()),
  );
  await expect.poll(() => calls).toBeGreaterThan(200);
  await new VirtualClock().advance(0);
  expect(calls).toBeLessThan(600);
  open();
  expect((await execution.finished).written).toBe(3000);
});

test('a function that changes its input spoils no retry, dead letter or original', async () => {
  const store = await testStore();
  const sink = listSink();
  const input = [1, 2, 3].map((id) => ({ id, sums: { total: 0 } }));
  const add = async (row, { attempt }) => {
    row.sums.total += 100;
    return attempt < 3 || row.id === 3 ? fail(new Error('again')) : row;
  };
  const spoil = ({ parts: [row], original }) =>
    original.id === 1 ? [original, row] : fail(new Error(String(row.id++)));
  const build = () =>
    read(listSource(input), { skip: { limit: 2 } })
      .split((row) => [row])
      .transform(add, { retry: { maxAttempts: 3, backoff: 0 } })
      .aggregate()
      .transform(spoil as never, { retry: { maxAttempts: 1 } })
      .write(sink);
  await run(build, { store });
  expect(sink.rows).toEqual([
    [
      { id: 1, sums: { total: 0 } },
      { id: 1, sums: { total: 100 } },
    ],
  ]);
  expect(await deadLetters(store)).toMatchObject([
    { causes: [{ message: { id: 3, sums: { total: 0 } } }] },
    { message: { parts: [{ id: 2 }] } },
  ]);
});

test.each([{}, { retry: { maxAttempts: 2 } }, { timeout: '1m' }])(
  'a function that has a then is awaited like a promise, with %j',
  async (options) => {
    const sink = listSink();
    // oxlint-disable-next-line unicorn/no-thenable -- Some query builders are such functions.
    const later = (value) => Object.assign(() => {}, { then: (...both) => Promise.resolve(value).then(...both) });
    await run(() =>
      read(listSource(range(4)))
        .filter((n) => later(n % 2 === 0), options)
        .transform((n) => later(n * 10), options)
        .write(sink),
    );
    expect(sink.rows).toEqual([20, 40]);
  },
);

test('a synchronous function that changes what is nested in a message leaves its dead letter as it came', async () => {
  const [sink, store] = [listSink(), await testStore()];
  const orders = () => range(4).map((id) => ({ id, lines: range(id === 4 ? 3000 : 1).map(() => ({ cents: 100 })) }));
  function addTax(order) {
    for (const line of order.lines) line.cents += 20;
    if (order.id > 2) throw new Error('no rate');
    return order.lines[0].cents;
  }
  await run(
    () =>
      read(listSource(orders()), { skip: { limit: 2 } })
        .transform(addTax)
        .write(sink),
    { store },
  );
  expect(sink.rows).toEqual([120, 120]);
  expect((await deadLetters(store)).map(({ message }) => message)).toEqual(orders().slice(2));
});
