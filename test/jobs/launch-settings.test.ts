import { job, parallel, poll, read, replayDeadLetters, runJob, startJob, startShard, task } from 'millrace';
import { expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { failing } from '../faults/support.ts';
import { gate, listSink, listSource, range, run, testStore } from '../support/flows.ts';

test('a replay uses the open connection to its results, whose password history does not have', async () => {
  const own = await testStore();
  const store = { ...own, results: { ...own.results, location: 'a server that needs a password' } };
  const [{ broken, pass }, sink] = [failing(1), listSink()];
  const numbers = job({
    name: 'numbers',
    build: () =>
      read(listSource([1]), { skip: { limit: 1 } })
        .transform(pass)
        .write(sink),
  });
  await runJob(numbers, { store });
  broken.clear();
  expect(await replayDeadLetters(store, {}, { job: numbers })).toMatchObject({ replayed: 1, problems: [] });
  expect(sink.rows).toEqual([1]);
});

test("a shard gets the parameters of its job's schedule, as the source does", async () => {
  const [store, source, sink] = [await testStore(), listSource([1]), listSink()];
  const sharded = job({
    name: 'sharded',
    params: z.object({ region: z.string() }),
    schedule: { params: { region: 'eu' } },
    build: () => poll(source).queue('work', { shards: 2 }).write(sink),
  });
  const execution = startJob(sharded, { store, leavesShards: true, grace: 0 });
  onTestFinished(async () => {
    execution.stop();
    await execution.finished;
  });
  await expect.poll(() => source.position).toBe(1);
  const shard = await startShard(sharded, 'work#1', { store, grace: 0 });
  const hasStarted = await shard.started;
  shard.stop();
  expect([hasStarted, await shard.finished]).toEqual([true, { status: 'stopped' }]);
});

test('many tasks side by side draw no warning of a leak from Node', async () => {
  const warn = vi.spyOn(process, 'emitWarning');
  onTestFinished(() => warn.mockRestore());
  const all = gate();
  let running = 0;
  const meet = () => (++running === 12 ? all.open() : all.opened);
  const { status } = await run(() => parallel(...range(12).map((n) => task(`task-${n}`, meet))));
  expect([status, warn.mock.calls]).toEqual(['completed', []]);
});
