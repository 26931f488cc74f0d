import { FatalError, read } from 'millrace';
import { expect, test, vi } from 'vitest';
import { deadLetters, gate, listSink, listSource, range, run, start, testStore } from '../support/flows.ts';

const priority = (n) => (n % 100 === 0 ? 9 : n % 10 === 0);

/** Leaves 1 to 300 in the queue `q`. */
async function backlog(store, sink, options) {
  const { open, opened } = gate();
  const execution = start(
    () =>
      read(listSource(range(300)))
        .queue('q', options)
        .transform(() => opened.then(() => Promise.reject(new Error('broken'))))
        .write(sink),
    { store },
  );
  await vi.waitFor(() => expect(execution.progress().queues[0]?.depth).toBe(300), 20_000);
  open();
  await execution.finished;
}

test.each([{ priority }, {}])(
  'the most urgent leave first, each priority in order, after a restart with %o',
  async (options) => {
    const store = await testStore();
    const sink = listSink();
    await backlog(store, sink, { priority });
    await run(
      () =>
        read(listSource(range(300)))
          .queue('q', options)
          .write(sink),
      { store },
    );
    expect(sink.rows).toEqual(range(300).toSorted((a, b) => Number(priority(b)) - Number(priority(a))));
  },
);

test('an urgent message passes a backlog that was there before the queue had priorities', async () => {
  const store = await testStore();
  const sink = listSink<number>();
  await backlog(store, sink, {});
  const { open, opened } = gate();
  const execution = start(
    () =>
      read(listSource(range(301)))
        .queue('q', { priority: (n) => n === 301 })
        .transform((n) => opened.then(() => n))
        .write(sink),
    { store },
  );
  await vi.waitFor(() => expect(execution.progress().queues[0]?.depth).toBe(301), 20_000);
  open();
  await execution.finished;
  // Only what the consumer had already been given is ahead of it.
  expect(sink.rows.indexOf(301)).toBeLessThanOrEqual(16);
  expect(sink.rows.filter((n) => n !== 301)).toEqual(range(300));
});

test('parts of different priorities are gathered, and a wrong priority is a bad record', async () => {
  const store = await testStore();
  const sink = listSink();
  const build = () =>
    read(listSource([[0, 9, 3], [10], [2, 1]]), { skip: { limit: 1 } })
      .split((list) => list)
      .queue('q', { priority: (n) => n })
      .aggregate()
      .transform(({ parts }) => parts)
      .write(sink);
  await run(build, { store });
  expect(sink.rows).toEqual([
    [0, 9, 3],
    [2, 1],
  ]);
  expect((await deadLetters(store))[0]?.error.message).toContain('at q: its priority is 10. Return a whole number');
});

function giveUp(): never {
  throw new FatalError('the rules are missing');
}

test.each([{ priority: giveUp }, { shards: { count: 2, by: giveUp } }])(
  "a FatalError from a queue's function is never skipped: %o",
  async (options) => {
    const build = () =>
      read(listSource([1]), { skip: { limit: 1 } })
        .queue('q', options)
        .write(listSink());
    expect(await run(build)).toMatchObject({
      status: 'failed',
      deadLetters: 0,
      error: { message: 'list record 1, at q: the rules are missing' },
    });
  },
);
