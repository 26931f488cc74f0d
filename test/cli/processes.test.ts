import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { cli, launch } from '../support/cli.ts';
import { range } from '../support/flows.ts';
import { exec, folder } from '../support/folder.ts';

/** A job that copies 1 to 9, and does what `AT_FIVE` says when it gets to 5. */
function project() {
  const { path, write, store } = folder();
  write('in.jsonl', range(9).join('\n'));
  write(
    'flow.js',
    `import { once } from 'node:events';
     import { job, read } from 'millrace';
     import { jsonl } from 'millrace/channels';
     const keepAlive = () => setInterval(() => {}, 1000);
     const acts = {
       hang: () => new Promise(keepAlive),
       untilStopped: () => keepAlive() && Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')]),
       untilWoken: () => keepAlive() && once(process, 'SIGCONT'),
       neverSettle: () => new Promise(() => {}),
       exit: () => process.exit(0),
       throwLater: () => new Promise(() => setTimeout(() => { throw new Error('stray'); })),
     };
     export default job({ name: 'copy', build: () =>
       read(jsonl('in.jsonl'), { chunk: 1 })
         .transform(async (n, { log }) => {
           if (n !== 5) return n;
           const act = acts[process.env.AT_FIVE]?.();
           log.info('at five');
           await act;
           return n;
         })
         .write(jsonl('out.jsonl')) });`,
  );
  const start = (act = '', ...flags) =>
    launch(['run', 'flow.js', '--json', ...flags], { cwd: path(), env: { AT_FIVE: act } });
  return {
    store,
    start,
    atFive: async (act, ...flags) => {
      const process = start(act, ...flags);
      await process.said('at five');
      return process;
    },
    statuses: async () =>
      JSON.parse((await cli(['status', '--json'], { cwd: path() })).stdout).map(({ status }) => status),
    expectRerunCompletes: async () => {
      expect((await start().ended).code).toBe(0);
      expect(readFileSync(path('out.jsonl'), 'utf8')).toBe(`${range(9).join('\n')}\n`);
    },
  };
}

test.each([
  ['SIGTERM', 143],
  ['SIGINT', 130],
] as const)('%s commits what is in flight, and exits %i', async (signal, code) => {
  const { atFive, expectRerunCompletes } = project();
  const { child, ended } = await atFive('untilStopped');
  child.kill(signal);
  expect((await ended).code).toBe(code);
  const summary = JSON.parse((await ended).stdout);
  expect([summary.status, summary.written >= 5]).toEqual(['stopped', true]);
  await expectRerunCompletes();
});

test('work that hangs is given up after the grace period, or at a second signal', async () => {
  const { atFive, expectRerunCompletes } = project();
  const first = await atFive('hang', '--grace', '100ms');
  first.child.kill('SIGTERM');
  expect(await first.ended).toMatchObject({ code: 143, stdout: expect.stringContaining('"stopped"') });
  const second = await atFive('hang', '--grace', '1h');
  second.child.kill('SIGINT');
  await second.said('stopping');
  second.child.kill('SIGINT');
  expect((await second.ended).code).toBe(130);
  await expectRerunCompletes();
});

test('a second launch exits 3 beside a live one, and takes over from a killed one without waiting', async () => {
  const { atFive, start, statuses, expectRerunCompletes } = project();
  const first = await atFive('hang');
  expect(await start().ended).toMatchObject({
    code: 3,
    stderr: expect.stringContaining(`already running, in process ${first.child.pid}`),
  });
  expect(await statuses()).toEqual(['running']);
  first.child.kill('SIGKILL');
  await first.ended;
  expect(await statuses()).toEqual(['interrupted']);
  const second = await atFive('');
  expect((await second.ended).stderr).not.toContain('waiting');
  await expectRerunCompletes();
  expect(await statuses()).toEqual(['completed', 'interrupted']);
});

test.each([
  ['goes on if nobody has taken its lease', false, 0],
  ['exits 3 if another has', true, 3],
])('an owner that was paused past its lease %s', async (_name, isTaken, code) => {
  const { atFive, start, store, expectRerunCompletes } = project();
  const paused = await atFive('untilWoken');
  // Once the first four have committed it is in no transaction, which would keep the store locked.
  await expect.poll(async () => (await cli(['status', '--store', store, '--json'])).stdout).toContain('"written":4');
  paused.child.kill('SIGSTOP');
  exec(store, 'UPDATE millrace_lanes SET expires_at = 0');
  if (isTaken) await start().ended;
  paused.child.kill('SIGCONT');
  expect((await paused.ended).code).toBe(code);
  await expectRerunCompletes();
});

test.each([
  ['neverSettle', 'a promise that nothing will settle'],
  ['exit', 'the process was ended before its work was'],
  ['throwLater', "thrown outside the flow's functions: stray"],
])('a flow that does not finish cannot exit 0: %s', async (act, message) => {
  const { start, expectRerunCompletes } = project();
  expect(await start(act).ended).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  await expectRerunCompletes();
});
