import { setTimeout } from 'node:timers/promises';
import { FatalError, OutageError, poll, type Source } from 'millrace';
import { expect, test } from 'vitest';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { capturedLog, deadLetters, listSink, listSource, range, run, start, testStore } from '../support/flows.ts';

const failWhen = (isBad) => (n) => {
  if (isBad(n)) throw new Error('typo');
  return n;
};

test('pages are read back to back until none is left, and then once in each interval', async () => {
  const clock = new VirtualClock();
  const input = range(25);
  const source = listSource(input);
  const sink = listSink();
  start(() => poll(source, { every: '5s', pageSize: 10 }).write(sink), { clock });
  await expect.poll(() => sink.commits).toEqual([10, 10, 5]);
  input.push(26);
  await clock.advance(4999);
  expect(source.reads).toEqual([10, 10, 10, 5]);
  await clock.advance(1);
  expect(sink.rows).toEqual(range(26));
});

test('polls never overlap, even when one outlasts the interval', async () => {
  let running = 0;
  const overlaps: number[] = [];
  const read = async () => {
    overlaps.push(++running);
    await setTimeout(15);
    running--;
    return 'idle' as const;
  };
  start(() =>
    poll({ identity: 'slow', openReader: async () => ({ read, close() {} }) }, { every: '1ms' }).write(listSink()),
  );
  await expect.poll(() => overlaps.length).toBeGreaterThan(5);
  expect(new Set(overlaps)).toEqual(new Set([1]));
});

test('each run goes on from the cursor, and a drain with dead letters fails unless skip allows them', async () => {
  const store = await testStore();
  const input = range(5);
  const sink = listSink();
  const drain = (options?) =>
    run(
      () =>
        poll(listSource(input), options)
          .transform(failWhen((n) => n % 5 === 0))
          .write(sink),
      { store, drain: true },
    );
  expect(await drain()).toMatchObject({
    status: 'failed',
    written: 4,
    deadLetters: 1,
    error: { message: expect.stringContaining('it made a dead letter, and skip allows 0') },
  });
  expect(await drain()).toMatchObject({ status: 'drained', read: 0 });
  input.push(...range(5, 6));
  expect(await drain({ skip: { limit: 1 } })).toMatchObject({ status: 'drained', read: 5, deadLetters: 1 });
  expect(sink.rows).toEqual([1, 2, 3, 4, 6, 7, 8, 9]);
});

test('a long run of failures pauses the service and keeps its backlog, until it is mended', async () => {
  const clock = new VirtualClock();
  const store = await testStore();
  const sink = listSink();
  let hasTypo = true;
  const execution = start(
    () =>
      poll(listSource(range(500)))
        .transform(failWhen(() => hasTypo))
        .write(sink),
    { clock, store },
  );
  await expect.poll(() => execution.progress().waitingFor).toBe('paused as unhealthy: typo');
  await clock.advance(600_000);
  const lost = (await deadLetters(store)).length;
  expect(lost).toBeLessThan(50);
  hasTypo = false;
  await clock.advance(60_000);
  await expect.poll(() => sink.rows).toEqual(range(500 - lost, lost + 1));
});

test('many failures with successes between them do not pause it', async () => {
  const build = () =>
    poll(listSource(range(500)), { skip: { limit: 500 } })
      .transform(failWhen((n) => n % 50 !== 0))
      .write(listSink());
  expect(await run(build, { drain: true })).toMatchObject({ status: 'drained', written: 10, deadLetters: 490 });
});

test('a long run of failed groups pauses it too, though half of their parts succeed', async () => {
  const build = () =>
    poll(listSource(range(300)))
      .split(() => [1, 2])
      .transform(failWhen((n) => n === 2))
      .aggregate()
      .write(listSink());
  const { error, deadLetters: count } = await run(build, { drain: true });
  expect(error?.message).toContain('That makes 50 failures in a row');
  expect(count).toBeLessThan(50);
});

