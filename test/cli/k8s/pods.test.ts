import { findExecutions } from 'millrace';
import { expect, test } from 'vitest';
import { cli, jsonLines } from '../../support/cli.ts';
import { testStore } from '../../support/flows.ts';
import { describeWith, runSql } from '../../support/servers.ts';
import { project } from './support.ts';

const ROWS = 600;

/** Says each call, and waits in the middle of each third of the rows until the file `go` is there. */
const gated = (options = '{ partitions: 3, chunk: 10 }') => `
  read(csv('in.csv', { columns: { id: 'integer' } }), ${options})
    .transform(async (row) => {
      console.error('call', row.id);
      if (row.id % 200 === 100) console.error('halfway');
      while (row.id % 200 === 100 && !existsSync('go')) await setTimeout(20);
      return row;
    }, { concurrency: 1 })
    .write(table('out'))`;

describeWith('the pods of printed manifests, as processes', ['postgres'], (server) => {
  async function cluster(definition, args: string[] = []) {
    const files = project(definition);
    files.write('in.csv', `id\n${Array.from({ length: ROWS }, (_, id) => `${1000 + id}\n`).join('')}`);
    const [url, [{ spec }]] = await Promise.all([server.database(), files.manifests(args)]);
    const { template } = spec.jobTemplate?.spec ?? spec;
    const secret = { MILLRACE_STORE: url, DATABASE_URL: url, MILLRACE_TOKEN: 'a-token-of-the-test' };
    return {
      url,
      files,
      template,
      go: () => files.write('go', ''),
      pod: (options = {}, other = {}) => files.pod(template, { ...secret, ...other }, options),
      counts: async () => (await runSql(url, 'SELECT count(*), count(DISTINCT id) FROM out'))[0],
    };
  }

  test('two pods for one index do its work once', async () => {
    const { pod, go, counts } = await cluster(`identity: 'run', build: () => ${gated()}`);
    const first = pod({ index: '0' });
    await first.said('halfway');
    const second = pod({ index: '0' });
    await second.said('running elsewhere');
    go();
    const ends = await Promise.all([first, second, pod({ index: '1' }), pod({ index: '2' })].map(({ ended }) => ended));
    ends.push(await pod({ index: '0' }).ended);
    expect(ends.map(({ code }) => code)).toEqual([0, 0, 0, 0, 0]);
    expect(ends.flatMap(({ stderr }) => stderr.match(/^call \d+/gm) ?? [])).toHaveLength(ROWS);
    expect(await counts()).toEqual([ROWS, ROWS]);
  });

  test('the pod that finishes last writes the upserts of all, in the order of the file', async () => {
    const { pod, url } =
      await cluster(`build: () => read(csv('in.csv', { columns: { id: 'integer' } }), { partitions: 2 })
      .transform(({ id }) => ({ digit: id % 2, id }))
      .write(sql(env('DATABASE_URL')).table('out', { mode: 'upsert', key: ['digit'], create: true }))`);
    for (const index of ['1', '0']) expect(await pod({ index }).ended).toMatchObject({ code: 0 });
    expect(await runSql(url, 'SELECT id FROM out ORDER BY id')).toEqual([[1598], [1599]]);
  });

  test('an Indexed Job is exact when its pods are killed and evicted', async () => {
    const { pod, go, counts, url } = await cluster(`build: () => ${gated()}`, ['--grace=1s']);
    const ended = ['SIGKILL', 'SIGTERM', 'SIGKILL'].map(async (signal, index) => {
      const { said, child, ended: end } = pod({ index: `${index}` });
      await said('halfway');
      child.kill(signal as NodeJS.Signals);
      return end;
    });
    expect((await Promise.all(ended)).map(({ code, signal }) => code ?? signal)).toEqual(['SIGKILL', 143, 'SIGKILL']);
    go();
    const again = await Promise.all(['0', '1', '2'].map((index) => pod({ index }).ended));
    expect(again.map(({ code }) => code)).toEqual([0, 0, 0]);
    expect(await counts()).toEqual([ROWS, ROWS]);
    expect(await cli(['status', '--store', url])).toMatchObject({ stdout: expect.stringContaining('completed') });
  });

  test('a file that comes after the plan was made is loaded by the last pod, though its own pod has ended', async () => {
    const { pod, files, counts, url } = await cluster(
      "build: () => read(csv('part-*.csv'), { partitions: true }).write(table('out'))",
      ['--pods=2'],
    );
    for (const id of [1, 2]) files.write(`part-${id}.csv`, `id\n${id}\n`);
    expect(await pod({ index: '0' }).ended).toMatchObject({ code: 0 });
    files.write('part-3.csv', 'id\n3\n');
    expect(await pod({ index: '1' }).ended).toMatchObject({ code: 0 });
    expect(await counts()).toEqual([3, 3]);
    const [latest, first] = (await findExecutions(await testStore(url))).executions;
    expect([latest!.status, first!.status]).toEqual(['completed', 'stopped']);
    expect((await cli(['logs', first!.id, '--store', url])).stdout.match(/partition \S+ has completed/g)).toHaveLength(
      2,
    );
  });

  test('a pod whose instance has been abandoned fails the Job, which would otherwise replace it for ever', async () => {
    const { pod, go, url } = await cluster(`build: () => ${gated()}`);
    go();
    expect(await pod({ index: '0' }).ended).toMatchObject({ code: 0 });
    const [stopped] = (await findExecutions(await testStore(url))).executions;
    expect(await cli(['abandon', stopped!.id, '--store', url])).toMatchObject({ code: 0 });
    expect(await pod({ index: '1' }).ended).toMatchObject({ code: 2, stderr: expect.stringContaining('abandoned') });
  });

  test('a repeated pod of a plain Job does nothing, and another Job is new work', async () => {
    const { pod, counts } = await cluster(
      "identity: 'run', lock: 'out', build: () => read(from([{ id: 1 }])).write(table('out'))",
    );
    for (const uid of ['first', 'first', 'second']) expect(await pod({ uid }).ended).toMatchObject({ code: 0 });
    expect(await counts()).toEqual([2, 1]);
  });

  test('millrace stop ends the Job, so that no new pod resumes it', async () => {
    const { pod, url } = await cluster(`build: () => ${gated('{ chunk: 10 }')}`, ['--grace=1s']);
    const { said, output, ended } = pod();
    await said('halfway');
    await cli(['stop', /"execution":"(\w+)"/.exec(output.stderr)![1]!, '--store', url]);
    expect(await ended).toMatchObject({ code: 2 });
  });

  test("a CronJob's pod runs its scheduled time once, and the times that were missed before it", async () => {
    const { pod, url } = await cluster(`
      params: z.object({ day: z.string() }),
      schedule: { cron: '0 6 * * *', params: ({ date }) => ({ day: date }) },
      build: ({ params, scheduledAt }) => read(from([{ run: params.day + ' ' + scheduledAt.getUTCHours() }])).write(table('out'))`);
    const at = (day, hour = 6) =>
      pod({ uid: `${day}`, jobName: `test-${Date.UTC(2026, 0, day, hour) / 60_000}` }).ended;
    for (const day of [1, 1, 4]) expect(await at(day)).toMatchObject({ code: 0 });
    expect((await runSql(url, 'SELECT run FROM out')).flat()).toEqual([1, 2, 3, 4].map((day) => `2026-01-0${day} 6`));
    expect(await at(5, 7)).toMatchObject({ code: 2, stderr: expect.stringContaining('is no time of the schedule') });
    expect(await pod({ jobName: 'by-hand' }).ended).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('backfill'),
    });
  });

  test("a Deployment's pod answers its probes with no token, drains on SIGTERM, and needs a shared store", async () => {
    const { pod, template } = await cluster("build: () => read(from([1])).write(results('out'))", [
      '--kind=deployment',
    ]);
    const more = ['--host=127.0.0.1', '--port=0'];
    const { said, output, child, ended } = pod({ more });
    await said('listening');
    const { url } = jsonLines(output.stderr).find(({ msg }) => msg.includes('listening'));
    const { startupProbe, readinessProbe, livenessProbe } = template.spec.containers[0];
    for (const { httpGet } of [startupProbe, readinessProbe, livenessProbe])
      await expect.poll(async () => (await fetch(new URL(httpGet.path, url))).status, { timeout: 30_000 }).toBe(200);
    child.kill('SIGTERM');
    expect(await ended).toMatchObject({ code: 0 });
    const refused = await pod({ more }, { MILLRACE_STORE: 'sqlite:store.db' }).ended;
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('would vanish with the pod') });
  });
});
