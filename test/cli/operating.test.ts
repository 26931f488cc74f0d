import { existsSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { interruptedExecutions, job, read, resumeExecution, startJob } from 'millrace';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { describeStores } from '../support/stores.ts';
import { cli, jsonLines, launch } from '../support/cli.ts';
import { listSink, listSource, range, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';

/** A job that copies 1 to 6 in chunks of two. At 3 it waits while there is a file `hold`, and fails if there is `fail`. */
async function project(store: string) {
  const { path, write } = folder();
  write('in.jsonl', range(6).join('\n'));
  write(
    'flow.js',
    `import { existsSync } from 'node:fs';
     import { setTimeout } from 'node:timers/promises';
     import { job, read } from 'millrace';
     import { jsonl } from 'millrace/channels';
     const validate = ({ out, password }) => ({ value: { out, password } });
     const source = jsonl('in.jsonl');
     const slow = { ...source, async openReader(context, position) {
       const reader = await source.openReader(context, position);
       return { close: () => reader.close(), async read(max) {
         const page = await reader.read(max);
         while (page.values?.[0] === 5 && existsSync('hold')) await setTimeout(10);
         return page;
       } };
     } };
     export default job({ name: 'copy', params: { '~standard': { version: 1, vendor: 'test', validate } }, build: ({ params }) =>
       read(slow, { chunk: 2 })
         .transform(async (n, { log }) => {
           if (n !== 3) return n;
           log.info('at three');
           while (existsSync('hold')) await setTimeout(10);
           if (existsSync('fail')) throw new Error('told to fail');
           return n;
         })
         .write(jsonl(params.out)) });`,
  );
  // The operator works in another folder.
  const elsewhere = { cwd: folder().path(), env: { MILLRACE_STORE: store } };
  const operate = (...args) => cli(args, elsewhere);
  const json = async (...args) => JSON.parse((await operate(...args, '--json')).stdout);
  const start = (...args) => launch(['run', 'flow.js', '--json', ...args], { ...elsewhere, cwd: path() });
  async function held(...args) {
    write('hold', '');
    const running = start(...args);
    await running.said('at three');
    return { ...running, id: jsonLines(running.output.stderr).find(({ execution }) => execution).execution };
  }
  const output = (name) => jsonLines(readFileSync(path(name), 'utf8'));
  return { path, write, operate, json, start, held, output, elsewhere, release: () => rmSync(path('hold')) };
}

describeStores((newStore) => {
  test('B25: a stop lets the chunk in flight commit and starts no other, and resume does the rest', async () => {
    const { operate, json, held, release, output, elsewhere } = await project(await newStore());
    const { id, ended, said } = await held('out=a.jsonl');
    const follower = launch(['logs', 'copy', '--follow', '--json'], elsewhere);
    expect(await json('stop', 'copy', '--wait', '0s')).toMatchObject({ id, status: 'stopping' });
    await said('asked the job to stop');
    expect(await operate('stop', id, '--wait', '50ms')).toMatchObject({ code: 3 });
    release();
    expect(await ended).toMatchObject({ code: 1, stdout: expect.stringContaining('"status":"stopped"') });
    expect(await json('status', id)).toMatchObject({ status: 'stopped', stopRequested: true, totals: { written: 4 } });
    expect(jsonLines((await follower.ended).stdout).map(({ message }) => message)).toEqual([
      'starting',
      'at three',
      'an operator has asked the job to stop',
      'stopped',
    ]);

    expect(await json('resume', id)).toMatchObject({ status: 'completed', written: 2 });
    expect(output('a.jsonl')).toEqual(range(6));
    expect(await operate('stop', 'copy')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('its status is completed'),
    });
    expect(await json('resume', id)).toMatchObject({
      status: 'refused',
      error: { message: expect.stringContaining('completed at') },
    });
  });

  test('B3: a running instance is neither resumed nor abandoned, and a killed one resumes with no repair', async () => {
    const url = await newStore();
    const { operate, json, held, release, output } = await project(url);
    const { id, child, ended } = await held('out=a.jsonl', 'password=swordfish');
    for (const command of ['resume', 'abandon'])
      expect(await operate(command, id)).toMatchObject({
        code: 3,
        stderr: expect.stringContaining(`millrace stop ${id}`),
      });
    await expect.poll(async () => (await operate('logs', id)).stdout).toContain('at three');
    child.kill('SIGKILL');
    await ended;
    release();

    const store = await testStore(url);
    expect(await interruptedExecutions(store)).toMatchObject([{ id, totals: { written: 2 }, withheld: ['password'] }]);
    expect((await operate('status', id)).stdout).toContain(`millrace resume ${id} password=VALUE`);
    expect(await operate('resume', id)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('must be given password=VALUE again'),
    });
    expect((await json('resume', id, 'password=guess')).error.message).toContain('password is not what the execution');
    expect(await operate('resume', id, 'password=swordfish')).toMatchObject({ code: 0 });
    expect(output('a.jsonl')).toEqual(range(6));
    expect(await json('status', 'out=a.jsonl')).toMatchObject([{ status: 'completed' }, { id, status: 'interrupted' }]);
    expect(await interruptedExecutions(store)).toEqual([]);
    expect(JSON.stringify(await store.state.scan({ from: '', to: '\x7f' }, 1000))).not.toContain('swordfish');
  });

  test('B2: an abandoned instance is closed, and other parameters or --new-instance start a new one', async () => {
    const { path, write, operate, json, start, output } = await project(await newStore());
    write('fail', '');
    const { execution: id } = JSON.parse((await start('out=a.jsonl').ended).stdout);
    rmSync(path('fail'));
    expect(await json('abandon', id)).toMatchObject({
      id,
      status: 'abandoned',
      error: { message: expect.stringContaining('told to fail') },
    });
    for (const refused of [await start('out=a.jsonl').ended, await operate('resume', id), await operate('abandon', id)])
      expect(refused).toMatchObject({ code: 2, stderr: expect.stringMatching(/abandoned.*--new-instance/) });
    expect([existsSync(path('a.jsonl')), await json('status')]).toMatchObject([false, [{ id }]]);

    expect(await start('out=b.jsonl').ended).toMatchObject({ code: 0 });
    expect(await start('out=a.jsonl', '--new-instance').ended).toMatchObject({ code: 0 });
    expect([output('a.jsonl'), output('b.jsonl')]).toEqual([range(6), range(6)]);
    expect((await json('resume', id)).error.message).toContain('replaced by a new one');
  });
});

