import { mkdirSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { latestExecutions, serve as serveHere, stopExecution } from 'millrace';
import { expect, test } from 'vitest';
import { cli, jsonLines, launch } from '../support/cli.ts';
import { range, storedResults, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { cuttingProxy } from '../support/proxy.ts';
import { describeWith } from '../support/servers.ts';

const IMPORTS = `import { setTimeout as sleep } from 'node:timers/promises';
import { env, from, job, poll, read, results } from 'millrace';
import { memorySource } from 'millrace/testing';
const upTo = (count) => Array.from({ length: count }, (_, index) => index + 1);
`;

const TICK = `${IMPORTS}export default job({
  name: 'tick',
  schedule: { cron: '* * * * * *' },
  build: ({ scheduledAt }) =>
    read(from([1, 2, 3]), { chunk: 1 })
      .transform((part) => sleep(100, [scheduledAt.getTime() / 1000, part]))
      .write(results('ticks')),
});`;

/** Gives one more number each time that it is polled. */
const COUNTER = `${IMPORTS}const counter = {
  identity: 'counter',
  openReader: async (_context, last = 0) => ({ read: () => sleep(20).then(() => ({ values: [++last], position: last })), close() {} }),
};
export default job({ name: 'counter', build: () => poll(counter).write(results('counted')) });`;

const SLOW = `${IMPORTS}export default job({
  name: 'slow',
  build: () =>
    read(memorySource(upTo(40)), { chunk: 1 })
      .transform((number) => (console.error('working on', number), sleep(30, number)), { concurrency: 1 })
      .write(results('slow')),
});`;

function project(modules: Record<string, string>) {
  const home = folder();
  mkdirSync(home.path('flows'));
  for (const [name, text] of Object.entries(modules)) home.write(`flows/${name}`, text);
  const options = { cwd: home.path() };
  return {
    ...home,
    options,
    serve: async (...flags) => {
      const replica = launch(['serve', 'flows', '--port', '0', '--trust-local', ...flags], options);
      await replica.said('"serving"');
      return { ...replica, stop: () => (replica.child.kill('SIGTERM'), replica.ended) };
    },
  };
}

async function twoReplicasWithKills(url?: string) {
  const { serve, store: file } = project({ 'tick.js': TICK, 'counter.js': COUNTER });
  const start = () => serve('--store', url ?? file);
  const replicas = await Promise.all([start(), start()]);
  for (const [index, life] of fc.sample(fc.noBias(fc.nat(900)), { seed: 8, numRuns: 5 }).entries()) {
    await setTimeout(life);
    // The third kill takes both, so that times pass with no replica.
    const victims = index === 2 ? [0, 1] : [index % 2];
    for (const victim of victims) replicas[victim]!.child.kill('SIGKILL');
    for (const victim of victims) replicas[victim] = await start();
  }
  const store = await testStore(url ?? file);
  const lastKill = Date.now() / 1000;
  const counted = (await storedResults(store, 'counted')).length;
  await expect.poll(async () => (await storedResults(store, 'ticks')).at(-1)?.[0]).toBeGreaterThan(lastKill);
  await expect.poll(async () => (await storedResults(store, 'ticks')).length).toBeGreaterThan(9);
  await expect.poll(async () => (await storedResults(store, 'counted')).length).toBeGreaterThan(counted);
  for (const { stop } of replicas) expect(await stop()).toMatchObject({ code: 0 });

  const ticks = (await storedResults(store, 'ticks')) as number[][];
  expect(ticks).toEqual(ticks.map((_, index) => [ticks[0]![0]! + Math.floor(index / 3), (index % 3) + 1]));
  const numbers = await storedResults(store, 'counted');
  expect(numbers).toEqual(range(numbers.length));
}

// oxlint-disable-next-line vitest/expect-expect
test('two replicas on SQLite fire each run once and keep a poll going, through kills', () => twoReplicasWithKills());

describeWith('on PostgreSQL', ['postgres'], (server) => {
  // oxlint-disable-next-line vitest/expect-expect
  test('two replicas fire each run once and keep a poll going, through kills', async () =>
    twoReplicasWithKills(await server.database()));
});

describeWith('on MongoDB', ['mongodb'], (server) => {
  // oxlint-disable-next-line vitest/expect-expect
  test(
    'two replicas fire each run once and keep a poll going, through kills',
    async () => twoReplicasWithKills(await server.database()),
    120_000,
  );

  test('it drains in time although the store has stopped answering', async () => {
    let isSilent = false;
    const proxy = await cuttingProxy(await server.database(), () => isSilent && 1);
    const url = new URL(proxy.url);
    url.search = 'directConnection=true';
    const service = await project({ 'counter.js': COUNTER }).serve('--store', url.href, '--grace', '100ms');
    await service.said('"starting"');
    isSilent = true;
    expect(await service.stop()).toMatchObject({ code: 0, stderr: expect.stringContaining('not all was handed back') });
  });
});

test('SIGTERM lets the work in flight commit, exits 0, and hands the job to the standby', async () => {
  const { serve, store: file } = project({
    'held.js': `${IMPORTS}const signalled = new Promise((resolve) => process.once('SIGTERM', resolve));
      export default job({ name: 'held', build: () => poll(memorySource([1])).transform(async (number) => {
        console.error('called');
        await signalled.then(() => sleep(200));
        return [number, process.pid];
      }).write(results('held')) });`,
  });
  const first = await serve();
  await first.said('called');
  const second = await serve();
  expect(await first.stop()).toMatchObject({ code: 0, stderr: expect.stringContaining('"drained"') });
  await second.said('"resuming"');
  expect(await second.stop()).toMatchObject({ code: 0, stderr: expect.not.stringContaining('called') });
  expect(await storedResults(await testStore(file), 'held')).toEqual([[1, first.child.pid]]);
});

test("a run that was told to stop isn't taken over when its replica is killed", async () => {
  const {
    serve,
    path,
    store: file,
  } = project({
    'stuck.js': `${IMPORTS}export default job({ name: 'stuck', build: () =>
      poll(memorySource([1])).transform(() => (console.error('called'), sleep(60_000))).write(results('stuck')) });`,
  });
  const first = await serve();
  await first.said('called');
  const store = await testStore(file);
  const { id } = (await latestExecutions(store))[0]!;
  await stopExecution(store, id);
  first.child.kill('SIGKILL');
  await first.ended;
  const service = await serveHere(path('flows'), { store, http: false });
  expect(service.jobs()).toMatchObject([{ state: 'paused', reason: 'its execution was stopped' }]);
  await service.stop();
});

test('it resumes a run that was killed outside it', async () => {
  const { serve, options, store: file } = project({ 'slow.js': SLOW });
  const run = launch(['run', 'flows/slow.js'], options);
  await run.said('working on 5');
  run.child.kill('SIGKILL');
  await run.ended;
  await (await serve()).said('"msg":"completed"');
  expect(await storedResults(await testStore(file), 'slow')).toEqual(range(40));
});

test("broken modules and stray errors are explained, and don't stop the rest", async () => {
  const {
    serve,
    options,
    store: file,
  } = project({
    'counter.js': COUNTER,
    'copy.js': COUNTER.replace("name: 'counter'", "name: 'stray'"),
    'a-stray.js': `${IMPORTS}Promise.reject(new Error('on import'));
      let calls = 0;
      export default job({ name: 'stray', build: () => {
        return poll(memorySource([1])).transform((number) => calls++ === 0
          ? new Promise(() => setTimeout(() => { throw new Error('in a timer'); }))
          : (Promise.reject('no Error'), number)).write(results('stray'));
      } });`,
    'needs-env.js': `${IMPORTS}export default job({ name: 'needy', build: () => env('NOT_SET_ANYWHERE') });`,
    'throws.js': "throw new Error('no config');",
    'typo.ts': 'export default job({',
    'shared.ts': 'export const shared: number = 1;',
    '_script.js': 'process.exit(9);',
    'counter.test.js': 'process.exit(9);',
  });
  const service = await serve();
  const store = await testStore(file);
  await expect.poll(() => storedResults(store, 'stray')).toEqual([1]);
  await expect.poll(() => storedResults(store, 'counted')).toContain(3);
  expect(await cli(['pause', 'counter'], options)).toMatchObject({ code: 0, stdout: 'counter is paused\n' });
  await service.said('"status":"stopped"');
  expect(await cli(['pause', 'countre'], options)).toMatchObject({ code: 2 });
  const { code, stderr } = await service.stop();
  expect(code).toBe(0);
  expect(jsonLines(stderr).flatMap(({ level, msg }) => (level === 50 ? [msg] : []))).toEqual(
    [
      'on import',
      "the name 'stray' is taken by",
      "throws.js can't be loaded: no config",
      "typo.ts can't be loaded",
      'NOT_SET_ANYWHERE is not set',
      'in a timer',
      'no Error',
    ].map((text) => expect.stringContaining(text)),
  );
});

test("it serves the project's own flows with nothing set, and says what can't run", async () => {
  const service = launch(['serve', 'flows', '--port', '0', '--trust-local', '--store', 'memory:'], {
    env: { DATABASE_URL: '' },
  });
  await service.said('"serving"');
  service.child.kill('SIGTERM');
  const { code, stderr } = await service.ended;
  expect(code).toBe(0);
  expect(jsonLines(stderr)).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ job: 'geocode', msg: expect.stringContaining('DATABASE_URL is not set') }),
      expect.objectContaining({ job: 'people', msg: 'it runs when it is launched, with file' }),
    ]),
  );
});

test.each([
  [['nowhere'], 'there is no module or folder at'],
  [['flows'], 'there is no job to serve in flows'],
  [['flows', '--port', 'http'], '--port must be a whole number from 0 to 65535'],
])('serve %o is refused', async (args, message) => {
  const { code, stderr } = await cli(['serve', ...args], project({}).options);
  expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
});

test('backfill lists its times, runs them, and passes over them the next time', async () => {
  const { options } = project({ 'tick.js': TICK.replace("'* * * * * *'", "'0 6 * * *', timeZone: 'Asia/Kolkata'") });
  const backfill = (...flags) =>
    cli(['backfill', 'flows/tick.js', '--from', '2026-01-01', '--to', '2026-01-02', ...flags], options);
  expect((await backfill('--list')).stdout).toBe('2026-01-01T06:00:00+05:30\n2026-01-02T06:00:00+05:30\n');
  expect(await backfill()).toMatchObject({
    code: 0,
    stdout:
      '2026-01-01T06:00:00+05:30  completed, 3 written\n2026-01-02T06:00:00+05:30  completed, 3 written\n2 of 2 runs completed\n',
  });
  expect(JSON.parse((await backfill('--json')).stdout)).toMatchObject({ status: 'completed', completedBefore: 2 });
});
