// Gives what `millrace k8s` prints to a real control plane, and stands in for the kubelet: each pod that the Job
// controller makes is run as a process, and its exit code is reported. It needs etcd, kube-apiserver,
// kube-controller-manager and kubectl on the PATH, and PostgreSQL.
//   npx jiti scripts/kubernetes/check.ts KEDA_SCALED_OBJECT_CRD.yaml
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import pg from 'pg';
import { Server } from '../servers/server.ts';
import { startControlPlane } from './control-plane.ts';
import { type Pod, processOf } from './pod-process.ts';

interface Job {
  metadata: { name: string; annotations?: Record<string, string> };
  status: { failed?: number; conditions?: { type: string; reason: string }[] };
}

const ROWS = 3000;
const AWKWARD = 'yes: "$(JOB_UID)" $$ #\n---\n\u0085\u2028\u007F é';

setTimeout(600_000, undefined, { ref: false }).then(() => assert.fail('it has taken ten minutes'), assert.fail);
const [crd = assert.fail("name the file with KEDA's definition of a ScaledObject")] = process.argv.slice(2);
const cli = resolve('dist/cli.js');
const folder = mkdtempSync(join(tmpdir(), 'millrace-k8s-'));
mkdirSync(join(folder, 'node_modules'));
for (const [name, path] of Object.entries({ millrace: '.', zod: 'node_modules/zod' }))
  symlinkSync(resolve(path), join(folder, 'node_modules', name));
const [kubectl, postgres] = await Promise.all([startControlPlane(folder), Server.start('postgres')]);
const secret = { MILLRACE_STORE: postgres.url, DATABASE_URL: postgres.url };

async function list<T>(kind: string): Promise<T[]> {
  return (JSON.parse((await kubectl(['get', kind, '--output=json'])).stdout) as { items: T[] }).items;
}

async function apply(name: string, definition: string, args: string[] = [], flags: string[] = []): Promise<void> {
  writeFileSync(
    join(folder, `${name}.mjs`),
    `import { env, from, job, poll, read, results } from 'millrace';
     import { csv, sql } from 'millrace/channels';
     import { z } from 'zod';
     const table = (name) => sql(env('DATABASE_URL')).table(name, { create: true });
     export default job({ name: '${name}', ${definition} });`,
  );
  const command = [cli, 'k8s', `${name}.mjs`, ...args, '--image=flows:1', '--store=postgres://'];
  const manifests = execFileSync(process.execPath, command, { cwd: folder, encoding: 'utf8' });
  const flagsOfAll = ['--validate=strict', '--warnings-as-errors', '--filename=-'];
  process.stdout.write((await kubectl(['apply', ...flagsOfAll, ...flags], manifests)).stdout);
}

/** The signals that end the first pods of the Indexed Job, by their index. */
const signals = new Map<string | undefined, NodeJS.Signals>([
  ['0', 'SIGKILL'],
  ['1', 'SIGTERM'],
]);

async function runPod(pod: Pod): Promise<void> {
  const { args, env } = processOf(pod, secret, folder);
  const child = spawn(process.execPath, [cli, ...args], { env: { ...env, PATH: process.env.PATH } });
  const signal = signals.get(env.JOB_COMPLETION_INDEX);
  signals.delete(env.JOB_COMPLETION_INDEX);
  child.stderr.on('data', (data: Buffer) => signal && !child.killed && data.includes('halfway') && child.kill(signal));
  const [code] = (await once(child, 'exit')) as [number | null];
  const exitCode = code ?? 128 + constants.signals.SIGKILL;
  console.log(`${pod.metadata.name} exited ${exitCode}`);
  const state = { terminated: { exitCode, finishedAt: new Date().toISOString().replace(/\.\d+/, '') } };
  const containerStatuses = [{ name: 'millrace', state, image: 'flows:1', imageID: '', ready: false, restartCount: 0 }];
  const patch = JSON.stringify({ status: { phase: exitCode === 0 ? 'Succeeded' : 'Failed', containerStatuses } });
  await kubectl(['patch', 'pod', pod.metadata.name!, '--subresource=status', `--patch=${patch}`]);
}

