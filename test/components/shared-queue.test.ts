import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { FatalError, from, openSender, poll, QueueFullError, read, results, sharedQueue } from 'millrace';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { cli } from '../support/cli.ts';
import { atEveryStep, runThroughCrashes } from '../support/crashes.ts';
import { listSink, range, run, start, storedResults, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { killOften } from '../support/kills.ts';
import { describeWith } from '../support/servers.ts';

const as = (name, store, more = {}) => ({ store, drain: true, definition: { name }, ...more });
const queueKeys = async (store) => store.state.scan({ from: 'queue/', to: 'queue0' }, 10);

async function senderTo(queue, store) {
  const sender = await openSender(queue, { store });
  onTestFinished(() => sender.close());
  return sender;
}

async function drained(queue, store) {
  const sink = listSink<unknown>();
  const { error } = await run(() => poll(queue).write(sink), as('reader', store, { newInstance: true }));
  return error?.message ?? sink.rows;
}

/** What must hold on every store. `newUrl` gives that of an empty one. */
function onStore(newUrl: () => string | Promise<string>) {
  test('two jobs write through a small queue while a third reads, each in its order', async () => {
    const store = await testStore(await newUrl());
    const queue = sharedQueue<number>('q', { capacity: 50 });
    const sink = listSink<number>();
    start(() => poll(queue, { every: 5 }).write(sink), as('reader', store, { drain: false }));
    const writes = [1, 1001].map((first) =>
      run(() => read(from(range(120, first))).write(queue), as(`w${first}`, store)),
    );
    expect(await Promise.all(writes)).toMatchObject([{ written: 120 }, { written: 120 }]);
    await vi.waitFor(async () => expect(await queueKeys(store)).toEqual([]), { timeout: 20_000 });
    expect([sink.rows.filter((n) => n < 1000), sink.rows.filter((n) => n > 1000)]).toEqual([
      range(120),
      range(120, 1001),
    ]);
  });

  test('concurrent sends commit together, and those that find it full store nothing', async () => {
    const store = await testStore(await newUrl());
    const commit = vi.fn<typeof store.lanes.commit>((...given) => store.lanes.commit(...given));
    const queue = sharedQueue<number>('q', { capacity: 100 });
    const sender = await senderTo(queue, { ...store, lanes: { ...store.lanes, commit } });
    const sent = await Promise.allSettled(range(103).map((n) => sender.send(n)));
    expect(commit).toHaveBeenCalledTimes(1);
    expect(sent.slice(99).map((result) => result.status === 'rejected' && result.reason)).toEqual([
      false,
      ...range(3).map(() => new QueueFullError("the shared queue 'q' is full (capacity: 100)")),
    ]);
    await expect((await senderTo(queue, store)).send(0)).rejects.toThrow(QueueFullError);
    expect(await drained(queue, store)).toEqual(range(100));
  });

  test('a writer, a sender and a reader that are killed lose and repeat nothing', { timeout: 120_000 }, async () => {
    const url = await newUrl();
    const store = await testStore(url);
    const { path, write } = folder();
    const head = `import { from, job, openSender, poll, read, sharedQueue } from 'millrace';
      import { jsonl } from 'millrace/channels';
      import { writeSync } from 'node:fs';
      import { setTimeout } from 'node:timers/promises';
      const queue = sharedQueue('q', { capacity: 1_000_000 });`;
    write(
      'writer.js',
      `${head} export default job({ name: 'writer', build: () =>
        poll(from(Array.from({ length: 600 }, (_, n) => n + 1)), { pageSize: 15 }).transform((n) => setTimeout(1, n)).write(queue) });`,
    );
    write(
      'reader.js',
      `${head} export default job({ name: 'reader', build: () => poll(queue, { every: 5, pageSize: 20 }).write(jsonl('out.jsonl')) });`,
    );
    write(
      'sender.js',
      `${head} const sender = await openSender(queue, { store: process.argv[2] });
      for (let n = 1; n <= 5000; n++) await sender.send(-n).then(() => writeSync(1, n + '\\n'));`,
    );
    const options = { cwd: path(), kills: 4, longestLife: 250 };
    const sender = spawn(process.execPath, ['sender.js', url], { cwd: path(), stdio: ['ignore', 'pipe', 'inherit'] });
    onTestFinished(() => void sender.kill('SIGKILL'));
    let acknowledged = 0;
    sender.stdout.on('data', (data) => {
      if ((acknowledged += String(data).split('\n').length - 1) >= 50) sender.kill('SIGKILL');
    });
    await Promise.all([
      once(sender, 'close'),
      ...['writer.js', 'reader.js'].map((module) => killOften(['run', module, '--store', url], options)),
    ]);
    for (const module of ['writer.js', 'reader.js'])
      expect(await cli(['run', module, '--store', url, '--drain'], options)).toMatchObject({ code: 0 });

    const got = readFileSync(path('out.jsonl'), 'utf8').trim().split('\n').map(Number);
    const sent = got.filter((n) => n < 0).map((n) => -n);
    expect(got.filter((n) => n > 0)).toEqual(range(600));
    expect(sent).toEqual(range(sent.length));
    // The last send may have committed before it could be acknowledged.
    expect([acknowledged, acknowledged + 1]).toContain(sent.length);
    expect(await queueKeys(store)).toEqual([]);
  });
}

describe('on SQLite', () => {
  onStore(() => folder().path('store.db'));
});
describeWith('on MongoDB', ['mongodb'], (server) => onStore(() => server.database()));

test('a crash at each step of the reader changes nothing, and a message keeps its id', async () => {
  const steps = await atEveryStep(async (step) => {
    const store = await testStore();
    const queue = sharedQueue<number>('q');
    const sender = await senderTo(queue, store);
    for (const batch of [[1, 2, 3], [4], [5, 6, 7]]) await sender.sendAll(batch);
    const sink = listSink();
    const ids = new Set<string>();
    const build = () =>
      poll(queue, { pageSize: 2 })
        .filter((_, { headers }) => ids.add(headers.id))
        .write(sink);
    const { crashes } = await runThroughCrashes({ build }, store, [step], { drain: true });
    expect([sink.rows, ids.size, await queueKeys(store)]).toEqual([range(7), 7, []]);
    return crashes;
  });
  expect(steps).toBeGreaterThan(16);
});

test('values arrive as they were when sent, and one that cannot be stored is refused alone', async () => {
  const store = await testStore();
  const queue = sharedQueue('q');
  const sender = await senderTo(queue, store);
  const message = { at: new Date(0), big: 2n ** 70n, bytes: Buffer.from('é'), none: undefined };
  const copy = { ...message };
  const sent = [sender.send(message), sender.sendAll([1, { call() {} }]), sender.send(undefined)];
  message.big = 0n;
  expect(await Promise.allSettled(sent)).toMatchObject([
    { status: 'fulfilled' },
    { reason: { message: expect.stringContaining("the value at call can't be stored") } },
    { status: 'fulfilled' },
  ]);
  await sender.close();
  await expect(sender.send(1)).rejects.toThrow('is closed');
  expect(await drained(queue, store)).toStrictEqual([copy, undefined]);
});

test('a send may wait for room', async () => {
  const store = await testStore();
  const queue = sharedQueue('q', { capacity: 1 });
  const sender = await senderTo(queue, store);
  await sender.send(1);
  await expect(sender.send(2, { wait: 30 })).rejects.toThrow(QueueFullError);
  const waiting = sender.send(3, { wait: '1m' });
  start(() => poll(queue, { every: 5 }).write(results('out')), { store });
  await waiting;
  await vi.waitFor(async () => expect(await storedResults(store, 'out')).toEqual([1, 3]), 20_000);
});

test('a sender whose lease was taken goes on under another', async () => {
  const store = await testStore();
  const queue = sharedQueue('q');
  const sender = await senderTo(queue, store);
  await sender.send(1);
  await store.lanes.acquire(
    'queue/q/sender/1',
    'other',
    60_000,
    (await store.lanes.holding('queue/q/sender/1'))!.token,
  );
  await sender.send(2);
  expect(await drained(queue, store)).toEqual([1, 2]);
});

test('a job that ends fails, resumably, if nobody makes room', async () => {
  const store = await testStore();
  const clock = new VirtualClock();
  const queue = sharedQueue('q', { capacity: 10 });
  const write = () => clock.runUntil(run(() => read(from(range(18))).write(queue), as('writer', store, { clock })));
  expect((await write()).error?.message).toContain(
    "the shared queue 'q' is full (capacity: 10), and its reader is making no room. It has been down for 2m",
  );
  expect(await drained(queue, store)).toEqual(range(10));
  expect(await write()).toMatchObject({ status: 'completed', written: 8 });
  expect(await drained(queue, store)).toEqual(range(8, 11));
});

test('it has one reader at a time, and another takes over only when no commit is in doubt', async () => {
  const store = await testStore();
  const queue = sharedQueue('q');
  const sender = await senderTo(queue, store);
  let isBroken = false;
  const sink = listSink({
    afterCommit() {
      if (isBroken) throw new FatalError('the reply was lost');
    },
  });
  const build = () => poll(queue, { every: 5 }).write(sink);
  const first = start(build, as('first', store, { drain: false }));
  await sender.send(1);
  await vi.waitFor(() => expect(sink.rows).toEqual([1]), 20_000);
  expect(await drained(queue, store)).toBe(
    "the shared queue 'q' has one reader at a time, and the job first is reading it",
  );

  isBroken = true;
  await sender.send(2);
  await first.finished;
  expect(await drained(queue, store)).toContain(
    'the job first was cut off while it wrote messages from the shared queue',
  );
  await run(build, as('first', store));
  await sender.send(3);
  expect([sink.rows, await drained(queue, store)]).toEqual([[1, 2], [3]]);
});

test('a cycle is refused, and so is a split into it', async () => {
  const queue = sharedQueue('q');
  expect((await run(() => poll(queue).tap(queue).write(results('r')))).error?.message).toContain('would make a cycle');
  const split = await run(() =>
    read(from([1]))
      .split(() => queue)
      .write(results('r')),
  );
  expect(split.error?.message).toContain('can be read only by read() or poll()');
});
