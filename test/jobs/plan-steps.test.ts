import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import {
  branch,
  job,
  listExecutions,
  nowhere,
  OutageError,
  parallel,
  pause,
  poll,
  read,
  runJob,
  sequence,
  startJob,
  step,
  task,
} from 'millrace';
import { csv } from 'millrace/channels';
import { atEveryStep, runThroughCrashes, VirtualClock } from 'millrace/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { gate, listSink, listSource, range, testStore, toArray } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { planBench, statuses, untilAborted } from '../support/plans.ts';
import { typeErrors } from '../support/types.ts';

const flow = () => read(listSource([1])).write(listSink());
const idle = (name, options = {}) => task(name, () => {}, options);
const jobOf = (build, definition = {}) => job({ name: 'inner', build, ...definition });
const endless = job({ name: 'endless', build: () => step('again', endless) });

test.each<[() => unknown, string]>([
  [() => parallel(idle('a'), sequence(idle('a'))), "the plan has 'a' twice"],
  [() => idle('a', { onFailure: pause('a') }), "the plan has 'a' twice"],
  [() => sequence([idle('a')] as never), 'but it is a list. Spread it'],
  [() => idle('a', { onFailure: () => {} }), 'but it is a function. Give it a name'],
  [() => task('a', endless as never), 'but it has a job. Use step()'],
  [() => task('a', csv('in.csv') as never), 'in.csv'],
  [() => step('a', read(listSource([{}])).write(csv('out.csv')), { always: true }), 'Give that sink overwrite: true'],
  [
    (inner = jobOf(() => idle('x'))) =>
      parallel(
        step('a', inner),
        step(
          'b',
          jobOf(() => step('y', inner), { name: 'middle' }),
        ),
      ),
    "'a' and 'b' would run inner with the same parameters at once",
  ],
  [() => branch('b', () => 'x', {} as never), "branch('b') has no target"],
  [
    () => branch('b', () => 'x', { x: undefined } as never),
    "branch('b'): targets.x must be a step, a task or a plan of them, but it is missing",
  ],
  [(a = step('a', flow())) => sequence(a, branch('b', a, { foo: idle('c') } as never)), "has no target 'completed'"],
  [
    (a = idle('a', { onFailure: 'continue' })) => sequence(a, branch('b', a, { otherwise: idle('c') })),
    "has no target 'failed'",
  ],
  [
    (a = idle('a')) => sequence(a, branch('b', a, { otherwise: idle('c'), failed: idle('d') })),
    "would never take 'failed'",
  ],
  [
    (a = idle('a')) => parallel(a, branch('b', a, { otherwise: idle('c') })),
    "decides by 'a', which doesn't come before it",
  ],
  [
    () =>
      sequence(
        step('a', ({ outcome }) => (outcome('b'), flow())),
        idle('b'),
      ),
    "'a' asks for the outcome of 'b', which doesn't come before it",
  ],
  [
    () => (flow() as never) && sequence(flow() as never),
    'argument 1 of sequence() must be a step, a task or a plan of them, but it is a flow',
  ],
  [() => step('a', read(listSource([1])) as never), 'but it has one with no sink'],
  [() => step('a', (async () => {}) as never), 'use task()'],
  [() => step('a', poll(listSource([1])).write(listSink())), "step('a') polls"],
  [(one = flow()) => sequence(step('a', one), step('b', one)), "'a' and 'b' have the same flow"],
  [() => task('a', 'rm -r x' as never), "a command as a list such as ['gzip', file], but it has 'rm -r x'"],
  [() => task('a', ['sleep', 1 as never]), "task('a'): command[1] must be text"],
  [() => idle('a', { timeOut: '1s' }), "task('a') has no option 'timeOut'"],
  [() => idle('a/b'), 'the first argument of task() must be a name'],
  [() => step('a', jobOf(flow), { params: { n: '1' } }), "step('a'): there is no parameter 'n'"],
  [
    () =>
      step(
        'a',
        jobOf(() => sequence(idle('b'), pause('c'))),
      ),
    'inner has a pause',
  ],
  [() => step('a', endless), 'more than 16 deep'],
])('a wrong plan is refused before anything runs: %#', async (make, message) => {
  const { run, noting, calls, store } = await planBench();
  const { status, error } = await run(() => sequence(noting('first'), make() as never));
  expect([status, calls, await toArray(listExecutions(store))]).toEqual(['refused', [], []]);
  expect(error!.message).toContain(message);
});

