import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { cli, launch } from '../support/cli.ts';
import { range } from '../support/flows.ts';
import { exec, folder, query } from '../support/folder.ts';
import { describeStores } from '../support/stores.ts';

const moduleOf = (plan, settings = "identity: 'params'") => `
import { appendFileSync, existsSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { isMainThread } from 'node:worker_threads';
import { branch, job, parallel, pause, read, results, from, sequence, step, task } from 'millrace';
import { csv, sql } from 'millrace/channels';
const db = () => sql('sqlite:out.db');
const numbers = (file) => read(csv(file, { columns: { n: 'integer' } }), { chunk: 40 }).transform((row) => (row.n % 40 ? row : setTimeout(8, row)));
const note = (text) => appendFileSync('notes', text + '\\n');
const until = async (file) => { while (!existsSync(file)) await setTimeout(10); };
export const inner = job({ name: 'inner', identity: 'run', build: () => numbers('in.csv').write(db().table('c')) });
export default job({ name: 'test', ${settings}, build: () => ${plan} });`;

const EVERY_KIND = `sequence(
  task('function', async ({ idempotencyKey }) => (note('function ' + idempotencyKey), await setTimeout(60), Math.random())),
  parallel(step('table', numbers('in.csv').write(db().table('a'))), step('file', numbers('in.csv').write(csv('mid.csv')))),
  task('statement', db().statement('UPDATE a SET n = n + 1000')),
  task('command', ['sh', '-c', 'echo command $MILLRACE_IDEMPOTENCY_KEY >> notes; sleep 0.06']),
  step('built', ({ outcome }) => numbers('mid.csv').transform((row) => ({ ...row, salt: outcome('function').value })).write(db().table('b'))),
  branch('coin', () => Math.random() < 0.5, {
    true: task('heads', db().statement("INSERT INTO coins VALUES ('heads')")),
    false: task('tails', db().statement("INSERT INTO coins VALUES ('tails')")),
  }),
  task('failing', () => Promise.reject(new Error('broken')), { onFailure: step('job', inner) }),
)`;

/** Those that have ended but are not yet collected don't count. */
const isRunning = (pid) =>
  /^\d+ \(.*\) [^Z]/.test(existsSync(`/proc/${pid}`) ? readFileSync(`/proc/${pid}/stat`, 'utf8') : '');

describeStores((newStore) => {
  async function setUp(plan, settings?) {
    const { path, write } = folder();
    write('flow.js', moduleOf(plan, settings));
    const options = { cwd: path(), env: { MILLRACE_STORE: await newStore() } };
    const notes = () => (existsSync(path('notes')) ? readFileSync(path('notes'), 'utf8').trim().split('\n') : []);
    return { path, write, notes, start: () => launch(['run', 'flow.js', '--json'], options) };
  }

  test('kills at random in every kind of step lose nothing and repeat no effect', async () => {
    const { path, write, notes, start } = await setUp(EVERY_KIND);
    write('in.csv', `n\n${range(400).join('\n')}\n`);
    exec(
      path('out.db'),
      'CREATE TABLE a (n INTEGER); CREATE TABLE b (n INTEGER, salt REAL); CREATE TABLE c (n INTEGER); CREATE TABLE coins (side TEXT)',
    );
    const lives = fc.sample(fc.noBias(fc.nat(50)), { seed: 7, numRuns: 8 });
    const moments = [
      'step function',
      'step table',
      'step statement',
      'step command',
      'step built',
      'branch coin',
      'step job',
      '"job":"inner"',
    ];
    for (const [index, moment] of moments.entries()) {
      const { child, said, ended } = start();
      await Promise.race(moments.slice(index).map(said));
      await setTimeout(/statement|coin/.test(moment) ? lives[index]! / 10 : lives[index]);
      child.kill('SIGKILL');
      await ended;
    }
    expect((await start().ended).code).toBe(0);
    const rows = (text) => query(path('out.db'), text).flat();
    expect([rows('SELECT n - 1000 FROM a'), rows('SELECT n FROM b'), rows('SELECT n FROM c')]).toEqual([
      range(400),
      range(400),
      range(400),
    ]);
    expect([rows('SELECT count(DISTINCT salt) FROM b'), rows('SELECT count(*) FROM coins')]).toEqual([[1], [1]]);
    expect([...new Set(notes())].map((line) => line.split(' ')[0])).toEqual(['function', 'command']);
  }, 120_000);

  test('of ten simultaneous launches of one instance, exactly one runs', async () => {
    const { write, notes, start } = await setUp("task('work', async () => (note('ran'), await until('go')))");
    const codes: number[] = [];
    const ends = range(10).map(() => start().ended.then(({ code }) => codes.push(code) === 9 && write('go', '')));
    await Promise.all(ends);
    expect([codes, notes()]).toEqual([[3, 3, 3, 3, 3, 3, 3, 3, 3, 0], ['ran']]);
  }, 120_000);

  test('a killed job frees its lock at once, and the kill counts as a start', async () => {
    const { start } = await setUp("task('work', () => until('go'), { startLimit: 1 })", "lock: 'ledger', lockWait: 0");
    const { child, said, ended } = start();
    await said('step work');
    child.kill('SIGKILL');
    await ended;
    expect(await start().ended).toMatchObject({ code: 2, stdout: expect.stringContaining('it has been started once') });
  });
});

