import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import fc from 'fast-check';
import { type ExecutionStatus, getExecution, latestExecutions, loadJob, resetJob, startDryRun } from 'millrace';
import { testJob } from 'millrace/testing';
import { expect, test } from 'vitest';
import { cli, launch } from '../support/cli.ts';
import { atEveryStep, runThroughCrashes } from '../support/crashes.ts';
import { deadLetters, range, storedResults, testStore } from '../support/flows.ts';
import { exec, query } from '../support/folder.ts';
import { describeStores } from '../support/stores.ts';
import { project } from './support.ts';

const reading = (options) => `read(csv(at('in.csv'), { columns }), { ${options} })`;
const TABLE = "sql('sqlite:' + at('out.db')).table('t', { create: true })";

/** Fails on the row 90 while the file `broken` is there, and notes each row that it sees. */
const FRAGILE = `.transform((row) => {
  if (row.id === 90 && existsSync(at('broken'))) throw new Error('broken');
  appendFileSync(at('seen'), row.id + '\\n');
  return row;
})`;

const numbersIn = (file) => readFileSync(file, 'utf8').trim().split('\n').map(Number);
const idsIn = (file) => query(file, 'SELECT id FROM t ORDER BY id').flat();

test('rows that were consolidated are held on no line of the status, and each line adds up', async () => {
  const store = await testStore();
  await project(`${reading('partitions: 2')}.write(jsonl(at('out.jsonl')))`).run(store);
  const [{ id }] = (await latestExecutions(store)) as [ExecutionStatus];
  const [step] = (await getExecution(store, id))!.steps;
  const lines = [step!, ...step!.partitions].map(({ partition, totals: { written, stages } }) => {
    const { in: taken, out, held } = stages.write!;
    return { partition, written, held, gap: taken - out };
  });
  expect(lines).toEqual([
    { partition: undefined, written: 100, held: 0, gap: 0 },
    { partition: '(all)', written: 100, held: 0, gap: 0 },
    { partition: '1', written: 0, held: 0, gap: 0 },
    { partition: '2', written: 0, held: 0, gap: 0 },
  ]);
});

