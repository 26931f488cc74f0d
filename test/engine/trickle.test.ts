import { execFileSync } from 'node:child_process';
import { from, openSender, poll, read, sharedQueue } from 'millrace';
import { Subject } from 'rxjs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { gate, listSink, range, start, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';

/** Its timers never fire, so only a signal can move a message. */
const clock = { now: () => 1e12, setTimer: () => () => {} };

const soon = (check) => vi.waitFor(check, { timeout: 20_000, interval: 5 });

test.each([read, poll])('single events pass a queue with no timer', async (begin) => {
  const events = new Subject<number>();
  const sink = listSink<number>();
  start(
    () =>
      begin(from(events, { live: true }))
        .queue('q')
        .write(sink),
    { clock },
  );
  await soon(() => expect(events.observed).toBe(true));
  for (const n of range(3)) {
    events.next(n);
    await soon(() => expect(sink.rows).toEqual(range(n)));
  }
});

test('events that come during a commit share the next', async () => {
  const events = new Subject<number>();
  const [committing, slow] = [gate(), gate()];
  const sink = listSink<number>({ beforeCommit: () => (committing.open(), slow.opened) });
  start(() => read(from(events, { live: true })).write(sink), { clock });
  await soon(() => expect(events.observed).toBe(true));
  events.next(1);
  await committing.opened;
  for (const n of [2, 3, 4]) {
    events.next(n);
    await new Promise(setImmediate);
  }
  slow.open();
  await soon(() => expect(sink.commits).toEqual([1, 3]));
});

test('a send wakes the idle reader of a shared queue', async () => {
  const store = await testStore();
  const sink = listSink<number>();
  start(() => poll(sharedQueue<number>('q')).write(sink), { store, clock });
  const sender = await openSender(sharedQueue<number>('q'), { store });
  onTestFinished(() => sender.close());
  for (const n of range(3)) {
    await sender.send(n);
    await soon(() => expect(sink.rows).toEqual(range(n)));
  }
});

test('a program can await the service of a job that it defines itself', () => {
  const program = folder().write(
    'main.js',
    `import { from, job, nowhere, poll, serve } from 'millrace';
    const build = () => poll(from([])).write(nowhere());
    const service = await serve(job({ name: 'own', build }), { store: 'memory:', http: false });
    await service.stop();
    console.log('stopped');`,
  );
  expect(execFileSync(process.execPath, [program], { encoding: 'utf8', stdio: 'pipe' })).toBe('stopped\n');
});
