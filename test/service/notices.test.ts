import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { env, from, job, type Notice, OutageError, poll, read, resetJob, results } from 'millrace';
import { expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { gate, listSink, listSource, range } from '../support/flows.ts';
import { fleet, stampJob } from '../support/service.ts';

const MINUTE = 60_000;

const failing = (notify, schedule = {}) =>
  stampJob('doomed', {
    schedule: { cron: '* * * * *', maxAttempts: 1, ...schedule },
    notify,
    work: () => Promise.reject(new Error(`<!channel> refused ${env('API_TOKEN', 'nothing')}`)),
  });

async function receiver(answer) {
  const requests: { body; headers }[] = [];
  const server = createServer((request, response) => {
    void json(request).then((body) => {
      requests.push({ body, headers: request.headers });
      response.writeHead(answer(), { location: '/elsewhere' }).end();
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { requests, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/hooks/T0-secret-path` };
}

test('a webhook gets a failure until it takes it, with one key and no secret, also from the next replica', async () => {
  vi.stubEnv('API_TOKEN', 'tok-12345678');
  const { replica, clock, lines } = await fleet();
  const answers = [302, 503, 204];
  const { requests, url } = await receiver(() => answers.shift());
  const doomed = failing({ webhook: url, headers: { authorization: 'Bearer b-1234' } }, { cron: '0 1 * * *' });
  const refusals = () => lines.filter(({ msg }) => String(msg).includes('the webhook answered'));
  clock.set('2027-01-04T00:30Z');
  for (const count of [1, 2]) {
    const service = await replica(doomed);
    clock.pass(30 * MINUTE);
    await expect.poll(refusals).toHaveLength(count);
    await service.stop();
  }
  clock.pass(MINUTE);
  await Promise.all([replica(doomed), replica(doomed)].map(async (service) => (await service).stop()));
  await (await replica(doomed)).stop();

  const notice = requests[0]!.body;
  expect(notice).toMatchObject({
    event: 'failure',
    job: 'doomed',
    text: 'Millrace: doomed has failed',
    count: 1,
    scheduledAt: '2027-01-04T01:00:00.000Z',
    execution: expect.any(String),
    error: { message: expect.stringContaining('refused ***') },
  });
  const request = { body: notice, headers: { 'idempotency-key': notice.key, authorization: 'Bearer b-1234' } };
  expect(requests).toMatchObject([request, request, request]);
  expect(JSON.stringify(lines)).not.toContain('T0-secret-path');
});

test('what happens in the quiet time comes as one notice, with its count', async () => {
  const { replica, clock } = await fleet();
  const notices: unknown[] = [];
  const service = await replica(failing((notice) => notices.push(notice)));
  for (const _ of range(4)) {
    const started = new Promise((resolve) => service.onStart(resolve));
    clock.pass(MINUTE);
    await started;
    await service.reaches({ runCount: 0 });
    await expect.poll(() => notices).toHaveLength(1);
  }
  await service.pause('doomed');
  clock.pass(5 * MINUTE);
  await expect.poll(() => notices).toMatchObject([{ count: 1 }, { count: 3, scheduledAt: '2027-01-04T00:04:00.000Z' }]);
});

test('a run is reported as failed only after its last attempt', async () => {
  const { replica, clock } = await fleet();
  const notices: unknown[] = [];
  const service = await replica(failing(undefined, { cron: '0 1 * * *', maxAttempts: 2 }), {
    notify: (notice) => notices.push(notice),
  });
  clock.set('2027-01-04T01:00Z');
  await service.reaches({ state: 'backoff' });
  expect(notices).toEqual([]);
  clock.pass(MINUTE);
  await expect.poll(() => notices).toMatchObject([{ event: 'failure', count: 1 }]);
  expect(service.status()).toMatchObject({ state: 'idle', runCount: 0 });
});

test('a polling flow that has been down for its outageLimit is reported once', async () => {
  const { replica, clock } = await fleet();
  const notices: unknown[] = [];
  const down = { identity: 'the shop', openReader: () => Promise.reject(new OutageError('the shop is down')) };
  const notify = { hook: (notice) => notices.push(notice), atMostEvery: 0 };
  const service = await replica(job({ name: 'orders', notify, build: () => poll(down).write(results('orders')) }));
  await service.reaches({ state: 'running', reason: 'waiting out an outage: the shop is down' });
  expect(notices).toEqual([]);
  await expect.poll(() => (clock.pass(MINUTE), notices)).not.toEqual([]);
  clock.pass(60 * MINUTE);
  await service.stop();
  expect(notices).toMatchObject([{ event: 'failure', error: { message: 'waiting out an outage: the shop is down' } }]);
});

test("a user and password in a webhook's URL are sent as basic authentication", async () => {
  const { replica, clock } = await fleet();
  const { requests, url } = await receiver(() => 204);
  await replica(failing(url.replace('//', '//ops:p%40ss-word@')));
  clock.pass(MINUTE);
  await expect.poll(() => requests[0]?.headers.authorization).toBe(`Basic ${btoa('ops:p@ss-word')}`);
});

test('a webhook is reached through the proxy that the environment names', async () => {
  const { replica, clock } = await fleet();
  const [proxy, direct] = [await receiver(() => 204), await receiver(() => 204)];
  vi.stubEnv('http_proxy', new URL(proxy.url).origin);
  vi.stubEnv('no_proxy', '');
  await replica(failing(direct.url));
  clock.pass(MINUTE);
  await expect.poll(() => proxy.requests[0]?.headers.host).toBe(new URL(direct.url).host);
  expect(direct.requests).toEqual([]);
});

test('a missed deadline is reported once, and the run goes on', async () => {
  const { replica, clock, stored } = await fleet();
  const notices: unknown[] = [];
  const slow = gate();
  const notify = { hook: (notice) => notices.push(notice), atMostEvery: 0 };
  const schedule = { cron: '0 1 * * *', deadline: '30m' };
  const service = await replica(stampJob('slow', { schedule, notify, work: () => slow.opened }));
  clock.set('2027-01-04T01:30Z');
  await service.reaches({ state: 'running' });
  expect(notices).toEqual([]);
  clock.pass(1000);
  await expect.poll(() => notices).toHaveLength(1);
  slow.open();
  await service.reaches({ state: 'idle' });
  expect(await stored('slow')).toHaveLength(1);
  expect(notices).toMatchObject([{ event: 'deadline', scheduledAt: '2027-01-04T01:00:00.000Z' }]);
});

test('runs that are passed over are reported', async () => {
  const { replica, clock } = await fleet();
  const notices: unknown[] = [];
  await replica(stampJob('hourly', { schedule: { every: '1h' }, notify: (notice) => notices.push(notice) }));
  clock.set('2027-01-04T04:30Z');
  await expect
    .poll(() => notices)
    .toMatchObject([{ event: 'missed', count: 3, scheduledAt: '2027-01-04T03:00:00.000Z' }]);
});

test('each dead letter is counted in one notice, whichever replica sends it', async () => {
  const { replica, stored } = await fleet();
  const notices: unknown[] = [];
  const items = range(6);
  const odd = job({
    name: 'odd',
    notify: { hook: (notice) => notices.push(notice), on: ['dead-letters'], atMostEvery: 0 },
    build: () =>
      poll(listSource(items), { every: '10ms' })
        .transform((number) => (number % 2 ? number : Promise.reject(new Error('even'))))
        .write(results('odd')),
  });
  const services = [await replica(odd), await replica(odd)];
  const counts = () => notices.map((notice) => (notice as Notice).count);
  await expect.poll(counts).toEqual([3]);
  items.push(8, 9);
  await expect.poll(() => stored('odd')).toEqual([1, 3, 5, 9]);
  await expect.poll(counts).toEqual([3, 1]);
  await Promise.all(services.map((service) => service.stop()));
  expect(notices[1]).toMatchObject({ text: 'Millrace: odd has a new dead letter' });
});

test('a dead letter is reported although a later one was reported before it committed', async () => {
  const { replica, store } = await fleet();
  const counts: number[] = [];
  const [failed, slow] = [gate(), gate()];
  const late = job({
    name: 'late',
    params: z.object({ isSlow: z.boolean() }),
    notify: { hook: ({ count }) => counts.push(count), on: ['dead-letters'], atMostEvery: 0 },
    build: ({ params }) =>
      read(from([1, 2]), { skip: { limit: 9 } })
        .transform((number) => (number === 1 ? number : Promise.reject(new Error('even'))))
        .write(params.isSlow ? listSink({ beforeCommit: () => (failed.open(), slow.opened) }) : results('late')),
  });
  const service = await replica(late);
  await service.launch('late', { params: { isSlow: true } });
  await failed.opened;
  await service.launch('late', { params: { isSlow: false } });
  await expect.poll(() => counts).toEqual([1]);
  slow.open();
  await expect.poll(() => counts).toEqual([1, 1]);

  // Letters that are forgotten hide no new one.
  await service.reaches({ state: 'idle' });
  await resetJob(store, late);
  await service.launch('late', { params: { isSlow: false } });
  await expect.poll(() => counts).toEqual([1, 1, 1]);
});

test.each([
  ['ftp://example.com/secret', 'job(): notify.webhook must be an http:// or https:// URL'],
  [{}, 'job(): notify must have either a webhook or a hook'],
  [{ hook() {}, on: ['failed'] }, "notify.on[0] must be one of 'failure'"],
])('notify: %o is refused', (notify, message) => {
  expect(() => stampJob('any', { notify })).toThrow(message);
});
