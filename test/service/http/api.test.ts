import { Validator } from '@seriousme/openapi-schema-validator';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { expect, test } from 'vitest';
import { cli } from '../../support/cli.ts';
import { exec } from '../../support/folder.ts';
import { openEvents, projectOf, startService } from '../../support/http-service.ts';

const COPY = `params: z.object({ file: z.string(), times: z.coerce.number().default(1), apiKey: z.string().default('hidden') }),
  build: ({ params }) =>
    read(csv(params.file, { columns: { n: 'integer' } })).transform(({ n }) => n * params.times).write(results('out'))`;

const ROWS = `build: () =>
  poll(sql('sqlite:data.db').table('rows', { incremental: { by: 'id' } }), { every: '20ms' })
    .queue('work', { consumers: { min: 1, max: 4, growAbove: 10, shrinkBelow: 2 } })
    .transform(async ({ id }) => id)
    .write(results('ids'))`;

const called = new Set<string>();
let operations: string[] = [];

/** A served project, whose `call` fails on any reply that is not just what the OpenAPI document says. */
async function serving(jobs, { env = {}, prepare = (_project) => {} } = {}) {
  const project = projectOf(jobs);
  prepare(project);
  const service = await startService(project, { env });
  const { text, json: document } = await service.send('GET', '/api/openapi.json');
  const closed = JSON.parse(text, (_key, json) => (json?.properties ? { additionalProperties: false, ...json } : json));
  const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema(
    { components: closed.components },
    'api',
  );
  const all = Object.entries(document.paths).flatMap(([at, methods]) =>
    Object.entries(methods as object).map(([method, operation]) => ({ at, method, ...operation })),
  );
  operations = all.map(({ operationId }) => operationId);

  function operationOf(method, path) {
    const fits = (at) => new RegExp(`^${at.replaceAll(/\{\w+\}/g, '[^/]+')}(?:\\?|$)`).test(path);
    return all.find((each) => each.method === method.toLowerCase() && fits(each.at));
  }
  function check({ content }, json) {
    const [{ schema }] = Object.values<{ schema? }>(content);
    if (schema && !ajv.validate(`api${schema.$ref}`, json)) throw new Error(JSON.stringify([ajv.errors, json]));
    return json;
  }
  async function reply(method, path, body?) {
    const { operationId, responses, requestBody } = operationOf(method, path);
    const answer = await service.send(method, path, body);
    check(responses[answer.status === 200 ? 200 : 'default'], answer.json);
    if (answer.status === 200) called.add(operationId);
    if (answer.status === 200 && body) check(requestBody, body);
    return answer;
  }
  async function call(method, path, body?) {
    const answer = await reply(method, path, body);
    if (answer.status !== 200) throw new Error(`${method} ${path}: ${answer.text}`);
    return answer.json ?? answer.text;
  }
  async function events(path, headers = {}) {
    const { operationId, responses } = operationOf('GET', path);
    const stream = await openEvents(service.url + path, headers);
    called.add(operationId);
    async function next() {
      const event = await stream.next();
      return event?.data ? check(responses[200], JSON.parse(event.data)) : event;
    }
    return { ...stream, next };
  }
  const get = (path) => call('GET', path);
  const values = async (name) => (await get(`/api/results/${name}`)).items.map(({ value }) => value);
  async function ended(id) {
    await expect.poll(async () => (await get(`/api/executions/${id}`)).status).not.toMatch(/^(?:running|stopping)$/);
    const execution = await get(`/api/executions/${id}`);
    await expect.poll(async () => (await get(`/api/jobs/${execution.job}`)).runCount).toBe(0);
    return execution;
  }
  const run = async (job, body = {}) => ended((await call('POST', `/api/jobs/${job}/launch`, body)).execution);
  return { ...service, project, document, reply, call, get, values, events, ended, run };
}

const withRows = (project) =>
  exec(project.path('data.db'), 'CREATE TABLE rows (id INTEGER PRIMARY KEY); INSERT INTO rows VALUES (1), (2), (3)');

test('the document is valid OpenAPI, and the probes, metrics and overview answer', async () => {
  const { document, get } = await serving({ copy: COPY, broken: 'build: (' });
  expect(await new Validator().validate(structuredClone(document))).toEqual({ valid: true });
  expect(await get('/api/openapi.json')).toEqual(document);
  await expect.poll(() => get('/readyz')).toEqual({ ok: true });
  expect(await get('/livez')).toEqual({ ok: true });
  expect(await get('/metrics')).toContain('millrace_');
  expect(await get('/api/session')).toEqual({ tokenRequired: false, signedIn: true });
  expect(await get('/api/workers')).toMatchObject({ items: [{ labels: [] }] });
  expect(await get('/api/overview')).toMatchObject({
    service: { ready: true },
    brokenModules: [{ module: expect.stringContaining('broken.js') }],
    jobs: [{ name: 'copy', kind: 'manual', state: 'idle', deadLetters: 0 }],
  });
});

