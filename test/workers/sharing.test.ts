import { mkdirSync, readFileSync } from 'node:fs';
import {
  FatalError,
  findExecutions,
  from,
  job,
  listWorkers,
  parallel,
  poll,
  read,
  readLogs,
  results,
  sequence,
  step,
  task,
} from 'millrace';
import { memorySource } from 'millrace/testing';
import { expect, test } from 'vitest';
import { cli, jsonLines } from '../support/cli.ts';
import { describeInChromium, visit } from '../support/dashboard.ts';
import { listSink, range, storedResults, testStore } from '../support/flows.ts';
import { query } from '../support/folder.ts';
import { describeWith } from '../support/servers.ts';
import { fleet } from '../support/service.ts';
import { lanesByHost, workerProject } from '../support/workers.ts';

const polling = (name, definition = {}) =>
  job({ name, ...definition, build: () => poll(memorySource([name])).write(results('polled')) });

const statusesOf = async (store, name) =>
  (await findExecutions(store, { job: name })).executions.map(({ status }) => status);

test('polling flows spread to a worker that joins, and come back from one that drains', async () => {
  const { replica, stored } = await fleet();
  const jobs = range(5).map((number) => polling(`flow-${number}`));
  const first = await replica(jobs);
  expect(first.running()).toHaveLength(5);
  const second = await replica(jobs);
  await expect.poll(() => [first.running().length, second.running().length]).toEqual([3, 2]);
  await first.stop();
  await expect.poll(() => second.running().length).toBe(5);
  await expect.poll(async () => (await stored('polled')).map(String).toSorted()).toEqual(jobs.map(({ name }) => name));
});

test('a polling flow with a label waits for a worker that has it', async () => {
  const { replica } = await fleet();
  const jobs = [polling('near', { stepDefaults: { label: 'eu' } })];
  const plain = await replica(jobs);
  await plain.reaches({ state: 'waiting', reason: 'it needs a worker with the label eu' });
  await (await replica(jobs, { labels: ['eu'] })).reaches({ state: 'running' });
  expect(plain.running()).toEqual([]);
});

/** The same job for each worker, whose tasks say where they ran. */
function tracing(plan, definition = {}) {
  const ran: string[] = [];
  const on = (worker) => {
    const note = (name, options?) => task(name, () => void ran.push(`${name} on ${worker}`), options);
    return [job({ name: 'plan', ...definition, build: () => plan(note) })];
  };
  return { ran, on };
}

test('a job moves to the workers that its steps ask for, and does each step once', async () => {
  const { replica, store } = await fleet();
  const { ran, on } = tracing((note) =>
    sequence(note('fetch'), parallel(note('score', { label: 'gpu' }), note('file', { label: 'vault' })), note('tell')),
  );
  const plain = await replica(on('plain'));
  await plain.launch('plan');
  await plain.reaches({ state: 'waiting', reason: 'it needs a worker with the label gpu' });
  await replica(on('gpu'), { labels: ['gpu'] });
  await replica(on('vault'), { labels: ['vault'] });
  await expect.poll(() => statusesOf(store, 'plan')).toEqual(['completed', 'stopped', 'stopped']);
  expect(ran).toEqual(['fetch on plain', 'score on gpu', 'file on vault', 'tell on vault']);
});

test.each([
  ['has an always step', { always: true }, {}],
  ['is not restartable', {}, { restartable: false }],
])('a job that %s ends on a worker with all of its labels', async (_, first, definition) => {
  const { replica, store } = await fleet();
  const { ran, on } = tracing(
    (note) => sequence(note('one', { label: 'a', ...first }), note('two', { label: 'b' })),
    definition,
  );
  const a = await replica(on('a'), { labels: ['a'] });
  await replica(on('b'), { labels: ['b'] });
  await a.launch('plan');
  await a.reaches({ state: 'waiting', reason: 'it needs a worker with the labels a and b' });
  await replica(on('both'), { labels: ['a', 'b'] });
  await expect.poll(async () => (await statusesOf(store, 'plan'))[0]).toBe('completed');
  expect(ran.slice(-2)).toEqual(['one on both', 'two on both']);
});