describeStores((urlOfStore) => {
  test('B26: only the failed partition reruns, from its last commit, by the plan that was stored', async () => {
    const store = await testStore(await urlOfStore());
    const job = project(`sequence(step('load', ${reading('partitions: 2, chunk: 10')}${FRAGILE}.write(${TABLE})))`);
    job.write('broken', '');
    const failed = await job.run(store);
    expect(failed.error?.message).toMatch(/partition 2: .*in.csv line 91, at transform-1: broken/);
    const [step] = (await getExecution(store, failed.execution!))!.steps;
    const [first, second] = step!.partitions.map(({ totals }) => totals.written);
    expect(step).toMatchObject({ status: 'failed', totals: { written: first! + second! } });
    expect(step!.partitions).toMatchObject([
      { partition: '1', status: 'completed', description: `from line 2 to line ${first! + 1}` },
      { partition: '2', status: 'failed', totals: { written: 30 } },
    ]);

    rmSync(job.path('broken'));
    rmSync(job.path('seen'));
    job.edit((flow) => flow.replace('partitions: 2', 'partitions: 3'));
    const resumed = await job.run(store);
    const rest = 100 - first! - second!;
    expect(resumed).toMatchObject({ status: 'completed', read: rest, written: rest });
    expect(numbersIn(job.path('seen'))).toEqual(range(rest, 101 - rest));
    expect(idsIn(job.path('out.db'))).toEqual(range(100));
    expect(await getExecution(store, resumed.execution!)).toMatchObject({
      totals: { read: 100, written: 100 },
      steps: [{ totals: { read: 100 }, partitions: [{ status: 'passed-over' }, { status: 'completed' }] }],
    });
    expect(await job.run(store)).toMatchObject({ status: 'completed', completedBefore: true });
  });

  test('through kills, each row is once in a table, in the files of the partitions, and in one file with one header', async () => {
    const store = await urlOfStore();
    const sinks = `{ table: ${TABLE}, each: jsonl(at('part-{partition}.jsonl')), one: csv(at('all.csv.gz')) }`;
    const slowly = '.transform((row) => new Promise((resolve) => setTimeout(resolve, 2, row)))';
    const job = project(
      `${reading('partitions: { count: 3, threads: 2 }, chunk: 25')}${slowly}.multicast(${sinks})`,
      900,
    );
    const args = ['run', job.module, '--store', store];
    const lives = fc.sample(fc.noBias(fc.nat(700)), { seed: 7, numRuns: 4 });
    for (const [sign, life] of [...lives.map((each) => ['planned', each] as const), ['consolidating', 30] as const]) {
      const { child, said, ended } = launch(args);
      await said(sign);
      await setTimeout(life);
      child.kill('SIGKILL');
      await ended;
    }
    expect(await cli(args)).toMatchObject({ code: 0 });
    expect(idsIn(job.path('out.db'))).toEqual(range(900));
    const lines = [1, 2, 3].flatMap((id) =>
      readFileSync(job.path(`part-${id}.jsonl`), 'utf8')
        .trim()
        .split('\n'),
    );
    expect(lines.map((line) => JSON.parse(line).id)).toEqual(range(900));
    expect(String(gunzipSync(readFileSync(job.path('all.csv.gz'))))).toBe(readFileSync(job.path('in.csv'), 'utf8'));
    expect(readdirSync(job.path()).filter((name) => name.endsWith('.partial'))).toEqual([]);
  }, 180_000);

  test('results get the rows of all partitions', async () => {
    const store = await testStore(await urlOfStore());
    const summary = await project(`${reading('partitions: 2')}.transform(({ id }) => id).write(results('out'))`).run(
      store,
    );
    expect(summary).toMatchObject({
      status: 'completed',
      read: 100,
      written: 100,
      stages: { write: { in: 100, out: 100, held: 0 } },
    });
    expect((await storedResults(store, 'out')).map(Number).toSorted((a, b) => a - b)).toEqual(range(100));
  });
});

test('a crash at any step of planning, running or consolidating leaves one whole file', async () => {
  const job = project(`${reading('partitions: 2, chunk: 4')}.write(csv(at('out.csv')))`, 12);
  const { build } = await loadJob(job.module);
  const steps = await atEveryStep(async (step) => {
    const { crashes, summary } = await runThroughCrashes({ build }, await testStore(), [step]);
    expect(summary.status).toBe('completed');
    expect(readFileSync(job.path('out.csv'), 'utf8')).toBe(readFileSync(job.path('in.csv'), 'utf8'));
    rmSync(job.path('out.csv'));
    return crashes;
  });
  expect(steps).toBeGreaterThan(20);
});

test('partitions run at once on threads, with a store in memory, and each has its id in its logs', async () => {
  const job = project(`${reading('partitions: { count: 2, threads: 2 }')}.transform(({ id }, { log }) => {
    if (id === 1 || id === 100) {
      writeFileSync(at('here-' + id), '');
      while (!existsSync(at('here-' + (101 - id))));
      log.info({ row: id, isMainThread }, 'met');
    }
    return id;
  }).write(results('out'))`);
  const { status, logged } = await job.run('memory:');
  expect(status).toBe('completed');
  expect(logged.filter(({ msg }) => msg === 'met').toSorted((a, b) => Number(a.row) - Number(b.row))).toMatchObject([
    { job: 'test', partition: '1', row: 1, isMainThread: false },
    { job: 'test', partition: '2', row: 100, isMainThread: false },
  ]);
});

test("a thread builds a step's flow from earlier outcomes, and may have threads of its own", async () => {
  const store = await testStore();
  const stage = (name, options) =>
    `step('${name}', ({ outcome }) => ${reading(options)}.transform(() => !isMainThread && outcome('first').read, { threads: 1 }).write(results('${name}')))`;
  const job = project(
    `sequence(step('first', ${reading('')}.write(results('all'))), ${stage('whole', '')}, ${stage('cut', 'partitions: 2')})`,
    4,
  );
  expect((await job.run(store)).error).toBeUndefined();
  for (const name of ['whole', 'cut']) expect(await storedResults(store, name)).toEqual([4, 4, 4, 4]);
});

