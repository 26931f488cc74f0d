import { setTimeout } from 'node:timers/promises';
import { read } from 'millrace';
import { api } from 'millrace/channels';
import { expect, onTestFinished, test } from 'vitest';
import { startStandInGeocoder } from '../../scripts/stand-in-geocoder.ts';
import { listSink, listSource, range, run } from '../support/flows.ts';
import { serve } from '../support/server.ts';

test('values are escaped below the base URL, and large ids keep their digits', async () => {
  const seen: unknown[] = [];
  const url = await serve((request, response) => {
    seen.push(request.url, request.headers['x-team']);
    response.end('{"id":9007199254740993}');
  });
  const client = api({ baseUrl: `${url}/v1/?lang=en`, headers: { 'X-Team': 'mill' } });
  expect(await client.get('/search', { query: { q: 'a&b=c #é', tag: [1, 2], none: null } })).toEqual({
    id: 9007199254740993n,
  });
  expect(seen).toEqual(['/v1/search?lang=en&q=a%26b%3Dc+%23%C3%A9&tag=1&tag=2', 'mill']);
  for (const path of ['/users/../admin', '/a#b', `${url}/x`])
    await expect(client.get(path)).rejects.toThrow('must lie below the base URL');
});

test('calls keep to the limit, not message starts, and waiting for it uses no timeout', async () => {
  const provider = await startStandInGeocoder({ perSecond: 1000, longestReply: 0 });
  onTestFinished(() => provider.close());
  const client = api({ baseUrl: provider.url, rate: '20/s' });
  const call = async (n) => {
    await setTimeout((n * 37) % 50);
    return client.get('/search', { query: { q: n } });
  };
  const startedAt = performance.now();
  const summary = await run(() =>
    read(listSource(range(61)))
      .transform(call, { concurrency: 61, timeout: '2s' })
      .write(listSink()),
  );
  expect(summary).toMatchObject({ status: 'completed', written: 61 });
  expect(provider.accepted.at(-1)! - startedAt).toBeGreaterThanOrEqual(3000);
});

test('a 429 is waited out as the provider asks, and makes no failure', async () => {
  const times: number[] = [];
  const url = await serve((_request, response) =>
    (times.push(performance.now()) === 1 ? response.writeHead(429, { 'retry-after': '1' }) : response).end('"ok"'),
  );
  expect(await api({ baseUrl: url }).get('/')).toBe('ok');
  expect(times[1]! - times[0]!).toBeGreaterThanOrEqual(1000);
});

test.each([
  [404, '{}', 'record', 'answered 404'],
  [200, '<html>', 'record', "answered 200 with a body that is not JSON in UTF-8: '<html>'"],
  [401, 'wrong key s3cret-value', 'fatal', "answered 401: 'wrong key ***'. Check the credentials"],
  [503, '', 'outage', 'answered 503'],
])('the reply %i %s is classed as %s, and named with no secret', async (status, body, kind, message) => {
  const url = await serve((_request, response) => response.writeHead(status).end(body));
  const reply = api({ baseUrl: url, headers: { authorization: 'Bearer s3cret-value' } }).get('/x', {
    query: { key: 'hidden' },
  });
  await expect(reply).rejects.toMatchObject({ kind, message: expect.stringContaining(`GET ${url}/x ${message}`) });
});

test.each([500, 504, 403])("a lasting %i is the message's fault while the provider answers others", async (status) => {
  const url = await serve((request, response) => response.writeHead(request.url === '/2' ? status : 200).end('1'));
  const client = api({ baseUrl: url });
  const build = () =>
    read(listSource([1, 2, 3]), { skip: { limit: 1 } })
      .transform((n) => client.get(`/${n}`))
      .write(listSink());
  expect(await run(build)).toMatchObject({ status: 'completed', written: 2, deadLetters: 1 });
});

test.each([
  [500, 0],
  [500, 1],
])(
  'a provider that answers only %i after %i successes is down, and no message is blamed',
  async (status, successes) => {
    let requests = 0;
    const url = await serve((_request, response) =>
      response.writeHead(++requests > successes ? status : 200, { 'retry-after': '0.01' }).end('1'),
    );
    const client = api({ baseUrl: url });
    const build = () =>
      read(listSource(range(8)), { skip: { limit: 8 } })
        .transform((n) => client.get(`/${n}`))
        .write(listSink());
    const summary = await run(build, { definition: { outageLimit: '1500ms' } });
    expect(summary).toMatchObject({
      status: 'failed',
      deadLetters: 0,
      error: { message: expect.stringContaining('outageLimit') },
    });
  },
);

test('a dropped connection is retried, and a redirect is followed', async () => {
  const elsewhere: unknown[] = [];
  const other = await serve((request, response) => response.end(String(elsewhere.push(request.url))));
  let requests = 0;
  const url = await serve((request, response) => {
    if (++requests === 1) response.destroy();
    else if (request.url === '/here') response.end('"here"');
    else response.writeHead(302, { location: request.url === '/near' ? '/here' : other }).end();
  });
  expect(await api({ baseUrl: url }).get('/near')).toBe('here');
  expect(await api({ baseUrl: url }).get('/far')).toBe(1);
  expect(elsewhere).toEqual(['/']);
});
