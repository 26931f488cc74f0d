import { poll, read } from 'millrace';
import { api } from 'millrace/channels';
import { expect, test } from 'vitest';
import { crashingStore } from '../../../src/testing/crashing-store.ts';
import { atEveryStep } from '../../support/crashes.ts';
import { deadLetters, listSource, range, run, start, testStore } from '../../support/flows.ts';
import { serveJson, skipTime } from '../../support/json-server.ts';

const client = (baseUrl) => api({ baseUrl, rate: '5000/s' });
const keyOf = ({ headers }) => headers['idempotency-key'];

test('each message is sent in order under its own key, and a retry repeats the key', async () => {
  const { url, seen } = await serveJson((_request, count) => (count === 2 ? 'drop' : [200, Buffer.from('OK')]));
  const summary = await run(() =>
    read(listSource([{ id: 'a/b' }, { id: 'c' }, { id: 'c' }])).write(
      client(url).sink('/users/:id', { method: 'PATCH', params: ({ id }) => ({ id }), body: ({ id }) => [id.length] }),
    ),
  );
  expect(summary).toMatchObject({ status: 'completed', written: 3 });
  expect(seen.map(({ method, url, body }) => `${method} ${url} ${body}`)).toEqual([
    'PATCH /users/a%2Fb [3]',
    ...range(3).map(() => 'PATCH /users/c [1]'),
  ]);
  const keys = seen.map(keyOf);
  expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 1, 1, 3]);
});

test.each([undefined, 2])(
  'after a crash at any step, a key has one payload and a message one key (batch %s)',
  async (batch) => {
    const { url, seen } = await serveJson(({ body }) => body.includes('"n":5') && [422]);
    const definition = { identity: 'params' };
    let stamp = 0;
    const crashes = await atEveryStep(async (step) => {
      seen.length = 0;
      const store = await testStore();
      // The rerun cuts its chunks elsewhere, and makes other payloads.
      const build = (chunk) => () =>
        read(listSource(range(7)), { chunk, skip: { limit: 2 } })
          .transform((n) => ({ n, stamp: stamp++ }))
          .write(client(url).sink('/', { batch, concurrency: 2 }));
      const crashing = crashingStore(store, step);
      await run(build(3), { store: crashing, definition });
      expect(await run(build(4), { store, definition })).toMatchObject({ status: 'completed' });

      const payloads = new Map(seen.map((request) => [keyOf(request), request.body]));
      for (const request of seen) expect(request.body).toBe(payloads.get(keyOf(request)));
      const members = [...payloads.values()].map((body) => [JSON.parse(body)].flat().map(({ n }) => n));
      expect(members.flat().toSorted((a, b) => a - b)).toEqual(range(7));
      const dead = (await deadLetters(store)).map(({ message }) => (message as { n: number }).n);
      expect(dead.toSorted((a, b) => a - b)).toEqual(members.find((batch) => batch.includes(5)));
      return Number(crashing.hasCrashed);
    });
    expect(crashes).toBeGreaterThan(12);
  },
);

test('a refused message fails the job by its place, and a rerun goes on from it', async () => {
  const { url, seen } = await serveJson(({ body }) => body === '2' && [400, 'no twos']);
  const store = await testStore();
  const build = (limit) => () => read(listSource(range(3)), { skip: { limit } }).write(client(url).sink('/numbers'));
  expect(await run(build(0), { store })).toMatchObject({
    status: 'failed',
    written: 1,
    error: {
      message: expect.stringContaining(
        `list record 2, at write: POST ${url}/numbers answered 400: '"no twos"'. The request is already in the store`,
      ),
    },
  });
  expect(await run(build(1), { store })).toMatchObject({ status: 'completed', deadLetters: 1 });
  expect(seen.map(({ body }) => body).join('')).toBe('1223');
  expect(new Set(seen.map(keyOf)).size).toBe(3);
});

test.each([{}, { params: (n) => ({ n }) }])(
  'stored requests that lack a value for a mended path are bad records, and are not sent: %o',
  async (options) => {
    const { url, seen } = await serveJson(() => [404]);
    const store = await testStore();
    const build = (limit, path, given) => () =>
      read(listSource(range(2)), { chunk: 2, skip: { limit } }).write(client(url).sink(path, given));
    expect(await run(build(0, '/wrong', options), { store })).toMatchObject({ status: 'failed' });
    expect(await run(build(2, '/numbers/:id', { params: (id) => ({ id }) }), { store })).toMatchObject({
      status: 'completed',
      deadLetters: 2,
    });
    expect(seen.map((request) => request.url)).toEqual(['/wrong']);
    expect((await deadLetters(store))[0]?.error.message).toContain('the path value id must be text');
  },
);

test('a message that is no JSON is left out of its batch', async () => {
  const { url, seen } = await serveJson();
  const summary = await run(() =>
    read(listSource([1, new WeakMap(), 3, 4]), { chunk: 4, skip: { limit: 1 } }).write(
      client(url).sink('/', { batch: 2, body: (events) => ({ events }) }),
    ),
  );
  expect(summary).toMatchObject({ status: 'completed', written: 3, deadLetters: 1 });
  expect(seen.map(({ body }) => body)).toEqual(['{"events":[1,3]}', '{"events":[4]}']);
});

test('an outage, and a 409 for an attempt that is still at work, make no dead letter', async () => {
  const replies = [undefined, [503], [503], [503], 'drop', [409]];
  const { url, seen } = await serveJson((_request, count) => replies[count - 1]);
  const summary = await run(() => read(listSource(range(3))).write(client(url).sink('/')));
  expect(summary).toMatchObject({ status: 'completed', written: 3, deadLetters: 0 });
  expect(seen.map(({ body }) => body).join('')).toBe('12222223');
  expect(new Set(seen.map(keyOf)).size).toBe(3);
});

test('a message that always breaks the provider is given up, and no write is replayed to find that out', async () => {
  const skip = skipTime();
  const { url, seen } = await serveJson(({ body }) => body === '2' && (skip(25_000), [500]));
  const summary = await run(() => read(listSource(range(3)), { skip: { limit: 1 } }).write(client(url).sink('/')));
  expect(summary).toMatchObject({ status: 'completed', written: 2, deadLetters: 1 });
  expect(seen.map(({ body }) => body).join('')).toBe('12223');
});

test('a long run of refusals pauses a service, rather than draining its backlog', async () => {
  const { url } = await serveJson(() => [400]);
  const store = await testStore();
  const build = () =>
    poll(listSource(range(20)), { every: '10ms', pageSize: 2, pauseAfter: 5 }).write(client(url).sink('/'));
  const summary = await start(build, { store, drain: true }).finished;
  expect(summary).toMatchObject({ deadLetters: 4, error: { message: expect.stringContaining('5 failures in a row') } });
});