test("a module that would lose a flow's open groups never gets them, and the old one goes on when it is back", async () => {
  const { replica, store, stored } = await fleet();
  const input = [1, 2, 3];
  const source = () => poll(memorySource(input), { every: '20ms' });
  const old = job({
    name: 'pairs',
    build: () =>
      source()
        .aggregateBy(() => 0, { size: 2 })
        .transform(({ parts }) => parts)
        .write(results('out')),
  });
  const changed = job({ name: 'pairs', build: () => source().write(results('out')) });
  const first = await replica([old]);
  await expect.poll(() => stored('out')).toEqual([[1, 2]]);
  const second = await replica([changed]);
  await expect
    .poll(async () => (await listWorkers(store)).map(({ leaves }) => leaves))
    .toEqual([[], [{ job: 'pairs', reason: expect.stringContaining('module differs') }]]);
  await first.stop();
  await second.reaches({ state: 'backoff', reason: expect.stringContaining('aggregate') });
  input.push(4);
  await replica([old]);
  await expect
    .poll(() => stored('out'))
    .toEqual([
      [1, 2],
      [3, 4],
    ]);
});

test('a run that one version has begun goes on with that version', async () => {
  const { replica, stored } = await fleet();
  let isHeld = true;
  const hold = task(
    'hold',
    ({ signal }) => isHeld && new Promise((_, fail) => (signal.onabort = () => fail(signal.reason))),
  );
  const version = (stamp) => [
    job({
      name: 'plan',
      build: () =>
        sequence(
          hold,
          step(
            'stamp',
            read(from([0]))
              .transform(stamp)
              .write(results('out')),
          ),
        ),
    }),
  ];
  const first = await replica(
    version(() => 'old'),
    { grace: 0 },
  );
  await first.launch('plan');
  await replica(version(() => 'new'));
  await replica(version(() => 'old'));
  await expect.poll(() => first.store.records.get('service/agendas')).toContain('version');
  isHeld = false;
  await first.stop();
  await expect.poll(() => stored('out')).toEqual(['old']);
});

const WORK = (body, options = '') => `export default job({
  name: 'work',
  build: () => step('rows', read(numbers([20, 20, 20, 20]), { partitions: { threads: 1 }, chunk: 5 })${body}.write(results('out')), { ${options} }),
});`;

async function twoWorkers(text, flags: string[] = []) {
  const home = workerProject();
  home.module('work', text);
  const store = await testStore(home.path('store.db'));
  const [a, b] = await Promise.all(['a', 'b'].map((host) => home.worker(home.path('store.db'), host, { flags })));
  return { home, store, a: a!, b: b! };
}

test('partitions go only to workers with the label and the module, and status tells who has what', async () => {
  const text = WORK('.transform((row) => ({ ...row, host: process.env.TEST_HOST }))', "label: 'gpu'");
  const { home, store, a } = await twoWorkers(text, ['--label', 'gpu,eu']);
  await home.worker(home.path('store.db'), 'plain');
  mkdirSync(home.path('flows/other'));
  home.module('other/work', text.replace('...row', '...row, isOther: true'));
  const other = await home.worker(home.path('store.db'), 'other', {
    modules: ['flows/other'],
    flags: ['--label', 'gpu'],
  });
  await a.launch('work');
  await other.said('its partitions are left to others');
  await expect.poll(() => lanesByHost(store, 'partition')).toEqual({ a: 1, b: 1, plain: 0, other: 0 });

  const status = async (...flags) => (await cli(['status', '--store', home.path('store.db'), ...flags])).stdout;
  await expect.poll(() => status('--workers')).toMatch(/on other leaves work to others: this module has other stages/);
  expect(await status()).toMatch(/process \d+ on a +gpu,eu +\S+ +work +execution, partition rows\/\d\n[^]*EXECUTION/);
  expect(JSON.parse(await status('--workers', '--json'))).toHaveLength(4);

  home.open(20);
  await expect.poll(() => statusesOf(store, 'work')).toEqual(['completed']);
  const rows = (await storedResults(store, 'out')) as { part; n; host }[];
  expect(rows.map(({ part, n }) => part * 20 + n).toSorted((one, two) => one - two)).toEqual(range(80));
  expect(new Set(rows.map(({ host }) => host))).toEqual(new Set(['a', 'b']));
});