test('hooks run around each start, see its outcome, and come from the defaults unless a step has its own', async () => {
  const { run, noting, copying, broken, calls } = await planBench();
  const stepDefaults = {
    before: ({ step: name }) => calls.push(`before ${name}`),
    after: ({ status, written, error }, { step: name }) =>
      calls.push(`after ${name}: ${status} ${written} ${error?.message}`),
  };
  broken.add('b');
  await run(() => sequence(copying('a', range(3)), noting('b', { before: () => calls.push('own') })), {
    definition: { stepDefaults },
  });
  expect(calls).toEqual(['before a', 'after a: completed 3 undefined', 'own', 'b', 'after b: failed 0 b is broken']);
});

test('an after hook that throws fails the step, whose rows are not written again', async () => {
  const { run, copying } = await planBench();
  const sink = listSink<number>();
  const build = (least) => () =>
    copying('a', range(3), sink, {
      after({ written }) {
        if (written < least) throw new Error(`only ${written}`);
      },
    });
  expect((await run(build(4))).error!.message).toBe('a: only 3');
  expect([(await run(build(3))).status, sink.rows]).toEqual(['completed', range(3)]);
});

test('a timeout fails a hung task or flow, fires its signal, and spares the steps beside it', async () => {
  const { run, noting, calls } = await planBench();
  const clock = new VirtualClock();
  const hang = (name) => async (context) => {
    await untilAborted(context.signal);
    calls.push(`${name} heard`);
    await new Promise(() => {});
  };
  const hung = read(listSource([1])).transform((_, context) => hang('flow')(context), { timeout: '1d' });
  const build = () =>
    parallel(
      task('task', hang('task'), { timeout: '1m', onFailure: noting('handler') }),
      step('flow', hung.write(listSink()), { timeout: '1h' }),
    );
  const summary = await clock.runUntil(run(build, { clock }));
  expect(summary.error!.message).toBe('flow: it has run for 1h, which is its timeout');
  expect(calls).toEqual(['task heard', 'handler', 'flow heard']);
});

test('a task keeps its key through failures and outages, and no other has it', async () => {
  const { run } = await planBench();
  const clock = new VirtualClock();
  const seen: [string, number][] = [];
  const errors = [new Error('broken'), new OutageError('down')];
  const note = ({ idempotencyKey, attempt }) => {
    if (seen.push([idempotencyKey, attempt]) <= 2) throw errors[seen.length - 1]!;
  };
  for (const newInstance of [false, false, true])
    await clock.runUntil(run(() => sequence(task('a', note), task('b', note)), { clock, newInstance }));
  const keys = [...new Set(seen.map(([key]) => key))];
  expect(seen.map(([key, attempt]) => `${keys.indexOf(key)}.${attempt}`)).toEqual([
    '0.1',
    '0.2',
    '0.2',
    '1.1',
    '2.1',
    '3.1',
  ]);
});

test('a task that never looks at its signal may finish after a stop, and is not run again', async () => {
  const { start, run, noting, calls } = await planBench();
  const build = () =>
    sequence(
      task('a', async () => (calls.push('a'), execution.stop(), await setImmediate())),
      noting('b'),
    );
  const execution = start(build);
  expect(await execution.finished).toMatchObject({ status: 'stopped', steps: [{ name: 'a', status: 'completed' }] });
  await run(build);
  expect(calls).toEqual(['a', 'b']);
});

test.each([
  [{ close() {} }, 'what a task returns is stored, but'],
  [flow(), "it has returned a flow or a plan, which a task doesn't run"],
  ['x'.repeat(70_000), 'may take 65536 bytes, but it takes 70002'],
])('a value that cannot be kept fails its task: %#', async (value, message) => {
  const { run } = await planBench();
  expect((await run(() => task('a', () => value))).error!.message).toContain(message);
});

test('one job may be in several steps that never run at once, or that give it different parameters', async () => {
  const { run } = await planBench();
  const seen: number[] = [];
  const inner = jobOf(({ params }) => task('note', () => seen.push(params.n)), {
    params: z.object({ n: z.number() }),
    identity: 'params',
  });
  const call = (name, n) => step(name, inner, { params: { n } });
  const { status } = await run(() =>
    sequence(
      parallel(call('a', 0), call('b', 1)),
      branch('c', () => true as boolean, { true: call('d', 2), false: call('e', 2) }),
      call('f', -0),
    ),
  );
  expect([status, seen.toSorted((a, b) => a - b)]).toEqual(['completed', [0, 1, 2]]);
});

test('several branches of a step may write nowhere', async () => {
  const { run } = await planBench();
  const checking = () =>
    read(listSource([1, 2]))
      .tap((copy) => copy.write(nowhere()))
      .write(nowhere());
  expect(await run(() => step('a', checking()))).toMatchObject({ status: 'completed', read: 2, written: 4 });
});

