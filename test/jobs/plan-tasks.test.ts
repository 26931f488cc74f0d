import { existsSync, readFileSync } from 'node:fs';
import { job, sequence, startJob, task } from 'millrace';
import { atEveryStep, runThroughCrashes } from 'millrace/testing';
import { describe, expect, test } from 'vitest';
import { capturedLog, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { planBench } from '../support/plans.ts';
import { describeSql } from '../support/sql.ts';

describeSql((open, kind) => {
  test('a statement takes effect once, at whichever commit the job crashes', async () => {
    const { db, query } = await open('CREATE TABLE t (n integer)');
    const steps = await atEveryStep(async (at) => {
      const build = () =>
        sequence(
          task('n', () => at),
          task('add', db.statement('INSERT INTO t VALUES (:n)'), {
            values: ({ outcome }) => ({ n: outcome('n').value }),
          }),
        );
      const adding = job({ name: `add-${at}`, identity: 'params', build });
      const { crashes, summary } = await runThroughCrashes(
        await testStore(),
        [at],
        (store) => startJob(adding, { store }).finished,
      );
      expect(summary).toMatchObject({ status: 'completed', read: 0, written: 0 });
      return crashes;
    });
    expect(steps).toBeGreaterThan(8);
    expect(await query('SELECT count(*), count(DISTINCT n) FROM t')).toEqual([[steps + 1, steps + 1]]);
  });

  test('a statement that fails is not taken for done, even if it is DDL', async () => {
    const { db, query } = await open('CREATE TABLE t (n integer NOT NULL)');
    const { run } = await planBench();
    const build = (n) => () =>
      sequence(
        task('copy', db.statement('CREATE TABLE v AS SELECT * FROM u')),
        task('add', db.statement('INSERT INTO v VALUES (:n)'), { values: n }),
      );
    expect((await run(build({}))).error!.message).toMatch(/^copy: .*\bu\b/);
    await query('CREATE TABLE u (n integer)');
    expect((await run(build({}))).error!.message).toBe(
      'add: the statement failed: the SQL names :n, but there is no value of that name',
    );
    expect((await run(build({ n: 4 }))).status).toBe('completed');
    expect(await query('SELECT n FROM v')).toEqual([[4]]);
  });

  if (kind === 'sqlite') return;

  test('a statement that times out has no effect', async () => {
    const { db, query } = await open('CREATE TABLE t (n integer)');
    const { run } = await planBench();
    const sleeping = kind === 'postgres' ? 'SELECT 1 FROM pg_sleep(:seconds)' : 'SELECT 1 + sleep(:seconds)';
    const build = (seconds, timeout) => () =>
      task('slow', db.statement(`INSERT INTO t ${sleeping}`), { values: { seconds }, timeout });
    expect((await run(build(2, '500ms'))).error!.message).toBe('slow: it has run for 500ms, which is its timeout');
    expect((await run(build(0, '1m'))).status).toBe('completed');
    expect(await query('SELECT count(*) FROM t')).toEqual([[1]]);
  });
});

const node = (code, ...args) => [process.execPath, '-e', code, '--', ...args];

describe('a command', () => {
  test('gets its arguments as they are, its folder and its key, and hands on its output', async () => {
    const { run } = await planBench();
    const { path } = folder();
    const { log, lines } = capturedLog();
    const args = ['two words', '$HOME; echo *', '', '"\'\\\n%s'];
    const code =
      'console.error("100%s"); console.log(JSON.stringify([process.argv.slice(1), process.cwd(), process.env.DAY, process.env.API_TOKEN, process.env.MILLRACE_IDEMPOTENCY_KEY])); process.exitCode = 3';
    let key;
    let result;
    const options = {
      args: () => ['last'],
      cwd: path(),
      env: { DAY: 'monday', API_TOKEN: 'hush-hush' },
      okCodes: [3],
      before: (context) => (key = context.idempotencyKey),
    };
    await run(
      () =>
        sequence(
          task('echo', node(code, ...args), options),
          task('keep', ({ outcome }) => void (result = outcome('echo').value)),
        ),
      { log },
    );
    expect([result.exitCode, JSON.parse(result.stdout)]).toEqual([
      3,
      [[...args, 'last'], path(), 'monday', '***', key],
    ]);
    expect(lines).toContainEqual(expect.objectContaining({ step: 'echo', stream: 'stderr', msg: '100%s' }));
  });

  test.each([
    [node('console.error("disk full"); process.exit(2)'), {}, /exited with 2: disk full$/],
    [node('process.kill(process.pid, "SIGKILL")'), {}, /was ended by SIGKILL$/],
    [['no-such-program'], {}, /no-such-program exited with 127: .*not found$/],
    [['ls'], { cwd: '/no/such/folder' }, /there is no folder \/no\/such\/folder$/],
  ])('that fails says why: %#', async (command, options, message) => {
    const { run } = await planBench();
    expect((await run(() => task('a', command, options))).error!.message).toMatch(message);
  });

  test('keeps only the end of a long output', async () => {
    const { run } = await planBench();
    let stdout;
    await run(() =>
      task('a', node('process.stdout.write("x".repeat(3e6) + "end")'), {
        after: ({ value }) => (stdout = value!.stdout),
      }),
    );
    expect(stdout).toBe(`${'x'.repeat(8189)}end`);
  });

  test.each([
    ['exits with 0', 'process.exit(0)', '1m'],
    ['does not listen', '', 50],
  ])('is asked to end at a stop, and has not completed if it %s', async (_, onSignal, grace) => {
    const { start } = await planBench();
    const ready = folder().path('pid');
    const code = `process.on('SIGTERM', () => { ${onSignal} }); fs.writeFileSync('${ready}.new', '' + process.pid); fs.renameSync('${ready}.new', '${ready}'); setTimeout(() => {}, 60000)`;
    const execution = start(() => task('a', node(code)), { grace });
    await expect.poll(() => existsSync(ready), { timeout: 20_000 }).toBe(true);
    execution.stop();
    expect((await execution.finished).status).toBe('stopped');
    expect(() => process.kill(Number(readFileSync(ready, 'utf8')), 0)).toThrow('ESRCH');
  });
});
