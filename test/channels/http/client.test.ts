import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { brotliCompressSync, deflateRawSync, deflateSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { read } from 'millrace';
import { api } from 'millrace/channels';
import { expect, onTestFinished, test, vi } from 'vitest';
import { gate, listSink, listSource, range, run } from '../../support/flows.ts';
import { serveJson, skipTime } from '../../support/json-server.ts';

const rate = '5000/s';

test('each verb sends JSON, and request() gives the status and headers', async () => {
  const { url, seen } = await serveJson(() => [201, Buffer.alloc(0), { etag: '"7"' }]);
  const client = api({ baseUrl: url, rate });
  for (const verb of ['post', 'put', 'patch', 'delete'] as const)
    expect(await client[verb]('/', { body: { id: 2n ** 60n } })).toBe(null);
  expect(seen.map(({ method, headers, body }) => [method, headers['content-type'], body])).toEqual(
    ['POST', 'PUT', 'PATCH', 'DELETE'].map((method) => [method, 'application/json', '{"id":1152921504606846976}']),
  );
  expect(await client.request('HEAD', '/')).toMatchObject({ status: 201, headers: { etag: '"7"' }, body: null });
});

test('any path value arrives as one segment', async () => {
  const { url } = await serveJson((request) => [200, request.url]);
  const client = api({ baseUrl: url, rate });
  const ids = fc.oneof(fc.string({ unit: 'grapheme' }), fc.stringMatching(/^[./\\?#%2e:]+$/));
  const property = fc.asyncProperty(ids, async (id) => {
    fc.pre(!['', '.', '..'].includes(id));
    const path = await client.get<string>('/users/:id/files:search', { params: { id } });
    expect(path.split('/').map(decodeURIComponent)).toEqual(['', 'users', id, 'files:search']);
  });
  await fc.assert(property, { seed: 4, numRuns: 60 });
  for (const id of ['', '..', undefined as never])
    await expect(client.get('/users/:id', { params: { id } })).rejects.toThrow('the path value id must');
});

test.each([
  ['gzip', gzipSync],
  ['deflate', deflateSync],
  ['deflate', deflateRawSync],
  ['br', brotliCompressSync],
  ['identity', (text) => Buffer.from(text)],
] as [string, (text: string) => Buffer][])('a reply in %s is read, up to the limit', async (encoding, compress) => {
  const { url } = await serveJson(({ url }) => [
    200,
    compress(JSON.stringify('x'.repeat(Number(url.slice(1))))),
    { 'content-encoding': encoding },
  ]);
  const client = api({ baseUrl: url, rate, maxBytes: 1000 });
  expect(await client.get('/998')).toHaveLength(998);
  await expect(client.get('/999')).rejects.toMatchObject({
    kind: 'record',
    message: expect.stringContaining(`GET ${url}/999 answered 200 with more than 1000 bytes`),
  });
});

test('requests go through the proxy that the environment names, unless it makes an exception', async () => {
  const proxy = await serveJson(() => [200, 'proxy']);
  const { url } = await serveJson(() => [200, 'direct']);
  vi.stubEnv('http_proxy', proxy.url);
  expect(await api({ baseUrl: url }).get('/x')).toBe('proxy');
  expect(proxy.seen).toMatchObject([{ url: `${url}/x` }]);
  vi.stubEnv('no_proxy', '127.0.0.1');
  expect(await api({ baseUrl: url }).get('/x')).toBe('direct');
});

test.each(['http', 'https'])('the timeout holds for %s behind a proxy that is silent', async (scheme) => {
  const proxy = createServer((socket) => void socket.on('error', () => {}).resume());
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  const address = `127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  for (const name of ['http_proxy', 'https_proxy']) vi.stubEnv(name, `http://${address}`);
  vi.stubEnv('no_proxy', '');
  await expect(api({ baseUrl: `${scheme}://${address}`, timeout: '50ms' }).post('/')).rejects.toThrow(
    'Headers Timeout',
  );
});

test('a silent provider times out, and a signal ends a call', async () => {
  const { url, seen } = await serveJson(() => gate().opened);
  await expect(api({ baseUrl: url, timeout: '50ms' }).post('/')).rejects.toThrow('Headers Timeout');
  const stop = new AbortController();
  const call = api({ baseUrl: url }).get('/', { signal: stop.signal });
  await expect.poll(() => seen.length).toBe(2);
  stop.abort(new Error('enough'));
  await expect(call).rejects.toThrow('enough');
});

test.each([[[500]], ['drop']])('after %o, a request is repeated only if that is safe', async (failure) => {
  const { url, seen } = await serveJson(({ url }) => seen.filter((other) => other.url === url).length === 1 && failure);
  const client = api({ baseUrl: url, rate });
  await expect(client.post('/plain')).rejects.toMatchObject({
    kind: 'record',
    message: expect.stringContaining('it is not repeated'),
  });
  await Promise.all([
    client.put('/put'),
    client.post('/key', { idempotencyKey: 'k' }),
    client.post('/safe', { safe: true }),
  ]);
  expect(seen.map(({ url }) => url).toSorted()).toEqual(['/key', '/key', '/plain', '/put', '/put', '/safe', '/safe']);
});

test('refusals for the rate use up no retry, and are an outage only when they never end', async () => {
  const skip = skipTime();
  const { url } = await serveJson(({ url }, count) => {
    skip(url === '/never' ? 100_000 : 20_000);
    return count !== 7 && [429, '', { 'retry-after': '0.01' }];
  });
  const ticker = setInterval(() => skip(1000), 10);
  const client = api({ baseUrl: url, rate });
  try {
    expect(await client.post('/')).toBe('ok');
    await expect(client.get('/never')).rejects.toMatchObject({
      kind: 'outage',
      message: expect.stringContaining('has refused every call for'),
    });
  } finally {
    clearInterval(ticker);
  }
});

test('chance failures and an outage make no dead letter, and the outage sees one probe at a time', async () => {
  const dice = fc.sample(fc.noBias(fc.nat(99)), { seed: 4, numRuns: 5000 });
  let probes = 0;
  let probing = 0;
  let mostProbing = 0;
  const { url } = await serveJson(async (_request, count) => {
    if (count <= 300 || probes === 6) return dice[count]! < 5 ? 'drop' : dice[count]! < 10 && [500];
    // The 20 calls may be under way when the breaker opens, and a late success may close it once.
    if (count <= 346) return [500];
    mostProbing = Math.max(mostProbing, ++probing);
    await setTimeout(20);
    probing--;
    probes++;
    return [500];
  });
  const client = api({ baseUrl: url, rate });
  const sink = listSink();
  const summary = await run(() =>
    read(listSource(range(600)), { skip: { limit: 600 } })
      .transform((n) => client.get(`/${n}`).then(() => n), { concurrency: 20 })
      .write(sink),
  );
  expect(summary).toMatchObject({ status: 'completed', deadLetters: 0 });
  expect(sink.rows).toEqual(range(600));
  expect([probes, mostProbing]).toEqual([6, 1]);
});

test("one tenant's outage opens only its own breaker", async () => {
  const { url, seen } = await serveJson(({ headers }) => headers['x-api-key'] === 'down' && [503]);
  const client = api({ baseUrl: url, rate, auth: { apiKey: (tenant) => tenant } });
  const calls = await Promise.allSettled(range(8).map((n) => client.for('down').get(`/${n}`)));
  expect(calls).toMatchObject(range(8).map(() => ({ reason: { kind: 'outage' } })));
  expect(seen.length).toBeLessThan(8 * 3);
  expect(await Promise.all(range(8).map(() => client.for('up').get('/')))).toEqual(range(8).map(() => 'ok'));
});

test('the cache merges calls, gives copies, keeps tenants apart, and forgets by age and use', async () => {
  const skip = skipTime();
  const { url, seen } = await serveJson(({ url }, count) => [url === '/missing' ? 404 : 200, { count }]);
  const client = api({ baseUrl: url, rate, cache: { ttl: '1m', max: 2 } });
  const [first, second] = await Promise.all([client.get('/a'), client.get('/a')]);
  expect(first).not.toBe(second);
  expect([first, second]).toEqual([{ count: 1 }, { count: 1 }]);
  expect(await client.for('other').get('/a')).toEqual({ count: 2 });
  expect(await client.get('/a')).toEqual({ count: 1 });
  expect(await client.get('/b')).toEqual({ count: 3 });
  expect(await client.get('/a')).toEqual({ count: 1 });
  expect(await client.for('other').get('/a')).toEqual({ count: 4 });
  expect(await client.get('/a', { cache: false })).toEqual({ count: 5 });
  skip(60_000);
  expect(await client.get('/a')).toEqual({ count: 6 });
  for (const _ of range(2)) await expect(client.get('/missing')).rejects.toMatchObject({ status: 404 });
  await Promise.all([client.post('/a'), client.post('/a')]);
  expect(seen).toHaveLength(10);
});

test('one caller of a merged call may abort without failing the others', async () => {
  const { open, opened } = gate();
  const { url, seen } = await serveJson(() => opened);
  const client = api({ baseUrl: url, rate, cache: { ttl: 0 } });
  const stop = new AbortController();
  const calls = Promise.allSettled(
    [stop.signal, undefined, stop.signal, undefined].map((signal) => client.get('/', signal && { signal })),
  );
  await expect.poll(() => seen.length).toBe(1);
  stop.abort();
  open();
  expect((await calls).map(({ status }) => status)).toEqual(['rejected', 'fulfilled', 'rejected', 'fulfilled']);
  expect(seen).toHaveLength(2);
});
