import { FatalError, OutageError, read } from 'millrace';
import { currentCall, Limiter, sleep } from 'millrace/kit';
import { VirtualClock } from 'millrace/testing';
import { expect, test, vi } from 'vitest';
import { deadLetters, listSink, listSource, range, run, testStore } from '../support/flows.ts';

/** `callsOf` is given a way to make a call that answers after some milliseconds. */
async function gathered(callsOf, options = {}, input: unknown[] = [1]) {
  const clock = new VirtualClock();
  const store = await testStore();
  const sink = listSink<{ original; answers; missing }>();
  const calls = callsOf((wait, answer) => () => sleep(clock, wait).then(() => answer));
  const build = () =>
    read(listSource(input), { skip: { limit: 1 } })
      .scatterGather(calls, options)
      .write(sink);
  const startedAt = clock.now();
  const summary = await clock.runUntil(run(build, { store, clock }));
  const errors = (await deadLetters(store)).map(({ error }) => error.message);
  return { summary, rows: sink.rows, errors, seconds: Math.floor((clock.now() - startedAt) / 1000) };
}

const failing = (error) => () => Promise.reject(error);
const LATE = { name: 'TimeoutError', message: 'it took longer than its timeout of 5s' };

test('the calls run at once, and each gets a copy of the message and a key of its own', async () => {
  const keys = new Set();
  const changing = (message, { idempotencyKey }) => (keys.add(idempotencyKey), ++message.n);
  const calls = (after) => ({ a: after(3000, 'a'), b: after(3000, 'b'), c: changing, d: changing });
  const { rows, seconds } = await gathered(calls, {}, [{ n: 1 }]);
  expect(rows).toEqual([{ original: { n: 1 }, answers: { a: 'a', b: 'b', c: 2, d: 2 }, missing: {} }]);
  expect({ seconds, keys: keys.size }).toEqual({ seconds: 3, keys: 2 });
});

test('by default a call that fails or is late makes the message a bad record, and the others are called off', async () => {
  let signal;
  const waiting = (_message, context) => ((signal = context.signal), new Promise(() => {}));
  expect((await gathered(() => ({ a: failing(new Error('no')), b: waiting }))).errors).toEqual([
    "it lacks answers that it needs. 'a' gave none: no",
  ]);
  expect(signal.aborted).toBe(true);
  expect((await gathered(() => ({ a: () => 1, b: waiting }), { timeout: '5s' })).errors).toEqual([
    `it lacks answers that it needs. 'b' gave none: ${LATE.message}`,
  ]);
});

test.each([[['a']], [2]])(
  'with need: %j, it takes what has come by the timeout, and says why the rest has not',
  async (need) => {
    const calls = (after) => ({
      a: after(10, 'a'),
      b: after(4000, 'b'),
      slow: after(60_000, 'slow'),
      bad: failing(new RangeError('no')),
      down: failing(new OutageError('down')),
    });
    const { rows, seconds } = await gathered(calls, { need, timeout: '5s' });
    const missing = { slow: LATE, bad: { name: 'RangeError', message: 'no' }, down: LATE };
    expect(rows).toEqual([{ original: 1, answers: { a: 'a', b: 'b' }, missing }]);
    expect(seconds).toBe(5);
  },
);

test('an outage of a call that is needed is waited out past the timeout, and a retry repeats only its own call', async () => {
  const counts = { down: 0, flaky: 0, sound: 0 };
  const calls = () => ({
    down: () => (++counts.down < 9 ? Promise.reject(new OutageError('down')) : 'up'),
    flaky: () => (++counts.flaky < 3 ? Promise.reject(new Error('no')) : 'yes'),
    sound: () => ++counts.sound,
  });
  const { rows } = await gathered(calls, { timeout: '100ms', retry: { maxAttempts: 3 } });
  expect(rows[0]!.answers).toEqual({ down: 'up', flaky: 'yes', sound: 1 });
});

test('a fatal error fails the job, also in a call that is not needed', async () => {
  const { summary } = await gathered(() => ({ a: failing(new FatalError('broken')) }), { need: 0 });
  expect(summary.error?.message).toBe('list record 1, at scatterGather-1/a: broken');
});

test('a call parks its message, and other keys go on', async () => {
  new Limiter({ name: 'test', rate: [] });
  let refusals = 2;
  const use = (key) => key === 'a' && refusals-- > 0 && currentCall()!.mayPark!(key, 500, 'it is revoked');
  const { rows } = await gathered(() => ({ use, other: () => 1 }), {}, ['a', 'b']);
  expect(rows.map(({ original }) => original)).toEqual(['b', 'a']);
});

test.each([['c'], 3, 'some'].map((need) => [need]))('need: %j is refused', async (need) => {
  const { summary } = await gathered(() => ({ a() {}, b() {} }), { need });
  expect(summary.error?.message).toMatch(/need must be 'all', a list of some of a, b, or a number from 0 to 2/);
});

test('many calls raise no warning of a leak', async () => {
  const warn = vi.spyOn(process, 'emitWarning');
  const { rows } = await gathered((after) => Object.fromEntries(range(20).map((n) => [n, after(5, n)])), {
    timeout: '1s',
  });
  expect(Object.values(rows[0]!.answers)).toEqual(range(20));
  expect(warn).not.toHaveBeenCalled();
});
