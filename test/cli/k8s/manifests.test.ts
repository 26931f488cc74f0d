import { ScaledObject } from '@kubernetes-models/keda/keda.sh/v1alpha1/ScaledObject';
import fc from 'fast-check';
import { Deployment } from 'kubernetes-models/apps/v1/Deployment';
import { CronJob } from 'kubernetes-models/batch/v1/CronJob';
import { Job } from 'kubernetes-models/batch/v1/Job';
import { PodDisruptionBudget } from 'kubernetes-models/policy/v1/PodDisruptionBudget';
import { Service } from 'kubernetes-models/v1/Service';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { processOf } from '../../../scripts/kubernetes/pod-process.ts';
import { objectName } from '../../../src/cli/k8s/names.ts';
import { literal } from '../../../src/cli/k8s/pod-template.ts';
import { toYaml } from '../../../src/cli/k8s/yaml.ts';
import { MAX_PARTITIONS } from '../../../src/core/partition.ts';
import { cli } from '../../support/cli.ts';
import { typeErrors } from '../../support/types.ts';
import { project } from './support.ts';

const MODELS = { Job, CronJob, Deployment, Service, PodDisruptionBudget, ScaledObject };

const PLAIN = "build: () => read(from([1])).write(table('out'))";
const WITH_FILE =
  "params: z.object({ file: z.string() }), build: ({ params }) => read(csv(params.file)).write(table('out'))";
const CUT = "build: () => read(csv('in.csv'), { partitions: 12 }).write(table('out'))";
const INTO_SQLITE = "build: () => read(csv('in.csv'), { partitions: 4 }).write(sql('sqlite:a.db').table('out'))";
const INBOX = "build: () => poll(csv('inbox/*.csv')).write(results('out'))";
const SERVED = `build: () => poll(sql(env('DATABASE_URL')).table('in', { incremental: { by: 'id' } }), { every: '1s' })
  .queue('work', { shards: 9, capacity: 4000 }).write(results('out'))`;

/** The schemas let a misspelt field pass, and the types that are made from them don't. */
function expectValid(files, manifests) {
  for (const manifest of manifests) new MODELS[manifest.kind](manifest).validate();
  const typed = manifests.map((manifest, index) => {
    const from = manifest.kind === 'ScaledObject' ? '@kubernetes-models/keda' : 'kubernetes-models';
    const type = `import('${from}/${manifest.apiVersion}/${manifest.kind}').I${manifest.kind}`;
    return `export const manifest${index}: ${type} = ${JSON.stringify(manifest)};`;
  });
  const misspelt = typed[0].replace('manifest0', 'misspelt').replace('readOnlyRoot', 'readonlyRoot');
  files.write('manifests.ts', [...typed, '// @ts-expect-error', misspelt].join('\n'));
  expect(typeErrors(files)).toBe('');
}

test('each kind fits the schemas of Kubernetes and KEDA, and runs with no privileges', async () => {
  const files = project(PLAIN);
  const manifests = [
    ...(await files.manifests(['--volume=files', '--namespace=batch'])),
    ...(await project(CUT).manifests()),
    ...(await project(`schedule: { cron: '0 6 * * *', missed: 'skip', overlap: 'skip' }, ${CUT}`).manifests()),
    ...(await project(SERVED).manifests(['--prometheus=http://prometheus.invalid'])),
  ];
  expect(manifests.map(({ kind }) => kind)).toEqual(['Job', ...Object.keys(MODELS)]);
  expectValid(files, manifests);
  for (const { spec } of manifests.slice(0, 4))
    expect((spec.jobTemplate?.spec ?? spec).template.spec).toMatchObject({
      securityContext: { runAsNonRoot: true },
      automountServiceAccountToken: false,
      containers: [{ securityContext: { readOnlyRootFilesystem: true, allowPrivilegeEscalation: false } }],
    });
});

