import {
  abandonExecution,
  branch,
  getExecution,
  listExecutions,
  parallel,
  pause,
  read,
  sequence,
  step,
  stopExecution,
  task,
} from 'millrace';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { gate, listSink, listSource, range, toArray } from '../support/flows.ts';
import { planBench, statuses, untilAborted } from '../support/plans.ts';
import { describeStores } from '../support/stores.ts';

describeStores((newStore) => {
  const open = async () => planBench(await newStore());

  test('parameters name one instance whatever their order or spelling, less the non-identifying ones', async () => {
    const { run, noting, calls } = await open();
    const params = z.object({
      foo: z.string().optional(),
      n: z.coerce.number().optional(),
      note: z.string().optional(),
    });
    const definition = { params, nonIdentifying: ['note'], identity: 'params' };
    const instanceOf = async (given) => (await run(() => noting('a'), { definition, params: given })).instance;
    const first = await instanceOf({ foo: 'bar', n: '1' });
    expect(await instanceOf({ n: '01', foo: 'bar', note: 'again' })).toBe(first);
    expect(await instanceOf({ note: 'only this' })).toBe(await instanceOf({}));
    expect(await instanceOf({ foo: 'bar', n: '2' })).not.toBe(first);
    expect(calls).toHaveLength(3);
  });

  test('a completed or abandoned instance is closed and gets no execution, and other parameters start a new one', async () => {
    const { run, noting, calls, broken, store } = await open();
    const definition = { params: z.object({ file: z.string() }), identity: 'params' };
    const launch = (file, options = {}) => run(() => noting('a'), { definition, params: { file }, ...options });
    await launch('a');
    expect(await launch('a')).toMatchObject({ status: 'completed', completedBefore: true });
    broken.add('a');
    await abandonExecution(store, (await launch('b')).execution!);
    broken.clear();
    expect(await launch('b')).toMatchObject({
      status: 'refused',
      error: { message: expect.stringMatching(/abandoned.*--new-instance/) },
    });
    expect([calls.length, (await toArray(listExecutions(store))).length]).toEqual([2, 2]);
    expect((await launch('b', { newInstance: true })).status).toBe('completed');
  });

  test('a running instance is not launched again, nor abandoned, and a finished one is not stopped', async () => {
    const { start, run, store } = await open();
    const [begun, release] = [gate(), gate()];
    const build = () => task('wait', () => (begun.open(), release.opened));
    const first = start(build);
    await begun.opened;
    const id = (await first.started)!;
    expect((await run(build)).status).toBe('running-elsewhere');
    await expect(abandonExecution(store, id)).rejects.toThrow('running');
    release.open();
    expect((await first.finished).status).toBe('completed');
    await expect(stopExecution(store, id)).rejects.toThrow('completed');
  });

  test('a rerun passes over completed steps, and resumes the failed one at its last commit', async () => {
    const { run, noting, copying, calls, broken, store } = await open();
    const sink = listSink<number>();
    const build = () => sequence(noting('a'), copying('b', range(5), sink), noting('c'));
    broken.add('b 3');
    const failed = await run(build);
    expect(failed).toMatchObject({
      status: 'failed',
      written: 2,
      error: { message: expect.stringMatching(/^b: list record 3, at transform-1: 3 is broken/) },
    });
    expect(statuses(failed)).toEqual(['a completed', 'b failed']);
    broken.clear();
    const resumed = await run(build);
    expect(resumed).toMatchObject({ status: 'completed', read: 3, written: 3, stages: { 'b/write': { out: 3 } } });
    expect(statuses(resumed)).toEqual(['a passed over', 'b completed', 'c completed']);
    expect([sink.rows, calls]).toEqual([range(5), ['a', 'c']]);
    expect(await getExecution(store, resumed.execution!)).toMatchObject({
      totals: { written: 5 },
      steps: [
        { name: 'a', status: 'passed-over' },
        { name: 'b', kind: 'flow', totals: { written: 5 } },
        { name: 'c', kind: 'function', status: 'completed' },
      ],
    });
  });

  test('an always step runs at each restart from its beginning, unless it is the one that has failed', async () => {
    const { run, noting, copying, broken } = await open();
    const sink = listSink<number>();
    const build = () => sequence(copying('a', range(3), sink, { always: true }), noting('b'));
    broken.add('a 3').add('b');
    await run(build);
    broken.delete('a 3');
    await run(build);
    broken.clear();
    expect(await run(build)).toMatchObject({ status: 'completed', written: 3 });
    expect(sink.rows).toEqual([1, 2, 3, 1, 2, 3]);
  });

  test('a step is not started past its limit, of which a stop uses none', async () => {
    const { start, run } = await open();
    const attempts: number[] = [];
    const begun = gate();
    const build = (startLimit) => () =>
      task(
        'a',
        async ({ attempt, signal }) => {
          if (attempts.push(attempt) > 1) throw new Error('broken');
          begun.open();
          await untilAborted(signal);
        },
        { startLimit },
      );
    const first = start(build(2));
    await begun.opened;
    first.stop();
    expect((await first.finished).status).toBe('stopped');
    expect([(await run(build(2))).status, (await run(build(2))).status]).toEqual(['failed', 'failed']);
    expect(await run(build(2))).toMatchObject({
      status: 'refused',
      error: { message: expect.stringContaining('a: it has been started 2 times, which is its startLimit') },
    });
    await run(build(3));
    expect(attempts).toEqual([1, 1, 2, 3]);
  });

  test('a job that is one flow takes its limit from the defaults', async () => {
    const { run } = await open();
    const build = () => read(listSource([1])).write(listSink({ refuse: () => true }));
    const definition = { stepDefaults: { startLimit: 1 } };
    expect([(await run(build, { definition })).status, (await run(build, { definition })).status]).toEqual([
      'failed',
      'refused',
    ]);
  });

  test('a job that may not restart is refused after a failure, as are wrong parameters, with no execution', async () => {
    const { run, noting, broken, calls, store } = await open();
    const definition = { restartable: false, params: z.object({ n: z.coerce.number() }) };
    expect((await run(() => noting('a'), { definition, params: { n: 'x' } })).status).toBe('refused');
    broken.add('a');
    await run(() => noting('a'), { definition, params: { n: '1' } });
    expect(await run(() => noting('a'), { definition, params: { n: '1' } })).toMatchObject({
      status: 'refused',
      error: { message: expect.stringContaining('restartable: false') },
    });
    expect([calls.length, (await toArray(listExecutions(store))).length]).toEqual([1, 1]);
  });

  test('a branch takes the exact target before otherwise, in whichever order they are written, and reads no pattern', async () => {
    const { run, noting, calls } = await open();
    for (const word of ['cat', 'count', 'constructor']) {
      const say = task('say', (): string => word);
      await run(
        () =>
          sequence(say, branch('by', say, { otherwise: noting('rest'), 'c*t': noting('star'), cat: noting('cat') })),
        { newInstance: true },
      );
    }
    expect(calls).toEqual(['cat', 'rest', 'rest']);
  });

  test('a choice with no target fails the job, and is asked for again', async () => {
    const { run, noting, calls } = await open();
    let choice = 'bar';
    const build = () => branch('by', () => choice as 'foo', { foo: noting('foo') });
    expect(await run(build)).toMatchObject({
      status: 'failed',
      error: { message: "by: it has no target for 'bar'. Its targets are foo" },
    });
    choice = 'foo';
    expect([(await run(build)).status, calls]).toEqual(['completed', ['foo']]);
  });

  test('a rerun keeps decisions and values, and later steps are built from them', async () => {
    const { run, noting, broken, calls } = await open();
    const sink = listSink();
    const value = { day: new Date(5), big: 2n ** 70n, count: 3 };
    let choice: 'left' | 'right' = 'left';
    const build = () => {
      const first = task('first', () => (calls.push('first'), value));
      const right = noting('right');
      return sequence(
        first,
        branch('way', () => choice, { left: noting('left'), right }),
        step('use', ({ outcome, hasRun }) => read(listSource([outcome(first).value, hasRun(right)])).write(sink)),
      );
    };
    broken.add('left');
    await run(build);
    broken.clear();
    choice = 'right';
    expect((await run(build)).steps![1]).toMatchObject({ name: 'way', choice: 'left', passedOver: true });
    expect([calls, sink.rows]).toEqual([
      ['first', 'left', 'left'],
      [value, false],
    ]);
  });

  test('a handled failure completes the job, and a rerun goes on with the handler, not the step', async () => {
    const { run, noting, broken, calls } = await open();
    const seen: unknown[] = [];
    const build = () => {
      const a = noting('a', {
        onFailure: sequence(
          task('look', ({ outcome }) => void seen.push(outcome('a').error!.message)),
          noting('mend'),
        ),
      });
      return sequence(a, branch('how', a, { failed: noting('report'), otherwise: noting('close') }));
    };
    const definition = { identity: 'params' };
    broken.add('a').add('mend');
    expect((await run(build, { definition })).error!.message).toBe('mend: mend is broken');
    broken.clear();
    expect(await run(build, { definition })).toMatchObject({
      status: 'completed',
      steps: { 0: { name: 'a', status: 'failed', handled: true, passedOver: true } },
    });
    expect((await run(build, { definition })).completedBefore).toBe(true);
    expect([calls, seen]).toEqual([['a', 'mend', 'mend', 'report'], ['a is broken']]);
  });

  test('a pause stops the job once, and the next launch runs only what follows', async () => {
    const { run, noting, calls, store } = await open();
    const build = () => sequence(noting('a'), pause('approval'), noting('b'));
    const paused = await run(build);
    expect([paused.status, paused.pausedAt, statuses(paused)]).toEqual(['stopped', 'approval', ['a completed']]);
    expect(await getExecution(store, paused.execution!)).toMatchObject({ status: 'stopped', pausedAt: 'approval' });
    expect([(await run(build)).status, calls]).toEqual(['completed', ['a', 'b']]);
  });

  test('parallel parts run to their ends when one fails, and the worst of them is the result', async () => {
    const { run, noting, copying, broken, calls } = await open();
    const failed = gate();
    const sink = listSink<number>({ beforeCommit: () => failed.opened });
    const build = () =>
      sequence(
        parallel(
          copying('bad', [1], listSink(), { after: failed.open }),
          sequence(copying('slow', range(6), sink), noting('next')),
          pause('wait'),
          parallel(),
        ),
        noting('last'),
      );
    broken.add('bad 1');
    expect((await run(build)).status).toBe('failed');
    expect([sink.rows, calls]).toEqual([range(6), ['next']]);
    broken.clear();
    expect(await run(build)).toMatchObject({ status: 'stopped', pausedAt: 'wait' });
    expect([(await run(build)).status, calls]).toEqual(['completed', ['next', 'last']]);
  });

  test("an operator's stop commits the chunk in flight, starts nothing more, and can be resumed", async () => {
    const { start, run, noting, store, calls } = await open();
    const sink = listSink<number>();
    const [inSecond, stopped] = [gate(), gate()];
    const source = listSource(range(6));
    const slow = {
      identity: 'slow',
      async openReader(context, position) {
        const reader = await source.openReader(context, position);
        return {
          ...reader,
          read: async (max) => (
            source.position === 4 && position === undefined && (await untilAborted(context.signal)),
            reader.read(max)
          ),
        };
      },
    };
    const build = () =>
      parallel(
        task('listen', ({ signal }) => (sink.rows.length < 4 ? untilAborted(signal).then(stopped.open) : undefined)),
        sequence(
          step(
            'copy',
            read(slow, { chunk: 2 })
              .transform(async (n) => (n === 4 && (inSecond.open(), await stopped.opened), n))
              .write(sink),
          ),
          noting('next'),
        ),
      );
    const execution = start(build);
    await inSecond.opened;
    await stopExecution(store, (await execution.started)!);
    expect(statuses(await execution.finished)).toEqual(['listen stopped', 'copy stopped']);
    expect([sink.rows, calls]).toEqual([range(4), []]);
    expect([(await run(build)).status, sink.rows, calls]).toEqual(['completed', range(6), ['next']]);
  });

  test('jobs and steps with one lock take turns, and a wait for it has a limit', async () => {
    const { start, run, noting, calls } = await open();
    const [begun, release] = [gate(), gate()];
    const holder = start(() => task('hold', () => (begun.open(), release.opened), { lock: 'ledger' }), {
      definition: { lock: 'ledger' },
    });
    await begun.opened;
    const byStep = start(() => sequence(noting('free'), noting('locked', { lock: ['other', 'ledger'] })), {
      definition: { name: 'by-step' },
    });
    const byJob = start(() => noting('job'), { definition: { name: 'by-job', lock: () => 'ledger' } });
    for (const each of [byStep, byJob])
      await expect.poll(() => each.progress().waitingFor, { timeout: 20_000 }).toBe("waiting for the lock 'ledger'");
    expect(
      (await run(() => noting('hasty'), { definition: { name: 'hasty', lock: 'ledger', lockWait: 0 } })).error!.message,
    ).toMatch(/^process \d+ on .* still has the lock 'ledger'/);
    expect(calls).toEqual(['free']);
    release.open();
    expect(
      (await Promise.all([holder, byStep, byJob].map((each) => each.finished))).map(({ status }) => status),
    ).toEqual(['completed', 'completed', 'completed']);
    expect(calls.toSorted()).toEqual(['free', 'job', 'locked']);
  });
});