test('a job runs as a step with its own instance, resumes with the plan, and shares its lock', async () => {
  const { run, store, copying, broken } = await planBench();
  const sink = listSink<number>();
  const inner = jobOf(({ params }) => copying('copy', range(params.n), sink), {
    params: z.object({ n: z.number() }),
    lock: 'l',
    identity: 'params',
  });
  const counts: number[] = [];
  const build = () =>
    sequence(
      task('size', () => 5),
      step('child', inner, { params: ({ outcome }) => ({ n: outcome('size').value }) }),
      task('count', ({ outcome }) => void counts.push(outcome('child').written)),
    );
  const definition = { lock: 'l', identity: 'run' };
  broken.add('copy 3');
  expect((await run(build, { definition })).error!.message).toMatch(/^child: copy: list record 3/);
  broken.clear();
  expect(await run(build, { definition })).toMatchObject({ status: 'completed', written: 3 });
  expect((await runJob(inner, { store, params: { n: 5 } })).completedBefore).toBe(true);
  expect(await run(build, { definition })).toMatchObject({ status: 'completed', written: 0 });
  expect(sink.rows).toEqual(range(5));
  await run(build, { definition, newInstance: true });
  expect([sink.rows.length, counts]).toEqual([10, [5, 5, 5]]);
});

test('a crash at any commit never starts a second instance of a job that runs as a step', async () => {
  const steps = await atEveryStep(async (at) => {
    const sink = listSink<number>();
    const inner = jobOf(() => read(listSource(range(3)), { chunk: 2 }).write(sink), { identity: 'run' });
    const outer = job({ name: 'outer', identity: 'params', build: () => step('child', inner) });
    const { crashes, summary } = await runThroughCrashes(
      await testStore(),
      [at],
      (store) => startJob(outer, { store }).finished,
    );
    expect([summary.status, sink.rows]).toEqual(['completed', range(3)]);
    return crashes;
  });
  expect(steps).toBeGreaterThan(10);
});

test('a lock is not taken from a live process whose lease has run out', async () => {
  const { start, run, noting, store } = await planBench();
  const [begun, release] = [gate(), gate()];
  const lanes = {
    ...store.lanes,
    holding: async (name) => store.lanes.holding(name).then((found) => found && { ...found, expired: true }),
  };
  start(() => task('hold', () => (begun.open(), release.opened), { lock: 'l' }));
  await begun.opened;
  const definition = { name: 'other', lock: 'l', lockWait: 150 };
  expect((await run(() => noting('a'), { definition, store: { ...store, lanes } })).error!.message).toContain(
    "still has the lock 'l'",
  );
});

test('a plan that has begun may gain or lose a step, but no step may change its name, nor the plan become a flow', async () => {
  const { run, noting, broken, calls } = await planBench();
  const plan =
    (...names) =>
    () =>
      sequence(...names.map((name) => noting(name)));
  broken.add('z');
  await run(plan('a', 'b', 'z'));
  expect((await run(plan('a2', 'b', 'z'))).error!.message).toMatch(/the step 'a' has run.*a new step 'a2'/);
  expect((await run(flow)).error!.message).toContain('has begun as a plan of steps, but is now one flow');
  await run(plan('b', 'z'));
  expect(statuses(await run(plan('b', 'c')))).toEqual(['b passed over', 'c completed']);
  expect(calls).toEqual(['a', 'b', 'z', 'z', 'c']);
});

test('a plan of tasks makes one commit for each, and one more', async () => {
  const { run, store } = await planBench();
  let commits = 0;
  const counting = {
    ...store,
    lanes: {
      ...store.lanes,
      commit: (fence, commit) => (
        (commits += Number([...commit.changes].some(([key]) => key.startsWith('work/')))),
        store.lanes.commit(fence, commit)
      ),
    },
  };
  await run(
    () =>
      sequence(
        idle('a'),
        branch('b', () => true, { true: idle('c') }),
        idle('d'),
      ),
    { store: counting },
  );
  expect(commits).toBe(4);
});

type Shape = 'flow' | 'task' | { kind: 'sequence' | 'parallel' | 'branch' | 'handled'; parts: Shape[] };

const { shape } = fc.letrec<{ shape: Shape }>((tie) => ({
  shape: fc.oneof({ maxDepth: 3 }, fc.constantFrom('flow', 'task'), {
    weight: 3,
    arbitrary: fc.record({
      kind: fc.constantFrom('sequence', 'parallel', 'branch', 'handled'),
      parts: fc.array(tie('shape'), { minLength: 1, maxLength: 3 }),
    }),
  }),
}));

