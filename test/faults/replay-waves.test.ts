import { readdirSync, readFileSync } from 'node:fs';
import fc from 'fast-check';
import { countDeadLetters, poll, read, replayDeadLetters } from 'millrace';
import { jsonl } from 'millrace/channels';
import { expect, test, vi } from 'vitest';
import { idMaker } from '../../src/engine/letter-pack.ts';
import { LetterIds } from '../../src/jobs/dead-letters/letter-ids.ts';
import { WAVE } from '../../src/jobs/dead-letters/waves.ts';
import { crashingStore } from '../../src/testing/crashing-store.ts';
import { listSink, listSource, range } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { describeStores } from '../support/stores.ts';
import { expectBalanced, failing, jobBench } from './support.ts';

const all = range(2 * WAVE + 500);
const skip = { limit: all.length };
const sorted = (rows: number[]) => rows.toSorted((a, b) => a - b);

function replayFiles(path: string): number[][] {
  const names = readdirSync(path).filter((name) => name.startsWith('out.replay'));
  return names.map((name) => readFileSync(`${path}/${name}`, 'utf8').trim().split('\n').map(Number));
}

describeStores((newStore) => {
  test('a replay that is killed between its waves, and then run twice at once, takes effect once', async () => {
    const [{ path }, { pass, broken }, table] = [folder(), failing(...all), listSink<number>()];
    const job = await jobBench(await newStore(), () =>
      read(listSource(all), { skip })
        .transform(pass)
        .tap((copy) => copy.write(jsonl(path('out.jsonl'))))
        .write(table),
    );
    await job.run();
    broken.clear();
    const crashing = crashingStore(job.store, 40);
    await replayDeadLetters(crashing, {}, { job: job.job }).catch(() => {});
    expect([crashing.hasCrashed, table.rows.length < all.length]).toEqual([true, true]);
    await Promise.all(range(2).map(() => job.replay({}, { wait: '2m' })));
    expect([sorted(table.rows), sorted(replayFiles(path()).flat())]).toEqual([all, all]);
    expect(await countDeadLetters(job.store)).toBe(0);
    await expectBalanced(job.store);
  }, 120_000);
});

test('all waves go through one run of the flow, into one file, and each letter is tried once', async () => {
  const [{ path }, { pass, broken, calls }] = [folder(), failing(...all)];
  const job = await jobBench('memory:', () =>
    read(listSource(all.toReversed()), { skip })
      .transform(pass)
      .sort((n) => n)
      .write(jsonl(path('out.jsonl'))),
  );
  await job.run();
  for (const n of all.slice(1, -1)) broken.delete(n);
  calls.length = 0;
  expect(await job.replay()).toMatchObject({ replayed: all.length - 2, failed: 2, refused: 0, pending: 0 });
  expect([replayFiles(path()), sorted(calls)]).toEqual([[all.slice(1, -1)], all]);
});

test('a replay that is stopped has handed over no more than two waves', async () => {
  const stop = new AbortController();
  let onMessage = (): void => {
    throw new RangeError('broken');
  };
  const job = await jobBench('memory:', () =>
    read(listSource(all), { skip })
      .transform((n) => (onMessage(), n))
      .write(listSink()),
  );
  await job.run();
  onMessage = () => stop.abort();
  await expect(job.replay({}, { signal: stop.signal })).rejects.toThrow('stopped');
  expect(await countDeadLetters(job.store, { status: 'dead' })).toBeGreaterThanOrEqual(all.length - 2 * WAVE);
});

test.each(['running', 'not running', 'run later'])(
  'a polling job that is %s gets all waves once',
  async (state) => {
    const [sink, { pass, broken }] = [listSink<number>(), failing(...all)];
    const job = await jobBench('memory:', () =>
      poll(listSource(all), { pauseAfter: all.length + 1 })
        .queue('work')
        .transform(pass)
        .write(sink),
    );
    if (state === 'running') job.start();
    else await job.run({ drain: true });
    await vi.waitFor(async () => expect(await countDeadLetters(job.store)).toBe(all.length), 60_000);
    broken.clear();
    const isLeft = state === 'run later';
    const results = await Promise.all(range(2).map(() => job.replay({}, { run: !isLeft, wait: isLeft ? 0 : '2m' })));
    expect(results).toMatchObject(range(2).map(() => ({ failed: 0, refused: 0, pending: isLeft ? all.length : 0 })));
    if (isLeft) await job.run({ drain: true });
    await vi.waitFor(() => expect(sink.rows.length).toBeGreaterThanOrEqual(all.length), 60_000);
    expect(sorted(sink.rows)).toEqual(all);
  },
  120_000,
);

test('a set of ids gives back what was added and not deleted, in lists of the size asked for', () => {
  const made = range(600).map(idMaker(0));
  fc.assert(
    fc.property(fc.subarray(made), fc.subarray(made), fc.integer({ min: 1, max: 300 }), (added, deleted, size) => {
      const ids = new LetterIds();
      expect([...added, ...added].filter((id) => ids.add(id))).toEqual(added);
      expect(deleted.filter((id) => ids.delete(id))).toEqual(deleted.filter((id) => added.includes(id)));
      const left = added.filter((id) => !deleted.includes(id));
      const lists = [...ids.lists(size)];
      expect([ids.size, lists.flat(), lists.length]).toEqual([left.length, left, Math.ceil(left.length / size)]);
    }),
    { seed: 1, numRuns: 30 },
  );
});
