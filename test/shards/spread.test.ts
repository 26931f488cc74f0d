import { job, listExecutions, liveFlows, poll, replayDeadLetters, startJob, startShard, stopExecution } from 'millrace';
import { expect, onTestFinished, test, vi } from 'vitest';
import { describeStores } from '../support/stores.ts';
import { deadLetters, gate, listSink, listSource, range, testStore, toArray } from '../support/flows.ts';

const SHARDS = ['q#1', 'q#2', 'q#3'];
const until = (condition: () => unknown) => vi.waitUntil(condition, { timeout: 40_000, interval: 10 });

function stoppedLater<Run extends { stop(): void; finished: Promise<unknown> }>(run: Run): Run {
  onTestFinished(async () => {
    run.stop();
    await run.finished;
  });
  return run;
}

describeStores((newStore) => {
  /** Lanes that have different connections to the store know no more of each other than processes do. */
  async function fleet({ count = 30, capacity = 1000, handle = (number: number): unknown => number } = {}) {
    const url = await newStore();
    const [here, there] = [await testStore(url), await testStore(url)];
    const [input, sink] = [range(count), listSink<number>()];
    const source = listSource(input);
    const define = (shards = 3) =>
      job({
        name: 'test',
        build: () =>
          poll(source, { every: '20ms', pageSize: 10, skip: { limit: 99 } })
            .queue('q', { capacity, shards: { count: shards, by: (number) => number } })
            .transform(handle)
            .write(sink as never),
      });
    async function startSource(shards?: number) {
      const reads = source.reads.length;
      const execution = stoppedLater(startJob(define(shards), { store: here, leavesShards: true, grace: '10s' }));
      await until(() => source.reads.length > reads);
      return execution;
    }
    const shard = async (name, { store = there, shards = 3, grace = 10_000 } = {}) =>
      stoppedLater(await startShard(define(shards), name, { store, grace }));
    async function startShards(options?) {
      const runs = await Promise.all(SHARDS.map((name) => shard(name, options)));
      expect(await Promise.all(runs.map(({ started }) => started))).toEqual([true, true, true]);
      return runs;
    }
    async function written(wanted: number) {
      await until(() => sink.rows.length >= wanted);
      return sink.rows.toSorted((a, b) => a - b);
    }
    return { here, there, input, source, define, startSource, shard, startShards, written };
  }

  test('a full queue stops the source until shards elsewhere make room, and the totals count their work', async () => {
    const { here, source, startSource, startShards, written } = await fleet({ count: 200, capacity: 20 });
    const execution = await startSource();
    const view = async () => (await liveFlows(await execution.started)).find(({ shard }) => !shard)!;
    await until(async () => (await view()).waitingFor?.text === 'the consumers of q, which is full');
    expect(execution.progress().read).toBeLessThan(30);
    expect(source.position).toBeLessThanOrEqual(60);

    const shards = await startShards();
    expect(await written(200)).toEqual(range(200));
    await until(async () => (await view()).queues[0]!.depth === 0);
    for (const run of [...shards, execution]) {
      run.stop();
      expect(await run.finished).toMatchObject({ status: 'stopped' });
    }
    expect((await toArray(listExecutions(here)))[0]!.totals).toMatchObject({ read: 200, written: 200 });
  });

  test("shards go on without the source's run, and one is handed over as soon as it stops", async () => {
    const { here, input, startSource, shard, startShards, written } = await fleet();
    const execution = await startSource();
    await until(() => execution.progress().read === 30);
    execution.stop();
    await execution.finished;
    const [first] = await startShards();
    expect(await written(30)).toEqual(range(30));

    expect(await (await shard('q#1', { store: here })).finished).toMatchObject({ status: 'running-elsewhere' });
    first!.stop();
    await first!.finished;
    expect(await (await shard('q#1', { store: here })).started).toBe(true);
    input.push(...range(30, 31));
    await startSource();
    expect(await written(60)).toEqual(range(60));
  });

  test('a shard is refused before the source has started, and to a module with another flow', async () => {
    const { startSource, shard, startShards } = await fleet({ count: 0 });
    const refusal = async (name, options?) => (await (await shard(name, options)).finished).error?.message;
    expect(await refusal('q#1')).toContain('has yet to start');
    const execution = await startSource();
    expect(await refusal('q#4')).toBe("the job has no shard 'q#4'");
    expect(await refusal('q#1', { shards: 4 })).toContain('Give all workers the same module');

    const [old] = await startShards();
    execution.stop();
    await execution.finished;
    await startSource(4);
    expect(await old!.finished).toMatchObject({ status: 'running-elsewhere' });
    expect(await refusal('q#1')).toContain('Give all workers the same module');
    expect(await (await shard('q#1', { shards: 4 })).started).toBe(true);
  });

  test('a run of the whole flow takes the shards, and their earlier owners commit nothing more', async () => {
    const { open, opened } = gate();
    let calls = 0;
    let pass = opened;
    const { here, define, startSource, startShards, written } = await fleet({
      handle: (number) => (calls++, pass.then(() => number)),
    });
    const execution = await startSource();
    const shards = await startShards();
    await until(() => calls === 3);
    execution.stop();
    await execution.finished;
    pass = Promise.resolve();
    expect(await startJob(define(), { store: here, drain: true }).finished).toMatchObject({ written: 30 });
    open();
    for (const { finished } of shards) expect(await finished).toMatchObject({ status: 'running-elsewhere' });
    expect(await written(30)).toEqual(range(30));
  });

  test("shards take their dead letters back, and end at an operator's stop", async () => {
    let isBroken = true;
    const { here, define, startSource, startShards, written } = await fleet({
      handle: (number) => (isBroken && number % 3 === 0 ? Promise.reject(new Error('broken')) : number),
    });
    const execution = await startSource();
    const shards = await startShards();
    await until(async () => (await deadLetters(here)).length === 10);
    isBroken = false;
    expect(await replayDeadLetters(here, {}, { job: define() })).toMatchObject({ replayed: 10 });
    expect(await written(30)).toEqual(range(30));

    await stopExecution(here, (await execution.started)!);
    for (const { finished } of shards) expect(await finished).toEqual({ status: 'stopped' });
  });

  test('lanes that share a process never look for each other in the store', async () => {
    const { here, input, startSource, startShards, written } = await fleet();
    await startSource();
    await startShards({ store: here });
    await written(30);
    const scan = vi.spyOn(here.state, 'scan');
    for (const round of range(5)) {
      input.push(...range(30, input.length + 1));
      await written(30 * (round + 1));
    }
    expect(scan.mock.calls.filter(([{ from }]) => /\/(head|tail)\//.test(from))).toEqual([]);
  });
});