test('an empty page is waited after, and a read that throws at once is reported', async () => {
  const clock = new VirtualClock();
  const sourceOf = (read) => ({ identity: 'own', openReader: async () => ({ read, close() {} }) });
  let reads = 0;
  start(
    () =>
      poll(
        sourceOf(async () => ++reads && { values: [], position: { at: 0 } }),
        { every: '5s' },
      ).write(listSink()),
    { clock },
  );
  await expect.poll(() => reads).toBe(2);
  await clock.advance(10_000);
  expect(reads).toBe(4);
  expect((await run(() => poll(sourceOf(failWhen(() => true))).write(listSink()))).error?.message).toBe('typo');
});

test('a page is acknowledged only once it has been handled, so a failure loses none of it', async () => {
  const store = await testStore();
  const list = listSource(range(3));
  const acknowledged: number[] = [];
  const source: Source<number, number> = {
    identity: list.identity,
    openReader: async (context, position) => ({
      ...(await list.openReader(context, position)),
      committed: (upTo) => void acknowledged.push(upTo),
    }),
  };
  const sink = listSink();
  const drainWith = (handle) => run(() => poll(source).transform(handle).write(sink), { store, drain: true });
  await drainWith(() => Promise.reject(new FatalError('broken')));
  expect(acknowledged).toEqual([]);
  await drainWith(failWhen((n) => n === 1));
  expect([acknowledged, sink.rows]).toEqual([[3], [2, 3]]);
  expect(await deadLetters(store)).toMatchObject([{ message: 1 }]);
});

/** A source with nothing new, whose reads throw the errors that it is given. */
function quietSource() {
  const errors: Error[] = [];
  const read = async () => (errors.length > 0 ? Promise.reject(errors.shift()) : ('idle' as const));
  return { errors, identity: 'quiet', openReader: async () => ({ read, close() {} }) };
}

test('failed polls with good ones between them are not attempts at one read, although nothing commits', async () => {
  const clock = new VirtualClock();
  const source = quietSource();
  const { lines, log } = capturedLog();
  const execution = start(() => poll(source, { every: '5s', retry: { maxAttempts: 2 } }).write(listSink()), {
    clock,
    log,
  });
  for (const message of ['first', 'second', 'third']) {
    source.errors.push(new Error(message));
    await clock.advance(60_000);
  }
  expect(lines.flatMap(({ attempt }) => attempt ?? [])).toEqual([1, 1, 1]);
  source.errors.push(new Error('once'), new Error('twice'));
  await clock.advance(60_000);
  expect(await execution.finished).toMatchObject({ status: 'failed', error: { message: 'twice' } });
});

test('an outage ends with a good poll, although nothing commits', async () => {
  const clock = new VirtualClock();
  const source = quietSource();
  const { lines, log } = capturedLog();
  start(() => poll(source, { every: '5s' }).write(listSink()), { clock, log });
  for (const message of ['first', 'second']) {
    source.errors.push(new OutageError(message));
    await clock.advance(60_000);
  }
  expect(lines.flatMap(({ downFor }) => downFor ?? [])).toEqual([0, 0]);
});

test('a chunk that keeps failing runs out of attempts, although its source is idle before each', async () => {
  const clock = new VirtualClock();
  const source: Source<number, number> = {
    identity: 'late',
    async openReader() {
      const reads = ['idle' as const, { values: [1], position: 1 }];
      return { read: async () => reads.shift() ?? 'idle', close() {} };
    },
  };
  const sink = listSink<number>({ beforeCommit: () => Promise.reject(new Error('broken')) });
  const execution = start(() => poll(source, { every: '5s' }).write(sink, { retry: { maxAttempts: 3 } }), { clock });
  await clock.advance(60_000);
  expect(await execution.finished).toMatchObject({ status: 'failed', error: { message: 'broken' } });
});
