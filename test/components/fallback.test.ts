import { FatalError, OutageError, read } from 'millrace';
import { VirtualClock } from 'millrace/testing';
import { expect, test } from 'vitest';
import { deadLetters, listSink, listSource, range, run, testStore } from '../support/flows.ts';

function failingOn(bad, error = new TypeError('no')) {
  return (n: number) => {
    if (n === bad) throw error;
    return n;
  };
}

test('after the last attempt, the fallback gets the input, the error and the stage', async () => {
  const error = new TypeError('no');
  const sink = listSink();
  const summary = await run(() =>
    read(listSource([{ n: 1 }, { n: 2 }]))
      .transform((message) => failingOn(2, error)(message.n++), {
        name: 'score',
        retry: { maxAttempts: 3, backoff: 0 },
        fallback: ({ message, error: thrown, stage }, { attempt }) => ({ message, error: thrown, stage, attempt }),
      })
      .write(sink),
  );
  expect(sink.rows).toEqual([1, { message: { n: 2 }, error, stage: 'score', attempt: 3 }]);
  expect(summary).toMatchObject({ status: 'completed', deadLetters: 0 });
});

test('a filter and a split fall back too', async () => {
  const sink = listSink();
  await run(() =>
    read(listSource(range(3)))
      .filter(failingOn(1), { fallback: () => false })
      .split((n) => [failingOn(2)(n)], { fallback: async ({ message }) => [-message, -message] })
      .write(sink),
  );
  expect(sink.rows).toEqual([-2, -2, 3]);
});

test('a fallback that throws is called once, and leaves a dead letter', async () => {
  const store = await testStore();
  let calls = 0;
  function fallback({ error }) {
    calls++;
    throw error;
  }
  await run(
    () =>
      read(listSource([1]), { skip: { limit: 1 } })
        .transform(failingOn(1), { retry: { maxAttempts: 2, backoff: 0 }, fallback })
        .write(listSink()),
    { store },
  );
  expect(calls).toBe(1);
  expect(await deadLetters(store)).toMatchObject([{ message: 1, error: { name: 'TypeError', message: 'no' } }]);
});

test('an outage is waited out and a fatal error fails the job, with no fallback', async () => {
  const clock = new VirtualClock();
  const sink = listSink();
  let outages = 2;
  const call = (n) => (n === 1 && outages-- > 0 ? Promise.reject(new OutageError('down')) : n);
  const build = () =>
    read(listSource([1, 2]), { chunk: 1 })
      .transform(call, { fallback: () => 0 })
      .transform(failingOn(2, new FatalError('broken')), { fallback: () => 0 })
      .write(sink);
  const summary = await clock.runUntil(run(build, { clock }));
  expect(sink.rows).toEqual([1]);
  expect(summary.error?.message).toBe('list record 2, at transform-2: broken');
});

test.each([false, true])(
  'a delayed message that always fails is tried five times, and kept (fallback: %s)',
  async (has) => {
    const clock = new VirtualClock();
    const store = await testStore();
    const sink = listSink();
    const attempts: number[] = [];
    const build = () =>
      read(listSource([1]), { skip: { limit: 1 } })
        .delay('1h')
        .transform((n, { attempt }) => (attempts.push(attempt), failingOn(1)(n)), {
          retry: { maxAttempts: 5, backoff: '1s', maxBackoff: '1s' },
          ...(has && { fallback: (_failed, { attempt }) => `gave up at ${attempt}` }),
        })
        .write(sink);
    await clock.runUntil(run(build, { clock, store }));
    expect(attempts).toEqual(range(5));
    expect(sink.rows).toEqual(has ? ['gave up at 5'] : []);
    expect(await deadLetters(store)).toMatchObject(has ? [] : [{ stage: 'transform-1', message: 1 }]);
  },
);

test.each([false, true])(
  'an error goes where the flow says, whatever lies before the stage (queue: %s)',
  async (queued) => {
    const outcomeWith = async (options) => {
      const sink = listSink();
      const { error } = await run(() => {
        const start = read(listSource([1]));
        return (queued ? start.queue('work') : start).transform(failingOn(1), options).write(sink);
      });
      return error?.message ?? sink.rows;
    };
    expect(await outcomeWith({})).toMatch(/^list record 1, at transform-1: no\./);
    expect(await outcomeWith({ fallback: ({ message }) => -message })).toEqual([-1]);
  },
);
