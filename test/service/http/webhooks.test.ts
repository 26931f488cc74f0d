import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import Database from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { cli, jsonLines } from '../../support/cli.ts';
import { projectOf, sender, startService } from '../../support/http-service.ts';
import { describeWith } from '../../support/servers.ts';

const SECRET = 'the-signing-secret';
const TOKEN = 'the-token-of-the-operator';
const env = { SIGNING_SECRET: SECRET };

const hook = (name, options = '{}') =>
  `build: () => poll(webhook('${name}', ${options}), { every: '20ms' }).transform(({ body }) => body).write(results('${name}'))`;

const SIGNED = "{ verify: { scheme: 'github', secret: env('SIGNING_SECRET') }, maxBytes: 1000 }";

function signed(value, id, secret = SECRET): [string, object] {
  const body = JSON.stringify(value);
  const signature = `sha256=${createHmac('sha256', secret).update(body).digest('hex')}`;
  return [body, { 'content-type': 'application/json', 'x-hub-signature-256': signature, 'x-github-delivery': id }];
}

async function drained(project) {
  expect(await cli(['run', 'orders.js', '--drain'], { cwd: project.path(), env })).toMatchObject({ code: 0 });
  return jsonLines((await cli(['results', 'orders'], { cwd: project.path() })).stdout);
}

const upTo = (count) => Array.from({ length: count }, (_, index) => index);

test('what was answered survives kill -9 at that instant, and what is then sent again comes through once', async () => {
  const project = projectOf({ orders: hook('orders', SIGNED) });
  const answered = new Set<number>();
  for (const killAt of [1, 60, 150]) {
    const service = await startService(project, { env });
    const waiting = upTo(200).filter((id) => !answered.has(id));
    async function post() {
      for (let id; (id = waiting.shift()) !== undefined;) {
        const { status } = await service.send('POST', '/webhooks/orders', ...signed(id, `id-${id}`));
        if (status === 202 && answered.add(id).size >= killAt) service.child.kill('SIGKILL');
      }
    }
    await Promise.allSettled(upTo(8).map(post));
    expect(await service.ended).toMatchObject({ signal: 'SIGKILL' });
  }
  const through = await drained(project);
  expect(through).toEqual(expect.arrayContaining([...answered]));
  expect(new Set(through).size).toBe(through.length);

  const replicas = await Promise.all([startService(project, { env }), startService(project, { env })]);
  for (const id of upTo(200))
    await Promise.all(replicas.map(({ send }) => send('POST', '/webhooks/orders', ...signed(id, `id-${id}`))));
  for (const { child } of replicas) child.kill('SIGKILL');
  await Promise.all(replicas.map(({ ended }) => ended));
  expect((await drained(project)).toSorted((a, b) => a - b)).toEqual(upTo(200));
});

test('a flow gets the id, the time, the kept headers, the query and the body', async () => {
  const { send } = await startService(
    projectOf({ orders: hook('orders', SIGNED).replace('({ body }) => body', '(all) => all') }),
    { env },
  );
  const [body, headers] = signed({ n: 1 }, 'a');
  await send('POST', '/webhooks/orders?shop=one', body, { ...headers, 'x-github-event': 'push' });
  await expect
    .poll(async () => (await send('GET', '/api/results/orders')).json.items[0]?.value)
    .toEqual({
      id: 'a',
      receivedAt: { $: ['date', expect.stringMatching(/^2\d{3}-/)] },
      headers: { 'x-github-event': 'push' },
      query: { shop: 'one' },
      body: { n: 1 },
    });
});

test('a full queue answers 429 with Retry-After, stores nothing of it, and takes more once it has room', async () => {
  const { send } = await startService(projectOf({ orders: hook('orders', '{ capacity: 3 }') }));
  await send('POST', '/api/jobs/orders/pause');
  await expect.poll(async () => (await send('GET', '/api/overview')).json.flows).toEqual([]);
  const replies = await Promise.all(upTo(10).map((id) => send('POST', '/webhooks/orders', id)));
  const taken = upTo(10).filter((id) => replies[id].status === 202);
  expect(taken).toHaveLength(3);
  for (const reply of replies.filter(({ status }) => status !== 202))
    expect(reply).toMatchObject({ status: 429, headers: { 'retry-after': '5' }, json: { error: { code: 'busy' } } });

  await send('POST', '/api/jobs/orders/resume');
  const through = async () => (await send('GET', '/api/results/orders')).json.items.map(({ value }) => value).sort();
  await expect.poll(through).toEqual(taken);
  await expect.poll(async () => (await send('POST', '/webhooks/orders', 10)).status).toBe(202);
});

test('large bodies that never end are bounded together, and keep no small one out', async () => {
  const { send, url } = await startService(projectOf({ orders: hook('orders') }));
  const part = Buffer.alloc(24_000_000);
  const uploads = upTo(13).map(() => connect(Number(new URL(url).port), '127.0.0.1').on('error', () => {}));
  onTestFinished(() => uploads.forEach((socket) => socket.destroy()));
  for (const socket of uploads) {
    socket.write('POST /webhooks/orders HTTP/1.1\r\nHost: localhost\r\nContent-Length: 25000000\r\n\r\n');
    socket.write(part);
  }
  expect(String(await Promise.any(uploads.map((socket) => once(socket, 'data'))))).toMatch(/^HTTP\/1.1 429/);
  expect((await send('POST', '/webhooks/orders', 1)).status).toBe(202);
});

