import { from, job, poll, read, rewindJob, runJob, startDryRun } from 'millrace';
import { api, csv, jsonl } from 'millrace/channels';
import { fakeApi, testJob } from 'millrace/testing';
import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { listSink, range, run, testStore } from '../../support/flows.ts';
import { serveJson } from '../../support/json-server.ts';
import { Answer, pagedApi, readAll } from '../../support/paged-api.ts';
import { serve } from '../../support/server.ts';

const log = pino({ level: 'silent' });

/** Runs a flow in virtual time. */
const tried = (build, definition = {}) => testJob(job({ name: 'tried', build, ...definition }), { mayFail: true });

async function fake(options) {
  const provider = await fakeApi(options);
  onTestFinished(() => provider.close());
  return provider;
}

test('a GraphQL reply that says it is throttled is waited out as a refusal, and no outage', async () => {
  let calls = 0;
  const throttled = { errors: [{ message: 'Throttled', extensions: { code: 'THROTTLED' } }] };
  const { url } = await fake({ routes: { 'POST /graphql': () => (++calls <= 4 ? throttled : { data: 7 }) } });
  const build = () => {
    const client = api({ baseUrl: url });
    return read(from([1]))
      .transform(() => client.post('/graphql', { body: { query: 'mutation { add }' } }))
      .write(listSink());
  };
  const { output, elapsed } = await tried(build, { outageLimit: 0 });
  expect([output, Math.round(elapsed / 1000)]).toEqual([[{ data: 7 }], 1 + 2 + 4 + 8]);
});

test('a drain ends although an outage interrupts each of its sweeps', async () => {
  const updated_at = new Date().toISOString();
  let failures = 0;
  const { client } = await pagedApi(({ cursor }) => {
    if (!cursor) return { data: [{ id: 1, updated_at }], next: 'b' };
    return ++failures % 4 === 0 ? { data: [{ id: 2, updated_at }] } : new Answer(503);
  });
  const sink = listSink();
  const options = {
    items: (body) => body.data,
    paginate: { cursor: ({ body }) => body.next, param: 'cursor' },
    incremental: { by: 'updated_at', param: 'since' },
  };
  const { status } = await run(() => poll(client().pages('/orders', options)).write(sink), { drain: true });
  expect([status, sink.rows.length, failures]).toEqual(['drained', 2, 4]);
});

test('calls that wait at the breaker end at the outageLimit', async () => {
  const { url } = await fake({ routes: { 'GET /': () => new Response('', { status: 503 }) } });
  const build = () => {
    const client = api({ baseUrl: url, rate: '100/s' });
    return read(from(range(4)))
      .transform(() => client.get('/'), { concurrency: 4 })
      .write(listSink());
  };
  const { summary, elapsed } = await tried(build, { outageLimit: '25s' });
  expect([summary.status, elapsed >= 25_000, elapsed < 26_500]).toEqual(['failed', true, true]);
});

test('an attempt that never leaves uses no quota', async () => {
  const { url, seen } = await serveJson();
  let isLocked = true;
  const client = api({ baseUrl: url, rate: '2/day', auth: { bearer: () => (isLocked ? undefined : 'token') } });
  for (const _ of range(3)) await expect(client.get('/')).rejects.toThrow('returned no text');
  isLocked = false;
  for (const _ of range(2)) await client.get('/');
  expect(seen).toHaveLength(2);
});

test('many calls under one timeout draw no warning of a leak', async () => {
  const warn = vi.spyOn(process, 'emitWarning');
  onTestFinished(() => warn.mockRestore());
  const { url } = await serveJson();
  const client = api({ baseUrl: url, rate: '5000/s' });
  const all = () => Promise.all(range(30).map((n) => client.get(`/${n}`)));
  const { written } = await run(() =>
    read(from([1]))
      .transform(all, { timeout: '1m' })
      .write(listSink()),
  );
  expect([written, warn.mock.calls]).toEqual([1, []]);
});