test('status filters and pages, logs shows the failure, and prune says what it did', async () => {
  const { path, write, operate, json, start } = await project(folder().store);
  await start('out=a.jsonl').ended;
  write('fail', '');
  const { execution: id } = JSON.parse((await start('out=b.jsonl').ended).stdout);
  const outs = async (...args) => (await json('status', ...args)).map(({ params }) => params.out);
  expect(await outs('--status', 'failed,stopped', '--since', '1h')).toEqual(['b.jsonl']);
  expect(await outs('copy', '--until', '2020-01-31')).toEqual([]);
  expect(await outs('--latest')).toEqual(['b.jsonl']);
  expect((await operate('status', '--limit', '1')).stdout).toContain(`For more, add: --after ${id}`);
  expect(await outs('--after', id)).toEqual(['a.jsonl']);
  expect((await operate('logs', 'copy')).stdout).toMatch(
    /Z info  at three.*\n.*Z error .*told to fail.*\n {4}Error: told to fail/,
  );

  expect((await operate('prune', '--keep', '90d')).stdout).toMatch(
    /^Removed 0 executions.*\nThis store keeps history for 90d.\n$/,
  );
  expect(await json('prune', '--older-than', '0s')).toMatchObject({ executions: 1, kept: 1, keep: '90d' });

  rmSync(path('fail'));
  renameSync(path('flow.js'), path('moved.js'));
  expect((await json('resume', 'copy')).error.message).toMatch(
    /there is no flow module at .*flow.js. Name its module with --module/,
  );
  expect(await json('resume', 'copy', '--module', path('moved.js'))).toMatchObject({ status: 'completed', written: 4 });

  for (const [args, message] of [
    [['status', '--since', '2026-01-31T08:00'], '--since must be a day (2026-01-31), a time with its zone'],
    [['logs', 'cpoy'], "has no execution or job 'cpoy'"],
    [['logs', 'copy', '--step', 'load'], "has no step 'load'"],
    [['abandon', 'copy'], "has no execution 'copy'"],
  ] as const)
    expect(await json(...args)).toMatchObject({
      status: 'refused',
      error: { message: expect.stringContaining(message) },
    });
});

test("status shows a failed partition's error beside the others' counts, and logs has its lines", async () => {
  const { path, write } = folder();
  for (const name of ['a', 'b']) write(`${name}.jsonl`, name === 'a' ? '1\n2\n' : '3\n');
  write(
    'flow.js',
    `import { job, read, results } from 'millrace';
     import { jsonl } from 'millrace/channels';
     export default job({ name: 'parts', build: () =>
       read(jsonl('*.jsonl'), { partitions: 2 })
         .transform((n, { log }) => { log.info('saw ' + n); if (n === 3) throw new Error('no three'); return n; })
         .write(results('kept')) });`,
  );
  const here = { cwd: path() };
  const { execution: id } = JSON.parse((await cli(['run', 'flow.js', '--json'], here)).stdout);
  const { steps } = JSON.parse((await cli(['status', id, '--json'], here)).stdout);
  const { partition } = steps[0].partitions.find(({ status }) => status === 'failed');
  const { stdout } = await cli(['status', id], here);
  expect(stdout).toMatch(/\n {4}\S+ +completed +\S+ +\S+ +2 +2 /);
  expect(stdout).toMatch(new RegExp(`\nparts/${partition}: .*no three`));
  const said = (await cli(['logs', id, '--partition', partition], here)).stdout;
  expect(said.match(/saw \d/g)).toEqual(['saw 3']);
});

test('a resume has the values that a program gave, but for those that hold a secret', async () => {
  const store = await testStore();
  const seen: unknown[] = [];
  const typed = job({
    name: 'typed',
    params: z.object({ day: z.date(), ids: z.array(z.bigint()), login: z.object({ password: z.string() }) }),
    build: ({ params }) =>
      read(listSource([1]))
        .transform((n) => (seen.push(params) === 1 ? Promise.reject(new Error('once')) : n))
        .write(listSink()),
  });
  const params = { day: new Date(5), ids: [2n ** 70n], login: { password: 'open sesame' } };
  const { execution } = await startJob(typed, { store, params }).finished;
  expect(JSON.stringify(await store.state.scan({ from: '', to: '\x7f' }, 1000))).not.toContain('sesame');
  await expect(resumeExecution(store, execution!, { job: typed })).rejects.toThrow('must be given login=VALUE again');
  const resumed = await resumeExecution(store, execution!, { job: typed, params: { login: params.login } });
  expect([(await resumed.finished).status, seen]).toEqual(['completed', [params, params]]);
});