test('a job is checked, tried, launched, inspected, reset and pruned', async () => {
  const { project, call, get, reply, run, values, events } = await serving({ copy: COPY });
  project.write('in.csv', 'n\n1\n2\n3\n');
  const params = { file: 'in.csv', times: 10 };

  const job = await get('/api/jobs/copy');
  expect(job).toMatchObject({ params: { required: ['file'] }, results: ['out'] });
  expect(job.params.properties.apiKey).toEqual({ type: 'string', writeOnly: true });
  expect(JSON.stringify(job)).not.toContain('hidden');
  expect(await get('/api/jobs/copy/graph')).toMatchObject({ unset: { params: ['file'] } });
  const { nodes } = await call('POST', '/api/jobs/copy/check', { params });
  expect(nodes.map(({ id }) => id)).toEqual(['read', 'transform-1', 'write']);
  expect(await call('POST', '/api/jobs/copy/dry-run', { params, limit: 2 })).toMatchObject({
    summary: { status: 'completed', read: 2 },
    events: [{ value: 10 }, { value: 20 }],
  });
  expect(await reply('POST', '/api/jobs/copy/launch', { params: { times: 'x' } })).toMatchObject({
    status: 422,
    json: { error: { message: expect.stringContaining("the parameter 'file' is missing") } },
  });
  expect([await values('out'), (await get('/api/executions')).items]).toEqual([[], []]);

  const first = await run('copy', { params });
  expect(first).toMatchObject({ status: 'completed', params: { times: '10' }, totals: { read: 3, written: 3 } });
  expect(await values('out')).toEqual([10, 20, 30]);
  expect(await get('/api/results')).toEqual({ items: ['out'] });
  expect(await call('POST', '/api/jobs/copy/launch', { params })).toMatchObject({ summary: { completedBefore: true } });
  expect((await get(`/api/executions/${first.id}/logs?limit=1`)).lines).toMatchObject([{ message: 'starting' }]);
  const log = await events(`/api/executions/${first.id}/logs/stream?tail=1`);
  expect([await log.next(), await log.next()]).toMatchObject([{ level: 'info' }, { event: 'end' }]);

  expect(await call('POST', '/api/jobs/copy/reset')).toMatchObject({ done: false, instances: [{ read: 3 }] });
  expect(await call('POST', '/api/jobs/copy/launch', { params })).toMatchObject({ status: 'ended' });
  expect(await call('POST', '/api/jobs/copy/reset', { confirm: true })).toMatchObject({ done: true });
  const second = await run('copy', { params });
  const page = await get(
    '/api/executions?job=copy&status=failed,completed&param=times=10&param=file=in.csv&since=2020-01-01&limit=1',
  );
  expect(page.items).toMatchObject([{ id: second.id }]);
  expect((await get(`/api/executions?after=${page.next}`)).items).toMatchObject([{ id: first.id }]);

  expect(await get('/api/executions/latest')).toEqual({ items: page.items });

  await call('PUT', '/api/retention', { keep: '90d' });
  expect(await get('/api/retention')).toEqual({ keep: '90d' });
  expect(await call('POST', '/api/prune')).toMatchObject({ executions: 0 });
  expect(await call('POST', '/api/prune', { olderThan: '1ms' })).toMatchObject({ executions: 2 });
  for (const path of ['', '/logs']) expect((await reply('GET', `/api/executions/${first.id}${path}`)).status).toBe(404);
});