await kubectl([
  'label',
  'namespace',
  'default',
  ...['enforce', 'warn'].map((mode) => `pod-security.kubernetes.io/${mode}=restricted`),
]);
await kubectl(['create', `--filename=${crd}`]);
await kubectl(['wait', '--for=condition=Established', 'crd/scaledobjects.keda.sh']);

writeFileSync(join(folder, 'in.csv'), `id\n${Array.from({ length: ROWS }, (_, index) => index).join('\n')}\n`);
const dated = "build: ({ scheduledAt }) => read(from([{ at: scheduledAt.toISOString() }])).write(table('times'))";
await apply('timed', `schedule: '* * * * *', ${dated}`);
await apply(
  'cut',
  `build: () => read(csv('${folder}/in.csv', { columns: { id: 'integer' } }), { partitions: 3, chunk: 20 })
    .transform(async (row) => {
      if (row.id % 1000 === 500) console.error('halfway');
      return new Promise((resolve) => setTimeout(resolve, 5, row));
    }, { concurrency: 1 })
    .write(table('cut'))`,
);
const noted =
  "params: z.object({ note: z.string() }), build: ({ params }) => read(from([params])).write(table('notes'))";
await apply('Noted_Job', noted, [`note=${AWKWARD}`, '--volume=files']);
await apply('refused', "build: () => read(csv('in.csv')).write(table(process.env.JOB_UID ? 7 : 'unused'))");
await apply(
  'served',
  `build: () => poll(sql(env('DATABASE_URL')).table('cut', { incremental: { by: 'id' } }), { every: '1s' })
    .queue('work', { shards: 8 }).write(results('served'))`,
  ['--prometheus=http://prometheus.invalid:9090', '--namespace=default', '--label=gpu'],
);
for (const schedule of [
  "'@weekly'",
  "{ cron: '0 30 18 1,15 JAN-JUN FRI-SUN', timeZone: 'europe/berlin', missed: 'skip', overlap: 'skip' }",
  "{ cron: '*/5 8-18/2 1-31/2 * 7', timeZone: 'Asia/Kolkata', overlap: 'allow' }",
  "{ every: '6h', timeZone: 'Asia/Kathmandu' }",
])
  await apply(
    'long'.repeat(20),
    `schedule: ${schedule}, ${dated.replace(']))', ']), { partitions: { hash: "at", count: 1000 } })')}`,
    [],
    ['--dry-run=server'],
  );

const started = new Set<string | undefined>();
const endOf = (job?: Job): string | undefined =>
  job?.status.conditions?.find(({ type }) => /^(?:Complete|Failed)$/.test(type))?.reason;
let jobs: (Job | undefined)[] = [undefined];
while (!jobs.every(endOf)) {
  await setTimeout(2000);
  for (const pod of await list<Pod>('pods')) {
    if (!started.has(pod.metadata.name) && pod.spec.containers[0]!.args[0] === 'pod') void runPod(pod);
    started.add(pod.metadata.name);
  }
  const all = await list<Job>('jobs');
  jobs = ['cut', 'noted-job', 'refused', 'timed'].map((name) => all.find((job) => job.metadata.name.startsWith(name)));
}

const [cut, , refused, timed] = jobs as Job[];
assert.deepEqual(jobs.map(endOf), [
  'CompletionsReached',
  'CompletionsReached',
  'PodFailurePolicy',
  'CompletionsReached',
]);
assert.deepEqual([cut!.status.failed, refused!.status.failed, signals.size], [1, 1, 0]);
assert.ok([...started].some((name) => name!.startsWith('served-')));
const database = new pg.Client(postgres.url);
await database.connect();
const rowOf = async (text: string): Promise<unknown> => (await database.query({ text, rowMode: 'array' })).rows[0];
assert.deepEqual(await rowOf('SELECT count(*)::int, count(DISTINCT id)::int FROM cut'), [ROWS, ROWS]);
assert.deepEqual(await rowOf('SELECT note FROM notes'), [AWKWARD]);
const scheduledAt = new Date(timed!.metadata.annotations!['batch.kubernetes.io/cronjob-scheduled-timestamp']!);
assert.deepEqual(await rowOf('SELECT min(at) FROM times'), [scheduledAt.toISOString()]);
await database.end();
await postgres.remove();
console.log('all is as it should be');
process.once('exit', () => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
process.exit();