test('each tenant has its own path and headers, and a token from a file loses its line break', async () => {
  const { client } = await pagedApi((_query, { path, request: { headers } }) => [
    [path, headers['x-tenant'], headers.authorization],
  ]);
  const books = client({
    headers: (tenant) => ({ 'X-Tenant': tenant }),
    auth: { bearer: (tenant) => `\uFEFFof-${tenant}\r\n` },
  });
  const { rows } = await readAll(books.pages('/orgs/:tenant/bills', { tenants: ['a', 'b/c'], paginate: 'none' }));
  expect(
    (rows as { record: string[] }[]).map(({ record }) => record).toSorted(([a], [b]) => a!.localeCompare(b!)),
  ).toEqual([
    ['/orgs/a/bills', 'a', 'Bearer of-a'],
    ['/orgs/b%2Fc/bills', 'b/c', 'Bearer of-b/c'],
  ]);
});

test('a file is streamed past maxBytes and a broken connection, and only its own origin gets credentials', async () => {
  const text = `id\n${range(20_000).join('\n')}\n`;
  const sent: unknown[] = [];
  const bucket = await serve(({ headers }, response) => {
    response.writeHead(200, { 'content-length': text.length });
    if (sent.push(headers.authorization) > 1) response.end(text);
    else response.write(text.slice(0, 50_000), () => response.destroy());
  });
  const { url, seen } = await serveJson(() => [302, '', { location: `${bucket}/signed?by=shop` }]);
  const shop = api({ baseUrl: url, auth: { bearer: 'token' }, maxBytes: 1000 });
  const sink = listSink();
  const file = () => csv(shop.file('/exports/:id/', { params: { id: 'a*' } }), { columns: { id: 'integer' } });
  await run(() =>
    read(from([1]))
      .split(file)
      .write(sink),
  );
  expect(sink.rows).toEqual(range(20_000).map((id) => ({ id })));
  expect([seen[0], sent]).toMatchObject([
    { url: '/exports/a*/', headers: { authorization: 'Bearer token' } },
    [undefined, undefined],
  ]);
});

test("a file's whole URL takes params too, and one that is no URL is named", async () => {
  const { url, seen } = await serveJson(() => [200, { id: 1 }]);
  const client = api({ baseUrl: `${url}/v1` });
  const file = client.file(`${url}/exports/:id`, { params: { id: 'a b' }, query: { page: 2 } });
  await run(() => read(jsonl(file)).write(listSink()));
  expect(seen[0]?.url).toBe('/exports/a%20b?page=2');
  expect(() => client.file('https://')).toThrow("'https://' is no valid URL");
});

test('a file that is still being made is waited for, and its notice is not taken for it', async () => {
  const { url } = await serveJson((_, count) => (count === 1 ? [202, { state: 'pending' }] : [200, { id: 1 }]));
  const sink = listSink();
  await run(() => read(jsonl(api({ baseUrl: url }).file('/export'))).write(sink));
  expect(sink.rows).toEqual([{ id: 1 }]);
});

test('a dry run reads, and withholds writes', async () => {
  const { url, seen } = await serveJson();
  const events: unknown[] = [];
  const build = () => {
    const client = api({ baseUrl: url });
    return read(from([1]))
      .transform(async () => client.post('/notes', { body: { text: await client.get('/text') } }))
      .write(listSink());
  };
  await startDryRun(job({ name: 'notes', build }), { log, onEvent: (event) => events.push(event) }).finished;
  expect(seen.map(({ method }) => method)).toEqual(['GET']);
  expect(events[0]).toEqual({ type: 'withheld', action: `POST ${url}/notes`, value: { text: 'ok' } });
});

test.each([{}, { tenants: ['a'] }])('a sync with %j is rewound to a time', async (more) => {
  const all = range(3).map((id) => ({ id, at: `2020-01-0${id}T00:00:00Z` }));
  const { client } = await pagedApi(() => all);
  const [store, sink] = [await testStore(), listSink()];
  const options = { paginate: 'none', incremental: { by: 'at', param: 'since' }, ...more } as const;
  const sync = job({ name: 'sync', build: () => poll(client().pages('/orders', options)).write(sink) });
  await runJob(sync, { store, log, drain: true });
  await rewindJob(store, sync, { to: '2020-01-02', log });
  await runJob(sync, { store, log, drain: true });
  expect(sink.rows).toEqual(
    [...all, ...all.slice(1)].map((record) => ('tenants' in more ? { tenant: 'a', record } : record)),
  );
});