test('a plan that failed is resumed at its step, or abandoned', async () => {
  const { project, call, reply, run, ended, values, get } = await serving({
    plan: `params: z.object({ file: z.string() }),
      build: ({ params }) => sequence(
        step('first', read(from([1])).write(results('out'))),
        step('second', read(csv(params.file, { columns: { n: 'integer' } })).write(results('out'))))`,
  });
  expect(await get('/api/jobs/plan/graph')).toMatchObject({ isPlan: true, nodes: [{ id: 'first' }, { id: 'second' }] });
  expect((await get('/api/jobs/plan')).results).toEqual(['out']);
  for (const file of ['a.csv', 'b.csv']) project.write(file, 'n\nx\n');
  const params = { file: 'a.csv' };
  expect((await call('POST', '/api/jobs/plan/dry-run', { params })).summary.steps).toHaveLength(2);
  const failed = await run('plan', { params });
  expect(failed.steps).toMatchObject([{ status: 'completed' }, { name: 'second', status: 'failed' }]);
  project.write('a.csv', 'n\n2\n');
  const { execution } = await call('POST', `/api/executions/${failed.id}/resume`);
  expect(await ended(execution)).toMatchObject({ status: 'completed', instance: failed.instance });
  expect(await values('out')).toEqual([1, { n: 2 }]);

  const { id } = await run('plan', { params: { file: 'b.csv' } });
  expect(await call('POST', `/api/executions/${id}/abandon`)).toMatchObject({ status: 'abandoned' });
  for (const verb of ['resume', 'stop'])
    expect((await reply('POST', `/api/executions/${id}/${verb}`)).status).toBe(422);
});

test('a dry run shows a row that only its sink could take', async () => {
  const { call } = await serving({
    links: `build: () => read(from([1])).transform(() => new URL('https://example.com/')).write(jsonl('out.jsonl'))`,
  });
  expect(await call('POST', '/api/jobs/links/dry-run')).toMatchObject({
    summary: { status: 'completed', written: 1 },
    events: [{ type: 'write', value: expect.stringContaining('https://example.com/') }],
  });
});

test("an execution's module is never loaded, unless the service serves it", async () => {
  const project = projectOf({ copy: COPY, other: `${COPY}, identity: (console.error('other was loaded'), undefined)` });
  project.write('in.csv', 'n\nx\n');
  const { stdout } = await cli(['run', 'other.js', 'file=in.csv', '--json'], { cwd: project.path() });
  const service = await startService({ ...project, modules: [project.path('copy.js')] });
  expect((await service.send('POST', `/api/executions/${JSON.parse(stdout).execution}/resume`)).status).toBe(422);
  expect((await service.send('POST', '/api/dead-letters/replay', { job: 'other', all: true })).status).toBe(404);
  expect(service.output.stderr).not.toContain('other was loaded');
});

test('a polling job is watched, followed, paused, rewound, resumed and stopped', async () => {
  const { project, call, get, reply, values, events, child } = await serving({ rows: ROWS }, { prepare: withRows });
  const stream = await events('/api/results/ids/stream?after=1');
  expect([await stream.next(), await stream.next()]).toMatchObject([{ value: 2 }, { value: 3 }]);
  exec(project.path('data.db'), 'INSERT INTO rows VALUES (4)');
  expect(await stream.next()).toEqual({ sequence: 4, value: 4, missed: 0 });
  const again = await events('/api/results/ids/stream?after=1', { 'last-event-id': '3' });
  expect(await again.next()).toMatchObject({ sequence: 4 });
  expect(await get('/api/results/ids?limit=2')).toMatchObject({ items: [{ value: 3 }, { value: 4 }], next: 4 });

  const { running, flows } = await get('/api/overview');
  expect([running, flows]).toMatchObject([[{ job: 'rows' }], [{ execution: running[0].id, read: 4 }]]);
  expect((await get(`/api/executions/${running[0].id}/live`)).flows).toMatchObject([{ queues: [{ name: 'work' }] }]);
  expect((await reply('POST', '/api/jobs/rows/rewind', { to: 3, confirm: true })).status).toBe(409);

  expect(await call('POST', '/api/jobs/rows/pause')).toMatchObject({ state: 'paused' });
  await expect.poll(() => call('POST', '/api/jobs/rows/rewind', { to: 3 })).toMatchObject({ done: false });
  expect(await call('POST', '/api/jobs/rows/rewind', { to: 3, confirm: true })).toMatchObject({ done: true });
  await call('POST', '/api/jobs/rows/resume');
  await expect.poll(() => values('ids')).toEqual([1, 2, 3, 4, 3, 4]);
  const [{ id }] = (await get('/api/executions?status=running')).items;
  expect(await call('POST', `/api/executions/${id}/stop`, { wait: 20_000 })).toMatchObject({ status: 'stopped' });

  // The streams that are still open don't hold up the drain.
  child.kill('SIGTERM');
  await expect.poll(() => child.exitCode).not.toBeNull();
});

test('streams are bounded in number, and a client that leaves frees its place', async () => {
  const { url } = await serving({ copy: COPY });
  const open = () => openEvents(`${url}/api/results/out/stream`);
  const streams = await Promise.all(Array.from({ length: 100 }, open));
  expect((await open()).reply).toMatchObject({ statusCode: 429, headers: { 'retry-after': '5' } });
  streams[0].close();
  await expect.poll(async () => (await open()).reply.statusCode).toBe(200);
});

