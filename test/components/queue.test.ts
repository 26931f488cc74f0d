import { poll, read } from 'millrace';
import { expect, test } from 'vitest';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { capturedLog, gate, heldKeys, listSink, listSource, range, run, start, testStore } from '../support/flows.ts';

test('values come out of a queue as they went in', async () => {
  const values = [
    { at: new Date(5), big: 2n ** 70n, money: '0.10', bytes: Buffer.from([0, 255]), text: '\0😀' },
    null,
    undefined,
    NaN,
  ];
  const store = await testStore();
  const sink = listSink();
  await run(() => read(listSource(values)).queue('a').queue('b').write(sink), { store });
  expect(sink.rows).toStrictEqual(values);
  expect(await heldKeys(store)).toEqual([]);
});

test('a full queue stops the source', async () => {
  const clock = new VirtualClock();
  const source = listSource(range(5000));
  const sink = listSink();
  const { open, opened } = gate();
  const execution = start(
    () =>
      read(source)
        .queue('q', { capacity: 100 })
        .transform((n) => opened.then(() => n))
        .write(sink),
    { clock },
  );
  await expect.poll(() => execution.progress().queues[0]?.depth).toBe(100);
  await clock.advance(60_000);
  expect(source.position).toBe(100);
  open();
  await execution.finished;
  expect(sink.rows).toEqual(range(5000));
});

test('a stop while the queue is full loses nothing', async () => {
  const store = await testStore();
  const sink = listSink();
  const flow = (handle) => () =>
    read(listSource(range(300)), { chunk: 40 })
      .transform(async (n) => n)
      .queue('q', { capacity: 50 })
      .transform(handle)
      .write(sink);
  const first = start(
    flow(() => new Promise(() => {})),
    { store },
  );
  await expect.poll(() => first.progress().queues[0]?.depth).toBe(80);
  first.stop();
  expect((await first.finished).status).toBe('stopped');
  await run(
    flow((n) => n),
    { store },
  );
  expect(sink.rows).toEqual(range(300));
});

/** A service whose consumers finish a message only when the test lets them. */
async function scalingService() {
  const clock = new VirtualClock();
  const { log, lines } = capturedLog();
  const input: number[] = [];
  const running: (() => void)[] = [];
  const aborted: number[] = [];
  const sink = listSink();
  const handle = (n, { signal }) =>
    new Promise((resolve) => running.push(() => resolve(signal.aborted ? aborted.push(n) : n)));
  const consumers = { min: 1, max: 8, growAbove: 100, shrinkBelow: 10, cooldown: '1s' };
  const execution = start(
    () => poll(listSource(input), { every: '1s' }).queue('q', { consumers }).transform(handle).write(sink),
    { clock, log },
  );
  await expect.poll(() => execution.progress().queues).toHaveLength(1);
  const depth = () => execution.progress().queues[0]!.depth;
  return {
    clock,
    running,
    aborted,
    sink,
    depth,
    scalings: () => lines.filter(({ msg }) => msg === 'consumers scaled').map((line) => line.consumers),
    fillTo: (wanted) => input.push(...range(wanted - depth(), input.length + 1)),
    drainTo: async (wanted) => {
      while (depth() > wanted) {
        running.shift()?.();
        await clock.advance(0);
      }
    },
  };
}

test('consumers grow for a backlog that a throttle has taken out of the queue', async () => {
  const clock = new VirtualClock();
  const consumers = { min: 1, max: 8, growAbove: 100, shrinkBelow: 10, cooldown: '1s' };
  const handle = (n) => new Promise((resolve) => clock.setTimer(200, () => resolve(n)));
  const execution = start(
    () =>
      poll(listSource(range(900)), { every: '1h' })
        .queue('q', { consumers })
        .throttle('20/s')
        .transform(handle)
        .write(listSink()),
    { clock },
  );
  await expect.poll(() => execution.progress().queues).toHaveLength(1);
  await clock.advance(15_000);
  const before = execution.progress().written;
  await clock.advance(10_000);
  expect(execution.progress().queues[0]!.depth).toBe(0);
  expect(execution.progress().written - before).toBeGreaterThan(180);
});

test('a backlog that swings between the thresholds causes no scaling', async () => {
  const { clock, running, depth, scalings, fillTo, drainTo } = await scalingService();
  fillTo(101);
  await clock.advance(1000);
  while (scalings().length < 2) await clock.advance(1000);
  expect(running).toHaveLength(4);
  for (let swing = 0; swing < 5; swing++) {
    await drainTo(70);
    fillTo(Math.max(depth(), 10));
    await clock.advance(5000);
    fillTo(100);
    await clock.advance(5000);
    expect(depth()).toBe(100);
  }
  expect(scalings()).toEqual([2, 4]);
});

test('scaling down never interrupts work', async () => {
  const { clock, running, aborted, sink, scalings, fillTo, drainTo } = await scalingService();
  fillTo(150);
  await clock.advance(5000);
  await drainTo(0);
  fillTo(8);
  await clock.advance(5000);
  expect(scalings()).toEqual([2, 4, 8, 4, 2, 1]);
  expect(running.length).toBeGreaterThan(1);
  await drainTo(0);
  expect(aborted).toEqual([]);
  expect(sink.rows).toEqual(range(158));
});

test.each([
  [
    'a function, retries included',
    (flow, note) =>
      flow.transform((n, { attempt }) => (note() && attempt === 1 ? Promise.reject(new Error('again')) : n), {
        retry: { maxAttempts: 2, backoff: 0 },
      }),
    30,
  ],
  ['a split', (flow, note) => flow.split((n) => note() && [n]), 15],
])("a queue's rate paces %s", async (_name, behind, calls) => {
  const times: number[] = [];
  const startedAt = performance.now();
  await run(() =>
    behind(read(listSource(range(15))).queue('q', { rate: '5/100ms', consumers: 8 }), () =>
      times.push(performance.now()),
    ).write(listSink()),
  );
  expect(times).toHaveLength(calls);
  expect(times.at(-1)! - startedAt).toBeGreaterThanOrEqual((calls / 5 - 1) * 100);
});