test('several threads write one SQLite table', async () => {
  const job = project(`${reading('partitions: { count: 4, threads: 4 }')}.write(${TABLE})`, 200_000);
  const { status, logged } = await job.run('memory:');
  expect([status, logged.filter(({ level }) => Number(level) > 30)]).toEqual(['completed', []]);
  expect(query(job.path('out.db'), 'SELECT count(*), count(DISTINCT id) FROM t')).toEqual([[200_000, 200_000]]);
});

test('a rate is shared by the threads', async () => {
  const job = project(
    `${reading('partitions: { count: 3, threads: 3 }')}.throttle('30/s').transform(() => Date.now()).write(results('out'))`,
    61,
  );
  const store = await testStore();
  await job.run(store);
  const times = (await storedResults(store, 'out')).map(Number);
  expect(times).toHaveLength(61);
  expect(Math.max(...times) - Math.min(...times)).toBeGreaterThan(1500);
});

test('a secret that only a thread knows is in neither its logs nor its error', async () => {
  const job = project(`${reading('partitions: 1')}.transform((row, { log }) => {
    const token = 'hush-' + threadId;
    millrace.keepSecret(token);
    log.info({ token }, 'got ' + token);
    throw new millrace.FatalError('denied for ' + token);
  }).write(results('out'))`);
  const summary = await job.run('memory:');
  expect(summary.error?.message).toContain('denied for ***');
  expect(summary.logged).toContainEqual(expect.objectContaining({ token: '***', msg: 'got ***' }));
  expect(JSON.stringify(summary)).not.toContain('hush');
});

test('a stop commits what is in flight and starts no other partition, and a rerun goes on', async () => {
  const job = project(`${reading('partitions: { count: 3, threads: 1 }, chunk: 1')}.transform(async (row) => {
    writeFileSync(at('busy'), '');
    while (!existsSync(at('go'))) await new Promise((resolve) => setTimeout(resolve, 5));
    return row;
  }).write(${TABLE})`);
  const store = await testStore();
  const { execution } = await job.start(store);
  await expect.poll(() => existsSync(job.path('busy'))).toBe(true);
  execution.stop();
  job.write('go', '');
  const stopped = await execution.finished;
  expect(stopped.status).toBe('stopped');
  expect(idsIn(job.path('out.db'))).toEqual(range(stopped.written));
  expect((await getExecution(store, stopped.execution!))!.steps[0]!.partitions).toHaveLength(1);
  expect(await job.run(store)).toMatchObject({ status: 'completed', written: 100 - stopped.written });
});

test.each([
  ['is stuck when the grace period ends', "writeFileSync(at('busy'), ''); for (;;);", 'stopped'],
  ['dies', "writeFileSync(at('busy'), ''); process.exit(7);", 'failed'],
])('a partition whose thread %s can be taken again at once', async (_, fault, status) => {
  const job = project(
    `${reading('partitions: 2')}.transform((row) => { if (row.id === 1 && !existsSync(at('busy'))) { ${fault} } return row; }).write(${TABLE})`,
  );
  const store = await testStore();
  const { execution } = await job.start(store, { grace: 0 });
  await expect.poll(() => existsSync(job.path('busy'))).toBe(true);
  if (status === 'stopped') execution.stop();
  expect((await execution.finished).status).toBe(status);
  const again = await job.run(store);
  expect([again.status, again.durationMs < 12_000]).toEqual(['completed', true]);
  expect(idsIn(job.path('out.db'))).toEqual(range(100));
});

