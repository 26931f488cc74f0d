import { poll, read } from 'millrace';
import { expect, test } from 'vitest';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { heldKeys, listSink, listSource, range, run, start, testStore } from '../support/flows.ts';
import { through } from '../support/timeline.ts';

const HOUR = 3_600_000;

test('messages leave at their own due times, and none holds up another', async () => {
  const clock = new VirtualClock(new Date(0));
  const sink = listSink();
  const dues = [new Date(24 * HOUR), '2h', new Date(-5), 1000, new Date(2 * HOUR)];
  await clock.runUntil(
    run(
      () =>
        read(listSource(range(5, 0)))
          .queue('q')
          .delay((n) => dues[n]!)
          .transform((n) => [n, clock.now()])
          .write(sink),
      { clock },
    ),
  );
  expect(sink.rows).toEqual([
    [2, 0],
    [3, 1000],
    [1, 2 * HOUR],
    [4, 2 * HOUR],
    [0, 24 * HOUR],
  ]);
});

test('a stored due time outlives a restart and a new setting', async () => {
  const clock = new VirtualClock(new Date(0));
  const store = await testStore();
  const sink = listSink();
  const flow = (wait) => () =>
    poll(listSource(range(3000)), { every: '1d' })
      .delay(wait)
      .transform((n) => [n, clock.now()])
      .write(sink);
  const first = start(flow('5h'), { clock, store });
  await expect.poll(() => first.progress().stages['delay-1']?.held).toBe(3000);
  await clock.advance(HOUR);
  first.stop();
  expect(await first.finished).toMatchObject({ status: 'stopped', written: 0 });

  expect(await clock.runUntil(run(flow('1s'), { clock, store, drain: true }))).toMatchObject({
    status: 'drained',
    read: 0,
  });
  expect(sink.rows).toEqual(range(3000).map((n) => [n, 5 * HOUR]));
  expect(await heldKeys(store)).toEqual([]);
});

test('a message that fell due while the job was down leaves at once, and before one that is due on arrival', async () => {
  const clock = new VirtualClock(new Date(0));
  const store = await testStore();
  const sink = listSink();
  const waits = [2000];
  const flow = () =>
    poll(listSource(waits))
      .delay((wait) => wait)
      .transform((wait) => [wait, clock.now()])
      .write(sink);
  const first = start(flow, { clock, store });
  await clock.advance(100);
  first.stop();
  expect(await clock.runUntil(first.finished)).toMatchObject({ stages: { 'delay-1': { held: 1 } } });
  await clock.advance(HOUR - clock.now());
  waits.push(0);
  await clock.runUntil(run(flow, { clock, store, drain: true }));
  expect(sink.rows).toEqual([
    [2000, HOUR],
    [0, HOUR],
  ]);
  expect(await heldKeys(store)).toEqual([]);
});

test('messages that are due on arrival pass in the order of their times, past those that wait', async () => {
  const { rows, stages } = await through([2e12, 30, 10, 20], (flow) => flow.delay((time) => new Date(time)), {
    chunk: 4,
  });
  expect([rows, stages['delay-1']]).toMatchObject([[10, 20, 30, 2e12], { in: 4, out: 4, held: 0 }]);
});

test.each([new Date(NaN), 'tomorrow', undefined, Date.parse('2030-01-01')])('%s is no due time', async (due) => {
  const { error } = await run(() =>
    read(listSource([1]))
      .delay(() => due as never)
      .write(listSink()),
  );
  expect(error?.message).toMatch(/^list record 1, at delay-1: delay\(\) was given .* Return a valid Date/);
});
