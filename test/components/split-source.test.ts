import { OutageError, read, RecordError } from 'millrace';
import { csv } from 'millrace/channels';
import { currentCall, Limiter } from 'millrace/kit';
import { expect, test } from 'vitest';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';
import { atEveryStep, runThroughCrashes } from '../support/crashes.ts';
import { deadLetters, gate, heldKeys, listSink, listSource, range, run, start, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';

/** Gives `id:1` to `id:length`, and keeps each page's end as its state. */
function child(id, length, { pageSize = 10, beforeRead = async (_position) => {}, log = [] as unknown[] } = {}) {
  return {
    identity: `child ${id}`,
    async openReader({ state }, position = 0) {
      let last = 0;
      for await (const end of state.values('end')) last = end;
      expect(last).toBe(position);
      log.push(['open', id, position]);
      return {
        async read(max) {
          await beforeRead(position);
          const values = range(Math.min(max, pageSize, length - position), position + 1).map((n) => `${id}:${n}`);
          position += values.length;
          return values.length === 0 ? 'end' : { values, position, state: [['end', position]] };
        },
        close: () => void log.push(['close', id]),
      };
    },
  } as never;
}

const partsOf = (id, length) => range(length).map((n) => `${id}:${n}`);

test.each([1, 3])('a crash at each step changes nothing, with a concurrency of %i', async (concurrency) => {
  const lengths = [45, 0, 3, 38];
  const log: [string, number, number][] = [];
  await atEveryStep(async (step) => {
    const store = await testStore();
    const sink = listSink();
    const build = () =>
      read(listSource([[0, 1, 2], [3]]), { chunk: 1 })
        .split((ids) => ids)
        .split((id) => child(id, lengths[id], { log }), { concurrency })
        .aggregate()
        .aggregate()
        .write(sink);
    const { crashes, summary } = await runThroughCrashes({ build, identity: 'params' }, store, [step]);
    expect(summary.status).toBe('completed');
    expect(sink.rows).toEqual(
      [[0, 1, 2], [3]].map((ids) => ({
        original: ids,
        parts: ids.map((id) => ({ original: id, parts: partsOf(id, lengths[id]) })),
      })),
    );
    expect(await heldKeys(store)).toEqual([]);
    return crashes;
  });
  expect(log).toContainEqual(['open', 0, 20]);
  const count = (event) => log.filter(([name]) => name === event).length;
  await expect.poll(() => count('close')).toBe(count('open'));
});

test('an outage is waited out, and the source goes on where it was', async () => {
  const clock = new VirtualClock();
  const sink = listSink();
  const log = [];
  let failures = 2;
  const beforeRead = async (position) => {
    if (position === 20 && failures-- > 0) throw new OutageError('down');
  };
  const build = () =>
    read(listSource([1]))
      .split((id) => child(id, 35, { beforeRead, log }))
      .write(sink);
  await clock.runUntil(run(build, { clock }));
  expect(sink.rows).toEqual(partsOf(1, 35));
  expect(log.filter(([event]) => event === 'open').map(([, , position]) => position)).toEqual([0, 20, 20]);
});

test('bad records are named by their own place, and a source that fails is its message’s bad record', async () => {
  const files = folder();
  const path = files.write('rows.csv', 'n\n1\nx\n3\n');
  const store = await testStore();
  const sink = listSink();
  const gone = child(1, 5, { beforeRead: () => Promise.reject(new RecordError('gone')) });
  await run(
    () =>
      read(listSource([1, 2]), { skip: { limit: 2 } })
        .split((id) => (id === 1 ? gone : csv(path, { columns: { n: 'integer' } })))
        .write(sink),
    { store },
  );
  expect(sink.rows).toEqual([{ n: 1 }, { n: 3 }]);
  expect((await deadLetters(store)).map(({ place }) => place)).toEqual([
    'list record 1',
    expect.stringMatching(/^list record 2, .*rows\.csv line 3$/),
  ]);
});

test('sources are read side by side across chunks, in their call’s scope, and order is kept', async () => {
  const limiter = new Limiter({ name: 'children', rate: [] });
  const sink = listSink();
  const all = gate();
  let reading = 0;
  let most = 0;
  const beforeRead = async () => {
    expect(currentCall()?.shared.records).toBeDefined();
    (await limiter.acquire()).release();
    most = Math.max(most, ++reading);
    if (reading === 20) all.open();
    await all.opened;
    reading--;
  };
  await run(() =>
    read(listSource(range(200)), { chunk: 3 })
      .split((id) => child(id, 25, { beforeRead }), { concurrency: 20 })
      .write(sink),
  );
  expect(most).toBe(20);
  expect(sink.rows).toEqual(range(200).flatMap((id) => partsOf(id, 25)));
});

test('a stalled source commits what it gave, and holds back the queue before it', async () => {
  const clock = new VirtualClock();
  const sink = listSink();
  const input = listSource(range(5000));
  const beforeRead = (position) => (position < 10 ? Promise.resolve() : new Promise<void>(() => {}));
  start(
    () =>
      read(input, { chunk: 10 })
        .queue('parents', { capacity: 50, consumers: 2 })
        .split((id) => child(id, 25, { beforeRead }))
        .write(sink),
    { clock },
  );
  await expect.poll(() => clock.advance(1000).then(() => sink.rows)).toEqual(partsOf(1, 10));
  await clock.advance(60_000);
  expect(input.position).toBeLessThan(150);
});