test('a partition that another has is waited for, and the others go on meanwhile', async () => {
  const job = project(`${reading('partitions: { count: 2, threads: 2 }')}.write(${TABLE})`);
  const store = await testStore();
  let taken: string | undefined;
  let isHeld = true;
  // The lease of the first partition to ask for one looks like that of a process elsewhere, which keeps renewing it.
  async function holding(name: string) {
    if (/:[^/]+$/.test(name)) taken ??= name;
    if (name !== taken || !isHeld) return store.lanes.holding(name);
    return { token: 1, holder: '{"host":"elsewhere","pid":1}', expiresAt: Date.now() + 15_000, expired: false };
  }
  const { execution, logged } = await job.start({ ...store, lanes: { ...store.lanes, holding } });
  const count = (text) => logged.filter(({ msg }) => String(msg).includes(text)).length;
  await expect.poll(() => count('has completed') === 1 && count('running elsewhere') > 0).toBe(true);
  expect(execution.progress().written).toBeLessThan(100);
  isHeld = false;
  expect(await execution.finished).toMatchObject({ status: 'completed', written: 100 });
});

test("a skip limit is the step's, and a dead letter names its partition", async () => {
  const job = project(
    `${reading('partitions: 2, skip: { limit: 3 }')}.transform((row) => { if (row.id % 25 === 0) throw new Error('no'); return row; }).write(csv(at('out.csv')))`,
  );
  const store = await testStore();
  expect((await job.run(store)).error?.message).toMatch(/more bad records than the skip limit of 3/);
  expect(existsSync(job.path('out.csv'))).toBe(false);
  job.edit((flow) => flow.replace('limit: 3', "limit: '4%'"));
  expect(await job.run(store)).toMatchObject({ status: 'completed', written: 96 });
  expect(
    (await deadLetters(store)).map(({ partition, place }) => `${partition} ${place.split('/').at(-1)}`).toSorted(),
  ).toEqual(['1 in.csv line 26', '1 in.csv line 51', '2 in.csv line 101', '2 in.csv line 76']);
});

test.each([
  ['partitions: 2', 'partitions: false', 'in.csv in partitions, but its source is now'],
  ['partitions: false', 'partitions: 2', 'was begun without partitions'],
  ["partitions: { hash: 'id' }", "partitions: { hash: 'account' }", 'were planned for another source or another key'],
])('work that was begun with %s is refused with %s, until it is reset', async (before, after, message) => {
  const job = project(`${reading(`${before}, chunk: 10`)}${FRAGILE}.write(${TABLE})`);
  const store = await testStore(job.store);
  job.write('broken', '');
  await job.run(store);
  rmSync(job.path('broken'));
  job.edit((flow) => flow.replace(before, after));
  expect(await job.run(store)).toMatchObject({
    status: 'refused',
    error: { message: expect.stringContaining(message) },
  });
  await resetJob(store, await loadJob(job.module));
  expect(await job.run(store)).toMatchObject({ status: 'completed', written: 100 });
});

test('a completed job is not taken for done once its table is gone, or its file has changed', async () => {
  const job = project(`${reading('partitions: 2')}.write(${TABLE})`);
  const store = await testStore();
  await job.run(store);
  exec(job.path('out.db'), 'DROP TABLE t');
  expect((await job.run(store)).error?.message).toContain('counts 0 commits of this job');
  job.write('in.csv', 'id,account\n');
  expect((await job.run(store)).error?.message).toContain('in.csv has changed since');
});

test('a dry run reads the partitions in order, and writes nothing', async () => {
  const job = project(`${reading('partitions: 3')}.write(csv(at('out-{partition}.csv')))`);
  const ids: unknown[] = [];
  const onEvent = (event) => ids.push(event.value.id);
  expect((await startDryRun(await loadJob(job.module), { onEvent }).finished).status).toBe('completed');
  expect([ids, readdirSync(job.path()).filter((name) => name.includes('out'))]).toEqual([range(100), []]);
});

test("the test kit runs partitions on its clock, also over records that it puts in the source's place", async () => {
  const loaded = await loadJob(project(`${reading('partitions: 3')}.delay('1h').write(${TABLE})`).module);
  expect((await testJob(loaded)).output).toHaveLength(100);
  expect((await testJob(loaded, { input: [{ id: 1 }] })).output).toEqual([{ id: 1 }]);
});