test('any plan, crashed anywhere, writes each row once, and keeps to the order and the branches of an unbroken run', async () => {
  async function outcomeOf(root: Shape, crashes: number[]) {
    const sinks = new Map<string, ReturnType<typeof listSink<number>>>();
    const done = new Set<string>();
    let launches = 0;
    const taken = new Map<string, Set<number>>();
    function make(each: Shape, name: string, earlier: string[], onStart = () => {}) {
      const before = () => {
        onStart();
        expect(earlier.filter((other) => !done.has(other))).toEqual([]);
      };
      if (each === 'task') return task(name, () => void done.add(name), { before });
      if (each === 'flow') {
        if (!sinks.has(name)) sinks.set(name, listSink());
        return step(name, read(listSource(range(3)), { chunk: 2 }).write(sinks.get(name)!), {
          before,
          after: () => done.add(name),
        });
      }
      const leavesBefore = (index) =>
        each.parts.slice(0, index).flatMap((part, at) => (typeof part === 'string' ? `${name}.${at}` : []));
      if (each.kind === 'branch') {
        // The decider changes its mind at each launch, between two targets that do the same.
        const mark = (way) =>
          task(`${name}.way${way}`, () => void taken.set(name, (taken.get(name) ?? new Set<number>()).add(way)));
        return sequence(
          branch(name, () => launches % 2, { 0: mark(0), 1: mark(1) }),
          make(each.parts[0]!, `${name}.0`, earlier),
        );
      }
      const parts = each.parts.map((part, index) =>
        make(part, `${name}.${index}`, each.kind === 'parallel' ? earlier : [...earlier, ...leavesBefore(index)]),
      );
      if (each.kind === 'handled')
        return task(name, () => Promise.reject(new Error('broken')), { onFailure: sequence(...parts) });
      return each.kind === 'parallel' ? parallel(...parts) : sequence(...parts);
    }
    const planned = job({ name: 'random', identity: 'params', build: () => make(root, 's', []) });
    const { summary } = await runThroughCrashes(
      await testStore(),
      crashes,
      (store) => (launches++, startJob(planned, { store }).finished),
    );
    return {
      status: summary.status,
      done: [...done].toSorted(),
      rows: [...sinks.values()].map(({ rows }) => rows),
      ways: [...taken.values()].map(({ size }) => size),
    };
  }
  await fc.assert(
    fc.asyncProperty(shape, fc.array(fc.nat(25), { minLength: 1, maxLength: 4 }), async (root, crashes) => {
      expect(await outcomeOf(root, crashes)).toEqual({ ...(await outcomeOf(root, [])), status: 'completed' });
    }),
    { seed: 7, numRuns: 40 },
  );
});

test('values and choices are typed', () => {
  const project = folder();
  project.write(
    'plan.ts',
    `import { branch, read, results, sequence, step, task } from 'millrace';
import { csv, sql } from 'millrace/channels';
const size = task('size', async () => (Math.random() > 0.5 ? 'big' : 'small'));
const totals = task('totals', () => ({ rows: 3, names: ['a'] }));
const maybe = task('maybe', () => 1, { onFailure: 'continue' });
const list = task('list', ['ls'], { okCodes: [0, 1] });
const load = step('load', ({ outcome }) => read(csv(outcome(list).value.stdout)).write(results('r')), { onFailure: 'continue' });
const none = sequence();
branch('a', size, { big: none, small: none });
branch('a', size, { big: none, otherwise: none });
branch('a', load, { completed: none, failed: none });
branch('a', ({ outcome }) => (outcome(load).written > 0 ? 'breaks' : 'clean'), { breaks: none, clean: none });
branch('a', async ({ outcome }) => outcome(totals).value.rows > 2, { true: none, false: none });
task('a', sql('sqlite:a').statement('DELETE FROM t WHERE n = :n'), { values: ({ outcome }) => ({ n: outcome(totals).value.rows }) });
task('a', () => 'x', { after: ({ value }) => value?.length });
// @ts-expect-error: 'small' has no target
branch('a', size, { big: none });
// @ts-expect-error: 'clean' has no target
branch('a', ({ outcome }) => (outcome(load).written > 0 ? 'breaks' : 'clean'), { breaks: none });
// @ts-expect-error: it may have failed
task('a', ({ outcome }) => outcome(maybe).value.toFixed());
// @ts-expect-error: a table is no statement
task('a', sql('sqlite:a').table('t'));
`,
  );
  expect(typeErrors(project)).toBe('');
});