test('a Job is named for its instance, fails at a refusal, and spends no retry on a stop', async () => {
  const { manifests } = project(WITH_FILE);
  const [[a], [again], [b]] = await Promise.all([['file=a', '--ttl=2h'], ['file=a'], ['file=b']].map(manifests));
  expect(a.metadata.name).toBe(again.metadata.name);
  expect(a.metadata.name).not.toBe(b.metadata.name);
  expect(a.spec).toMatchObject({ ttlSecondsAfterFinished: 7200, template: { spec: { restartPolicy: 'Never' } } });
  expect(a.spec.podFailurePolicy.rules).toMatchObject([
    { action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget' }] },
    { action: 'FailJob', onExitCodes: { containerName: a.spec.template.spec.containers[0].name, values: [2] } },
    { action: 'Ignore', onExitCodes: { values: [3, 130, 143] } },
  ]);
});

test.each([
  ['a pod for each partition', CUT, [], 12],
  ['as many pods as are asked for', CUT, ['--pods=4'], 4],
  ['one plain pod if it has a lock', `lock: 'ledger', ${CUT}`, [], undefined],
])('a partitioned job gets %s', async (_, definition, args, pods) => {
  const [{ spec }] = await project(definition).manifests(args);
  expect([spec.completionMode, spec.completions, spec.parallelism]).toEqual([pods && 'Indexed', pods, pods]);
});

test('a Deployment outwaits the drain, and KEDA asks for all lanes before the queue is full', async () => {
  const args = ['--grace=1m', '--prometheus=http://prometheus.invalid', '--namespace=flows'];
  const [{ spec }, , , scaled] = await project(`name: 'a.b', ${SERVED}`).manifests(args);
  expect(spec.replicas).toBeUndefined();
  expect(spec.template.spec.terminationGracePeriodSeconds).toBe(80);
  expect(scaled.spec).toMatchObject({ minReplicaCount: 2, maxReplicaCount: 10 });
  expect(scaled.spec.triggers[0].metadata).toMatchObject({
    query: 'sum(max by (job_name, step, queue) (millrace_queue_depth{job_name=~"a[.]b",namespace="flows"}))',
    threshold: '200',
  });
});

test('a folder is served as one Deployment', async () => {
  const { stdout } = await cli(['k8s', 'flows', '--image=flows:1', '--store=mongodb://', '--volume=files', '--json']);
  const [{ metadata, spec }] = JSON.parse(stdout).items;
  expect([metadata.name, spec.template.spec.containers[0].args.at(-1)]).toEqual(['flows', '/app/flows']);
});

test("the Secret's keys are named, whether or not they are set, and no value is printed", async () => {
  const { k8s } = project(
    `build: () => read(from([env('REGION'), env('LIMIT', '5')])).transform(() => env('API_KEY')).write(table('out'))`,
  );
  const env = { DATABASE_URL: 'postgres://app:hush@db.invalid/x', REGION: 'hush', LIMIT: 'hush', API_KEY: 'hush' };
  const [unset, set] = await Promise.all([k8s(), k8s(['--store=postgres://app:hush@db.invalid/x'], env)]);
  expect(set).toEqual(unset);
  expect(set.stdout.split('\n').slice(0, 2)).toEqual([
    '# The Secret millrace must have the keys MILLRACE_STORE, DATABASE_URL, REGION.',
    '# The flows may also read API_KEY, LIMIT.',
  ]);
});

test.each([
  [PLAIN, ['--store='], 'the default store is a SQLite file, which would vanish with the pod'],
  [PLAIN, ['--store=sqlite:/tmp/store.db'], 'would vanish with the pod'],
  [PLAIN, ['--store=memory:'], 'would vanish with the pod'],
  ["build: () => read(from([1])).write(jsonl('out.jsonl'))", [], 'out.jsonl would vanish with the pod'],
  [
    "build: () => read(from([1])).write(sql('sqlite:/tmp/a.db').table('a'))",
    ['--volume=files'],
    'Write it under /data',
  ],
  ["build: () => read(from([1])).write(jsonl(s3('s3://bucket/a.jsonl')))", [], 'wait on the disk'],
  [INBOX, [], "/inbox/*.csv in the pod's image. Give it a volume"],
  [INTO_SQLITE, ['--volume=files', '--pods=4'], 'several pods would share the SQLite database'],
  [WITH_FILE, [], "the parameter 'file' is missing"],
  [WITH_FILE, ['file=https://me:hush@files.invalid/a.csv'], "the parameter 'file' has a secret"],
  [WITH_FILE, ['file=a', '--kind=deployment'], 'the service takes no parameters'],
  [PLAIN, ['--pods=3'], 'test has no partitions'],
  [PLAIN, ['--kind=cronjob'], 'test has no schedule'],
  [PLAIN, ['--name=My Job'], '--name must be'],
  [PLAIN, ['--label=gpu'], '--label is only for --kind deployment'],
  [SERVED, ['--prometheus=http://me:hush@prometheus.invalid'], 'would put a secret in the manifest'],
  ["build: () => sequence(pause('approve'), task('pay', () => {}))", [], 'test has a pause'],
  [SERVED, ['--label=a@b'], '--label must be a name'],
])('it refuses what would go wrong in a cluster: %#', async (definition, args, message) => {
  const { code, stdout, stderr } = await project(definition).k8s(args);
  expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
  expect(stderr).toContain(message);
  expect(stderr).not.toContain('hush');
});

test('output is allowed on the volume, and where the Secret decides', async () => {
  const [{ spec }] = await project("build: () => read(from([1])).write(jsonl('a.jsonl'))").manifests([
    '--volume=files',
  ]);
  expect(spec.template.spec.containers[0].workingDir).toBe('/data');
  expect(await project(PLAIN).k8s([], { DATABASE_URL: 'sqlite:laptop.db' })).toMatchObject({ code: 0 });
});

test('a SQLite database on the volume is never open in two pods', async () => {
  const { manifests } = project(INTO_SQLITE);
  const [{ spec }] = await manifests(['--volume=files']);
  expect(spec).not.toHaveProperty('parallelism');
  const [deployment] = await manifests(['--volume=files', '--kind=deployment']);
  expect(deployment.spec).toMatchObject({ replicas: 1, strategy: { type: 'Recreate' } });
  expect((await project(INBOX).manifests(['--volume=files']))[0].spec.replicas).toBe(2);
});

test('any text reaches the container as it was given', () => {
  const pieces = [
    '$',
    '$(A)',
    'yes',
    'n',
    'on',
    'null',
    '0x1',
    '1:30',
    ': ',
    ' #',
    '\n---\n',
    '"',
    '\\',
    '\u0085',
    '\u2028',
  ];
  const text = fc.array(fc.oneof(fc.constantFrom(...pieces), fc.string({ unit: 'binary' })), { maxLength: 4 });
  const property = fc.property(text, (parts) => {
    const printed = toYaml({ args: [literal(parts.join(''))], env: [] });
    expect(printed).not.toMatch(/[^\P{Cc}\n]|[\u2028\u2029]/u);
    const pod = { metadata: { labels: {} }, spec: { containers: [parse(printed, { schema: 'yaml-1.1' })] } };
    expect(processOf(pod, { A: 'replaced' }, '/app').args).toEqual([parts.join('')]);
  });
  fc.assert(property, { seed: 9, numRuns: 500 });
});

test('different names stay different, and valid', () => {
  const name = fc.oneof(fc.stringMatching(/^[aA0._-]{1,4}$/), fc.stringMatching(/^a{40,60}[b._-]{0,20}$/));
  const property = fc.property(name, name, (a, b) => {
    expect(objectName(a)).toMatch(/^[a-z](?:[a-z\d-]*[a-z\d])?$/);
    // The host name of the last pod of a CronJob's largest Indexed Job.
    expect(`${objectName(a)}-29985000-${MAX_PARTITIONS - 1}`.length).toBeLessThanOrEqual(63);
    expect(objectName(a) === objectName(b)).toBe(a === b);
  });
  fc.assert(property, { seed: 9, numRuns: 500 });
});