test('a wrong request is told why, is logged once, and leaves nothing behind', async () => {
  const project = projectOf({ orders: hook('orders', SIGNED) });
  const service = await startService(project, { env });
  const post = async (body, headers) => (await service.send('POST', '/webhooks/orders', body, headers)).json.error;
  expect(await post(...signed(1, 'a', 'another secret'))).toMatchObject({ code: 'unauthorized' });
  expect(await post(...signed('x'.repeat(1000), 'b'))).toMatchObject({ code: 'too-large' });
  expect(await post('x'.repeat(1001), { 'transfer-encoding': 'chunked' })).toMatchObject({ code: 'too-large' });
  expect(await post(...signed(JSON.parse('['.repeat(300) + ']'.repeat(300)), 'c'))).toEqual({
    code: 'invalid',
    message: expect.stringContaining('nested more than 200 deep'),
  });
  expect(await service.send('GET', '/webhooks/orders')).toMatchObject({ status: 405, headers: { allow: 'POST' } });
  expect(await service.send('POST', '/webhooks/other', {})).toMatchObject({ status: 404 });

  service.child.kill('SIGTERM');
  const { stderr } = await service.ended;
  expect(stderr.match(/turned away.*/g)).toEqual([expect.stringContaining("the signature doesn't match")]);
  expect(await drained(project)).toEqual([]);
});

test('a signed webhook needs no token and may come through a proxy, while an unsigned one is guarded as the API is', async () => {
  const project = projectOf({ orders: hook('orders', SIGNED), inside: hook('inside') });
  const proxied = { host: 'hooks.example.com', 'x-forwarded-for': '203.0.113.9' };
  const [body, headers] = signed(1, 'a');
  for (const [token, refusal] of [['', 403] as const, [TOKEN, 401] as const]) {
    const { send } = await startService(project, { env: { ...env, MILLRACE_TOKEN: token } });
    expect((await send('POST', '/webhooks/orders', body, { ...headers, ...proxied })).status).toBe(202);
    expect((await send('POST', '/webhooks/inside', 1, proxied)).status).toBe(refusal);
    expect((await send('POST', '/webhooks/inside', 1, { origin: 'https://example.com' })).status).toBe(refusal);
    expect((await send('GET', '/api/overview', undefined, proxied)).status).toBe(refusal);
    expect((await send('POST', '/webhooks/inside', 1, { authorization: `Bearer ${TOKEN}` })).status).toBe(202);
  }
});

test('the webhook port has the signed webhooks, and nothing else', async () => {
  const project = projectOf({ orders: hook('orders', SIGNED), inside: hook('inside') });
  const send = sender((await startService(project, { env, args: ['--webhook-port', '0'] })).webhookUrl);
  expect((await send('POST', '/webhooks/orders', ...signed(1, 'a'))).status).toBe(202);
  expect((await send('POST', '/webhooks/inside', 1)).status).toBe(404);
  for (const path of ['/', '/api/overview', '/metrics']) expect((await send('GET', path)).status).toBe(404);
});

test("while the store can't commit, a delivery is answered 503 and the caller learns nothing of the store", async () => {
  const project = projectOf({ orders: hook('orders') });
  const { send } = await startService(project);
  expect((await send('POST', '/webhooks/orders', 1)).status).toBe(202);
  const other = new Database(project.store).exec('BEGIN IMMEDIATE');
  onTestFinished(() => void other.close());
  expect(await send('POST', '/webhooks/orders', 2)).toMatchObject({
    status: 503,
    headers: { 'retry-after': '5' },
    json: { error: { message: "the delivery can't be stored now" } },
  });
  other.exec('ROLLBACK');
  expect((await send('POST', '/webhooks/orders', 3)).status).toBe(202);
  await expect
    .poll(async () => (await send('GET', '/api/results/orders')).json.items)
    .toMatchObject([{ value: 1 }, { value: 3 }]);
});

describeWith('with MongoDB as the store', ['mongodb'], (mongodb) => {
  test('a body larger than a document comes through, and once', async () => {
    const project = projectOf({ orders: hook('orders').replace('=> body', '=> body.length') });
    const { send } = await startService(project, { args: ['--store', await mongodb.database()] });
    for (const [key, length] of [
      ['a', 17_000_000],
      ['a', 1],
      ['b', 2],
    ] as const) {
      const headers = { 'content-type': 'text/plain', 'idempotency-key': key };
      expect((await send('POST', '/webhooks/orders', 'x'.repeat(length), headers)).status).toBe(202);
    }
    const through = async () => (await send('GET', '/api/results/orders')).json.items.map(({ value }) => value);
    await expect.poll(through).toEqual([17_000_000, 2]);
  });
});