test('of the upserts that several workers make, the last of the source wins', async () => {
  const { home, store, a } = await twoWorkers(`import { sql } from 'millrace/channels';
    export default job({
      name: 'work',
      build: () => read(numbers([20, 10]), { partitions: { threads: 1 } })
        .write(sql('sqlite:out.db').table('latest', { mode: 'upsert', key: ['n'], create: true })),
    });`);
  await a.launch('work');
  await expect.poll(() => lanesByHost(store, 'partition')).toEqual({ a: 1, b: 1 });
  home.open(20);
  await expect.poll(() => statusesOf(store, 'work')).toEqual(['completed']);
  expect(query(home.path('out.db'), 'SELECT part FROM latest ORDER BY n').flat()).toEqual(
    range(20).map((n) => Number(n <= 10)),
  );
});

test('a partition that fails on one worker is finished by the one that has the execution', async () => {
  const { home, store, a, b } = await twoWorkers(
    WORK(`.transform((row) => { if (process.env.TEST_HOST === 'b') throw new Error('no licence here'); return row; })`),
  );
  await a.launch('work');
  home.open(10);
  await b.said('no licence here');
  home.open(20);
  await expect.poll(() => statusesOf(store, 'work')).toEqual(['completed']);
  expect(await storedResults(store, 'out')).toHaveLength(80);
  const logs = await cli(['logs', 'work', '--level', 'error', '--store', home.path('store.db')]);
  expect(logs.stdout).toMatch(/error \[rows\/\d\] .*no licence here.*worker=process \d+ on b/);
});

test("an execution's log has each line of its partitions once, wherever they run", async () => {
  const { home, store, a } = await twoWorkers(
    WORK('.transform((row, { log }) => (log.info(`row ${row.part * 20 + row.n}`), row))'),
  );
  const { execution } = (await a.launch('work')) as { execution: string };
  const follower = cli(['logs', 'work', '--follow', '--json', '--store', home.path('store.db')]);
  await expect.poll(() => lanesByHost(store, 'partition')).toEqual({ a: 1, b: 1 });
  home.open(5);
  const workersInLog = async () => (await readLogs(store, execution)).lines.map(({ fields }) => fields?.worker);
  await expect.poll(workersInLog).toContainEqual(expect.stringMatching(/^process \d+ on b$/));
  home.open(20);
  expect((await follower).code).toBe(0);
  const rowsIn = (lines) => lines.flatMap(({ message }) => /^row (\d+)$/.exec(message)?.[1] ?? []).map(Number);
  const stored = async () => rowsIn((await readLogs(store, execution)).lines);
  // A worker's last lines may come after the execution's end.
  await expect.poll(async () => (await stored()).toSorted((one, two) => one - two)).toEqual(range(80));
  const followed = rowsIn(jsonLines((await follower).stdout));
  expect(followed).toEqual((await stored()).slice(0, Math.max(10, followed.length)));
});

