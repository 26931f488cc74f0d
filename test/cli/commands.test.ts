import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { expect, onTestFinished, test } from 'vitest';
import { formatProgress, formatSummary } from '../../src/cli/progress-text.ts';
import { cli, jsonLines, launch } from '../support/cli.ts';
import { folder } from '../support/folder.ts';

const MODULE = `
import { env, job, read, results } from 'millrace';
import { jsonl } from 'millrace/channels';
enum Factor { Double = 2 }
export default job({ name: 'double', build: () =>
  read(jsonl<number>(env('INPUT')), { skip: { limit: 1 } })
    .transform((n: number, { log }) => {
      if (n !== 2) return { n: BigInt(n * Factor.Double) };
      log.warn({ token: env('API_TOKEN') }, 'about to fail');
      throw new Error('no two for ' + env('API_TOKEN') + '\\x1b[2J');
    })
    .write(results('doubled')) });`;

function project() {
  const { path, write, store } = folder();
  const env = { INPUT: write('in.jsonl', '1\n2\n3\n'), API_TOKEN: 'top-secret' };
  return { path, store, module: write('flow.ts', MODULE), env, here: { cwd: path(), env } };
}

test('a run can be looked at with status, results and dead-letters', async () => {
  const { module, store, env, here } = project();
  const run = await cli(['run', module, '--json'], { cwd: tmpdir(), env });
  expect([run.code, existsSync(store)]).toEqual([0, true]);
  expect(JSON.parse(run.stdout)).toMatchObject({
    status: 'completed',
    job: 'double',
    read: 3,
    written: 2,
    deadLetters: 1,
  });
  expect(jsonLines(run.stderr).map(({ level }) => level)).toEqual([30, 40, 40, 30]);
  expect(run.stderr).not.toContain('top-secret');

  expect((await cli(['results', 'doubled'], here)).stdout).toBe('{"n":2}\n{"n":6}\n');
  expect((await cli(['status'], here)).stdout).toMatch(
    /^EXECUTION .*\n\w+ +double +completed +\S+ +\S+ +3 +2 +0 +1\n$/,
  );
  expect(JSON.parse((await cli(['status', 'double', '--json'], here)).stdout)).toMatchObject([
    { status: 'completed', totals: { written: 2 } },
  ]);
  expect((await cli(['dead-letters'], here)).stdout).toContain(
    `${env.INPUT} line 2, at transform-1: no two for ***\\x1b[2J\n  message: 2\n`,
  );
  const letters = (await cli(['dead-letters', 'double', '--json'], here)).stdout;
  expect(jsonLines(letters)).toMatchObject([{ message: 2, error: { stack: expect.stringContaining('flow.ts:10') } }]);
  expect(letters).not.toContain('top-secret');
  expect(await cli(['results', 'tripled'], here)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('It has doubled'),
  });
  expect(await cli(['run', module], here)).toMatchObject({
    code: 0,
    stdout: '',
    stderr: expect.stringContaining('completed before'),
  });
});

test('results --follow prints what another process commits', async () => {
  const { module, here } = project();
  await cli(['run', module], here);
  const follower = launch(['results', 'doubled', '--follow'], here);
  await expect.poll(() => jsonLines(follower.output.stdout)).toHaveLength(2);
  await cli(['run', module, '--new-instance'], here);
  await expect.poll(() => jsonLines(follower.output.stdout).map(({ n }) => n)).toEqual([2, 6, 2, 6]);
});

test.each([
  [['run', 'flow.ts', '--drian'], "unknown option '--drian'\n(Did you mean --drain?)"],
  [['run', 'flow.ts', '--grace', 'long'], '--grace must be a duration'],
  [['run', 'flow.ts', 'file'], "a parameter must be given as name=value, but one is 'file'"],
  [['run', 'flow.ts', 'day=1'], "there is no parameter 'day'. The job takes none"],
  [['run', 'flow.ts'], 'the environment variable INPUT is not set'],
  [['run', 'none.ts'], 'there is no flow module at'],
  [['run', 'broken.ts'], "the flow module broken.ts can't be loaded"],
  [['run', 'empty.js'], 'the default export of empty.js must be job({ name, build }), but it is missing'],
  [['status'], 'there is no store at'],
  [['status', '--limit', 'ten'], "--limit must be a whole number, 1 or more, but it is 'ten'"],
  [['stats'], "unknown command 'stats'"],
])('%j is refused before any work, with no stack trace', async (args, message) => {
  const { path, write, store } = folder();
  for (const [name, text] of Object.entries({ 'flow.ts': MODULE, 'broken.ts': 'export default job({', 'empty.js': '' }))
    write(name, text);
  const { code, stderr } = await cli(args, { cwd: path() });
  expect([code, existsSync(store)]).toEqual([2, false]);
  expect(stderr).toContain(message);
  expect(stderr).not.toMatch(/ {4}at /);
});

test.each([
  [['run', 'flow.ts', '--limit', '1'], '--limit is only for a dry run'],
  [['pause', 'double'], 'there is no store at'],
  [['status'], 'there is no store at'],
])('%j with --json tells its refusal on stdout', async (args, message) => {
  const { code, stdout } = await cli([...args, '--json'], project().here);
  expect([code, JSON.parse(stdout)]).toMatchObject([
    2,
    { status: 'refused', error: { message: expect.stringContaining(message) } },
  ]);
});

test('a resume whose store is down fails, and is not refused as if a rerun were of no use', async () => {
  const server = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const store = `postgres://user@127.0.0.1:${(server.address() as AddressInfo).port}/jobs`;
  const { code, stdout } = await cli(['resume', 'double', '--store', store, '--json'], project().here);
  expect([code, JSON.parse(stdout)]).toMatchObject([1, { status: 'failed', error: { name: 'OutageError' } }]);
});

test('--help explains the exit codes', async () => {
  expect(await cli(['run', '--help'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('3        running elsewhere'),
  });
});

test('a terminal is shown the share done, the time left, the rate and each queue', () => {
  const tally = { read: 12_000, written: 9000, filtered: 0, deadLetters: 1, stages: {} };
  const queues = [{ name: 'q', depth: 2999, capacity: 10_000, consumers: 8 }];
  expect(
    formatProgress(
      { ...tally, fraction: 0.5, fractionAtStart: 0.25, queues, waitingFor: undefined },
      10_000,
      1234,
    ).split('\n'),
  ).toEqual([
    '[############............] 50% read, 20s left',
    '12,000 read, 9,000 written, 1 dead letter, 1,234 written/s, 10s',
    'queue q: depth 2,999 of 10,000, 8 consumers',
  ]);
  expect(
    formatSummary({
      ...tally,
      status: 'completed',
      job: 'load',
      execution: 'x',
      completedBefore: false,
      durationMs: 1500,
    }),
  ).toBe(
    'load completed after 1.5s: 12,000 read, 9,000 written, 1 dead letter\nSee the dead letters with: millrace dead-letters load',
  );
});