test('a backfill runs each time of the schedule, unless it is cancelled', async () => {
  const { call, values, get } = await serving({
    daily: `schedule: { cron: '0 2 1 1 *', timeZone: 'UTC' },
      build: ({ scheduledAt }) => read(from([scheduledAt.getUTCFullYear()])).write(results('out'))`,
  });
  expect(await call('POST', '/api/jobs/daily/backfill', { from: '2020-01-01', to: '2021-06-01' })).toEqual({
    runs: ['2020-01-01T02:00:00.000Z', '2021-01-01T02:00:00.000Z'],
  });
  await expect.poll(() => values('out')).toEqual([2020, 2021]);
  expect((await get('/api/jobs/daily')).nextRuns).toHaveLength(5);
  expect((await get('/api/jobs/daily/graph')).nodes).toHaveLength(2);
  await expect.poll(async () => (await get('/api/jobs/daily')).runCount).toBe(0);
  await call('POST', '/api/jobs/daily/pause');
  await call('POST', '/api/jobs/daily/backfill', { from: '2010-01-01', to: '2012-01-01' });
  expect(await call('POST', '/api/jobs/daily/cancel')).toEqual({ cancelled: 3 });
});

test('a dead letter is listed, exported, corrected and replayed with its values whole and its secret unseen', async () => {
  const { call, get, reply, run, values } = await serving(
    {
      pay: `build: () => read(from([1, 2, 3].map((n) => ({
          n, id: 2n ** 70n, at: new Date(0), bytes: Buffer.from([255]), ratio: 1e21, auth: 'Bearer ' + env('API_KEY'),
        }))), { skip: { limit: 3 } })
        .transform((row) => {
          if (row.n < 10) throw new RangeError('too small for ' + env('API_KEY'));
          const isWhole = row.id === 2n ** 70n && Buffer.isBuffer(row.bytes) && row.ratio === 1e21;
          return { ...row, isWhole: isWhole && row.auth === 'Bearer ' + env('API_KEY') };
        })
        .write(results('out'))`,
    },
    { env: { API_KEY: 'k3y-of-the-bank' } },
  );
  await run('pay');
  expect((await get('/api/jobs/pay')).deadLetters).toBe(3);
  expect((await get('/api/dead-letters/groups')).items).toMatchObject([{ error: 'RangeError', count: 3 }]);
  const page = await get('/api/dead-letters?job=pay&stage=transform-1&limit=2');
  expect((await get(`/api/dead-letters?after=${page.next}`)).items).toHaveLength(1);
  const path = `/api/dead-letters/pay/${page.items[0].id}`;
  const letter = await get(path);
  const { message } = letter;
  expect(message).toEqual({
    n: 1,
    id: { $: ['bigint', '1180591620717411303424'] },
    at: { $: ['date', '1970-01-01T00:00:00.000Z'] },
    bytes: { $: ['buffer', '/w=='] },
    ratio: { $: ['number', '1e+21'] },
    auth: 'Bearer ***',
  });
  const exports = [await get('/api/dead-letters/export'), await get('/api/dead-letters/export?format=csv')];
  expect(exports.map((file) => file.trim().split('\n').length)).toEqual([3, 4]);
  const trial = await call('POST', '/api/jobs/pay/dry-run');
  expect(trial.events).toMatchObject([{ type: 'dead-letter', value: message }, {}, {}]);
  expect(JSON.stringify([page, letter, exports, trial])).not.toContain('k3y');

  for (const wrong of [{ auth: 'Basic ***' }, { at: { $: ['date', 'soon'] } }])
    expect((await reply('PUT', path, { message: { ...message, ...wrong } })).status).toBe(422);
  const mended = { ...message, n: 10, at: { $: ['date', '2026-01-31T08:00:00.000Z'] } };
  expect(await call('PUT', path, { message: mended })).toMatchObject({ message: mended });
  await call('POST', '/api/dead-letters/replay', { job: 'pay', ids: [letter.id] });
  await expect.poll(() => values('out')).toEqual([{ ...mended, isWhole: true }]);
  expect((await reply('GET', path)).status).toBe(404);

  expect((await reply('POST', '/api/dead-letters/discard', { job: 'pay' })).status).toBe(400);
  expect(await call('POST', '/api/dead-letters/discard', { job: 'pay', all: true })).toMatchObject({ discarded: 2 });
  expect(await get('/api/dead-letters')).toEqual({ items: [] });
});

test("the tests above have seen each of the document's operations succeed", () => {
  expect([...called].sort()).toEqual(operations.sort());
});