test("a shard's lines and its failure are in the log of the flow's latest execution", async () => {
  const { replica, store } = await fleet();
  const input = [1];
  const sink = listSink({
    beforeCommit() {
      if (input.length === 3) throw new FatalError('the table is gone');
    },
  });
  const sharded = job({
    name: 'sharded',
    build: () =>
      poll(memorySource(input), { every: '20ms' })
        .queue('work', { shards: { count: 2, by: () => 'all' } })
        .transform((n, { log }) => (log.info(`got ${n}`), n))
        .write(sink),
  });
  const said = async () => {
    const [latest] = (await findExecutions(store, { job: 'sharded' })).executions;
    const lines = latest ? (await readLogs(store, latest.id)).lines : [];
    return lines.filter(({ fields }) => fields?.shard).map(({ level, message }) => `${level} ${message}`);
  };
  const first = await replica([sharded], { clock: undefined });
  await expect.poll(said).toEqual(['info got 1']);
  await first.stop();
  await replica([sharded], { clock: undefined });
  await expect.poll(() => statusesOf(store, 'sharded')).toEqual(['running', 'stopped']);
  input.push(2);
  await expect.poll(said).toEqual(['info got 2']);
  input.push(3);
  await expect.poll(said).toContain('error the table is gone');
});

describeWith('a worker whose results go elsewhere', ['mongodb'], (server) => {
  test('leaves the partitions and flows that write results to the others', async () => {
    const home = workerProject();
    home.module('work', WORK(''));
    for (const name of ['one', 'two'])
      home.module(
        name,
        `export default job({ name: '${name}', build: () => poll(numbers([Infinity])).write(results('polled')) });`,
      );
    const store = await testStore(home.path('store.db'));
    const a = await home.worker(home.path('store.db'), 'a');
    await a.launch('work');
    await home.worker(home.path('store.db'), 'b', { flags: ['--results', await server.database()] });
    const left = async () => (await listWorkers(store)).flatMap(({ leaves }) => leaves.map((each) => each.job));
    await expect.poll(left).toEqual(['one', 'two', 'work']);
    home.open(20);
    await expect.poll(() => statusesOf(store, 'work')).toEqual(['completed']);
    expect(await storedResults(store, 'out')).toHaveLength(80);
    expect(await lanesByHost(store, 'flow')).toEqual({ a: 2, b: 0 });
  });
});

test("a stop ends a step's partitions on all workers", async () => {
  const { home, store, a } = await twoWorkers(WORK(''));
  await a.launch('work');
  await expect.poll(() => lanesByHost(store, 'partition')).toEqual({ a: 1, b: 1 });
  expect((await cli(['stop', 'work', '--store', home.path('store.db')])).code).toBe(0);
  home.open(20);
  await expect.poll(() => lanesByHost(store, 'execution')).toEqual({ a: 0, b: 0 });
  expect(await statusesOf(store, 'work')).toEqual(['stopped']);
  expect(await storedResults(store, 'out')).toEqual([]);
});

test('a rate holds for all workers together', async () => {
  const stamp = `.throttle('20/s').transform(() => (appendFileSync('calls', process.env.TEST_HOST + ' ' + Date.now() + '\\n'), 1))`;
  const { home, store, a } = await twoWorkers(`import { appendFileSync } from 'node:fs';\n${WORK(stamp)}`);
  await a.launch('work');
  await expect.poll(() => lanesByHost(store, 'partition')).toEqual({ a: 1, b: 1 });
  const openedAt = Date.now();
  home.open(20);
  await expect.poll(() => statusesOf(store, 'work')).toEqual(['completed']);
  const calls = readFileSync(home.path('calls'), 'utf8')
    .trim()
    .split('\n')
    .map((line) => line.split(' '));
  expect(new Set(calls.map(([host]) => host))).toEqual(new Set(['a', 'b']));
  // A slow machine can only make a call later.
  const times = calls.map(([, time]) => Number(time) - openedAt).toSorted((one, two) => one - two);
  expect(times.filter((time, at) => time < Math.floor(at / 20) * 1000)).toEqual([]);
  expect(times).toHaveLength(80);
});

describeInChromium('the dashboard', () => {
  test('lists the workers with their labels and lanes', async () => {
    const { a } = await twoWorkers(WORK(''), ['--label', 'gpu']);
    await a.launch('work');
    const { card } = await visit(a.api);
    const row = card('Workers').getByRole('row').filter({ hasText: 'on b' });
    await expect.poll(() => row.textContent()).toMatch(/gpu.*work partition rows\/\d/);
  });
});