const LINGERING = `task('slow', ['sh', '-c', 'if [ -e notes ]; then cat /proc/$(head -n 1 notes)/stat > seen; exit 0; fi; sleep 60 & printf "%s\\\\n%s\\\\n" $$ $! > notes; wait'])`;

async function lingering() {
  const { path, write } = folder();
  write('flow.js', moduleOf(LINGERING));
  const first = launch(['run', 'flow.js'], { cwd: path() });
  const pidsOf = () =>
    existsSync(path('notes')) ? readFileSync(path('notes'), 'utf8').split('\n').filter(Boolean).map(Number) : [];
  await expect.poll(pidsOf, { timeout: 30_000 }).toHaveLength(2);
  const pids = pidsOf();
  onTestFinished(() => pids.filter(isRunning).forEach((pid) => process.kill(pid, 'SIGKILL')));
  return { path, first, pids };
}

test.runIf(process.platform === 'linux')('a command and its children end with a killed job', async () => {
  const { first, pids } = await lingering();
  first.child.kill('SIGKILL');
  await expect.poll(() => pids.filter(isRunning), { timeout: 20_000 }).toEqual([]);
});

test.runIf(process.platform === 'linux')('one whose watcher was killed too is ended before it runs again', async () => {
  const { path, first, pids } = await lingering();
  const groupOf = (pid) => {
    try {
      return Number(readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]!.split(' ')[2]);
    } catch {
      return undefined;
    }
  };
  const [watcher, ...others] = readdirSync('/proc')
    .map(Number)
    .filter((pid) => groupOf(pid) === pids[0] && !pids.includes(pid));
  expect(others).toEqual([]);
  process.kill(watcher!, 'SIGKILL');
  first.child.kill('SIGKILL');
  await first.ended;
  expect(pids.filter(isRunning)).toEqual(pids);
  expect((await cli(['run', 'flow.js'], { cwd: path() })).code).toBe(0);
  expect(readFileSync(path('seen'), 'utf8')).toMatch(/^$|\) Z /);
  expect(pids.filter(isRunning)).toEqual([]);
});

test('a stage on threads finds the flow of its own step, built from earlier outcomes', async () => {
  const { path, write } = folder();
  const times = (factor) =>
    `read(from([1, 2])).transform((n) => ({ n: isMainThread ? 0 : n * ${factor} }), { threads: 1 }).write(db().table('t', { create: true }))`;
  write(
    'flow.js',
    moduleOf(
      `sequence(task('factor', () => (isMainThread ? 100 : 0)), step('a', ${times(10)}), pause('look'), step('b', ({ outcome }) => ${times("outcome('factor').value")}))`,
    ),
  );
  const paused = await cli(['run', 'flow.js', '--json'], { cwd: path() });
  expect([paused.code, JSON.parse(paused.stdout).pausedAt]).toEqual([1, 'look']);
  expect((await cli(['run', 'flow.js'], { cwd: path() })).code).toBe(0);
  expect(query(path('out.db'), 'SELECT n FROM t').flat()).toEqual([10, 20, 100, 200]);
});
