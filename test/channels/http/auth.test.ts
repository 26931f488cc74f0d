import { setTimeout } from 'node:timers/promises';
import { read } from 'millrace';
import { api, type Auth, CredentialsError } from 'millrace/channels';
import { keepSecretInUse, redact } from 'millrace/kit';
import { expect, test } from 'vitest';
import { listSink, listSource, range, run } from '../../support/flows.ts';
import { serveJson, skipTime } from '../../support/json-server.ts';

const rate = '5000/s';
const tokenOf = ({ headers }) => headers.authorization;
const fieldsOf = ({ body }) => Object.fromEntries(new URLSearchParams(body));

const serveTokens = () =>
  serveJson((_request, count) => [
    200,
    { access_token: `access-${count}`, refresh_token: `refresh-${count}`, expires_in: 100 },
  ]);

test.each<[Auth, object]>([
  [{ bearer: 'sesame' }, { headers: { authorization: 'Bearer sesame' } }],
  [
    { basic: { username: 'me', password: async () => 'pass:é' } },
    { headers: { authorization: 'Basic bWU6cGFzczrDqQ==' } },
  ],
  [{ apiKey: 'sesame' }, { headers: { 'x-api-key': 'sesame' } }],
  [{ apiKey: () => 'sesame', header: 'Private-Token' }, { headers: { 'private-token': 'sesame' } }],
  [{ apiKey: 'open sesame', query: 'appid' }, { url: '/x?appid=open+sesame' }],
])('%o reaches the provider', async (auth, expected) => {
  const { url, seen } = await serveJson();
  const reply = await api({ baseUrl: url, auth }).request('GET', '/x');
  expect(seen).toMatchObject([expected]);
  expect(reply.url.href).toBe(`${url}/x`);
});

test('a wrong auth option is refused without being quoted', () => {
  for (const auth of ['t0p-secret', {}, { bearer: 't0p-secret', apiKey: 't0p-secret' }])
    expect(() => api({ baseUrl: 'http://127.0.0.1', auth: auth as Auth })).toThrow(
      /^api\(\): auth must be one of [^0]*$/,
    );
});

test('a token that expires while a 429 is waited out is replaced before the retry', async () => {
  const tokens = await serveJson((_request, count) => [200, { access_token: `access-${count}`, expires_in: 1 }]);
  const { url, seen } = await serveJson((_request, count) => count === 1 && [429, '', { 'retry-after': '1' }]);
  const oauth2 = { tokenUrl: tokens.url, clientId: 'mill', clientSecret: 'a+b c', scope: 'read' };
  expect(await api({ baseUrl: url, auth: { oauth2 } }).get('/')).toBe('ok');
  expect(seen.map(tokenOf)).toEqual(['Bearer access-1', 'Bearer access-2']);
  expect(tokenOf(tokens.seen[0]!)).toBe(`Basic ${btoa('mill:a%2Bb%20c')}`);
  expect(fieldsOf(tokens.seen[0]!)).toEqual({ grant_type: 'client_credentials', scope: 'read' });
});

test('many calls and tenants share one refresh, and a rotated token is saved before anything uses it', async () => {
  const tokens = await serveTokens();
  const saved: string[] = [];
  let valid = 1;
  const savedAtUse = new Set<string>();
  const { url } = await serveJson((request) => {
    savedAtUse.add(`${tokenOf(request)} ${saved.includes(tokenOf(request).replace('Bearer access', 'refresh'))}`);
    return tokenOf(request) !== `Bearer access-${valid}` && [401];
  });
  const onRefreshToken = async (token) => saved.push(await setTimeout(30, token));
  const oauth2 = { tokenUrl: tokens.url, clientId: 'mill', refreshToken: 'refresh-0', onRefreshToken };
  const client = api({ baseUrl: url, rate, auth: { oauth2 } });
  for (; valid <= 2; valid++) await Promise.all(range(20).map((n) => client.for(n % 2).get('/')));
  expect(tokens.seen.map(fieldsOf)).toEqual(
    ['refresh-0', 'refresh-1'].map((token) => ({
      grant_type: 'refresh_token',
      refresh_token: token,
      client_id: 'mill',
    })),
  );
  expect([...savedAtUse]).toEqual(['Bearer access-1 true', 'Bearer access-2 true']);
});

test('while a rotated token cannot be saved, the flow waits and keeps it', async () => {
  const tokens = await serveTokens();
  const { url, seen } = await serveJson();
  const saves: string[] = [];
  const onRefreshToken = (token) => {
    if (saves.push(token) === 1) throw new Error('the disk is full');
  };
  const oauth2 = { tokenUrl: tokens.url, clientId: 'mill', refreshToken: 'refresh-0', onRefreshToken };
  const client = api({ baseUrl: url, auth: { oauth2 } });
  const summary = await run(() =>
    read(listSource([1]))
      .transform(() => client.get('/'))
      .write(listSink()),
  );
  expect(summary).toMatchObject({ status: 'completed', written: 1 });
  expect(saves).toEqual(['refresh-1', 'refresh-1', 'refresh-2']);
  expect(seen.map(tokenOf)).toEqual(['Bearer access-2']);
});

test('a 401 leads to one refresh, and then stops the flow with no dead letter and no secret', async () => {
  const tokens = await serveTokens();
  const { url, seen } = await serveJson((request) => [401, `${tokenOf(request)} is revoked`]);
  const client = api({ baseUrl: url, auth: { oauth2: { tokenUrl: tokens.url, clientId: 'mill' } } });
  const summary = await run(() =>
    read(listSource(range(5)), { skip: { limit: 5 } })
      .transform(() => client.get('/'))
      .write(listSink()),
  );
  expect(summary).toMatchObject({
    status: 'failed',
    deadLetters: 0,
    error: { message: expect.stringContaining(`'"Bearer *** is revoked"'. Check the credentials`) },
  });
  expect(seen.map(tokenOf)).toEqual(['Bearer access-1', 'Bearer access-2']);
});

test.each([
  [[400, { error: 'invalid_grant' }], 'fatal', 'invalid_grant'],
  [[200, Buffer.from('access_token=unseen-value')], 'fatal', /with no access_token in JSON\. Check auth\.oauth2$/],
  [[500], 'outage', 'answered 500'],
])('the token reply %o is %s', async (reply, kind, message) => {
  const tokens = await serveJson(() => reply);
  const { url, seen } = await serveJson();
  const call = api({ baseUrl: url, rate, auth: { oauth2: { tokenUrl: tokens.url, clientId: 'mill' } } }).post('/');
  await expect(call).rejects.toMatchObject({ kind, message: expect.stringMatching(message) });
  expect(seen).toEqual([]);
});

test('another origin gets no credentials, headers or key, even if it redirects back', async () => {
  const other = await serveJson(() => [302, '', { location: `${home.url}/back` }]);
  const home = await serveJson(({ url }) => url.startsWith('/away') && [307, '', { location: other.url + url }]);
  const client = api({
    baseUrl: `${home.url.replace('//', '//me:sesame@')}?token=sesame`,
    rate,
    auth: { apiKey: 'sesame', query: 'appid' },
    headers: { 'x-team': 'sesame' },
  });
  await client.get('/away', { query: { page: 2 }, headers: { 'x-own': 'sesame' } });
  expect(home.seen[0]).toMatchObject({ url: '/away?token=sesame&page=2&appid=sesame', headers: { 'x-own': 'sesame' } });
  const later = [...other.seen, home.seen[1]!];
  expect(later.map(({ url }) => url)).toEqual(['/away?page=2', '/back']);
  for (const { headers } of later)
    expect(Object.keys(headers).toSorted()).toEqual(['accept', 'accept-encoding', 'connection', 'host', 'user-agent']);
});

test('a revoked tenant fails alone, and is left in peace for a while', async () => {
  const skip = skipTime();
  const { url, seen } = await serveJson((request) => tokenOf(request) === 'Bearer of-gone' && [401]);
  const client = api({ baseUrl: url, rate, auth: { bearer: (tenant) => `of-${tenant}` } });
  await expect(client.for('gone').get('/')).rejects.toThrow(CredentialsError);
  await expect(client.for('gone').get('/')).rejects.toThrow('for the tenant gone, GET');
  expect(await client.for('here').get('/')).toBe('ok');
  expect(seen.map(tokenOf)).toEqual(['Bearer of-gone', 'Bearer of-gone', 'Bearer of-here']);
  skip(30_000);
  await expect(client.for('gone').get('/')).rejects.toThrow(CredentialsError);
  expect(seen).toHaveLength(5);
});

test('an idle tenant is forgotten', async () => {
  const skip = skipTime();
  const tokens = await serveJson((_request, count) => [200, { access_token: `access-${count}` }]);
  const { url, seen } = await serveJson();
  const client = api({ baseUrl: url, auth: { oauth2: { tokenUrl: tokens.url, clientId: (tenant) => tenant } } });
  for (const tenant of ['a', 'a']) await client.for(tenant).get('/');
  skip(700_000);
  for (const tenant of ['b', 'a']) await client.for(tenant).get('/');
  expect(seen.map(tokenOf)).toEqual([1, 1, 2, 3].map((n) => `Bearer access-${n}`));
});

test('of tokens that rotate, only those used lately are kept for masking', () => {
  for (const n of range(10_000)) for (const token of [`rotated-${n}.`, 'still-in-use']) keepSecretInUse(token);
  expect(redact('rotated-1. rotated-10000. still-in-use')).toBe('rotated-1. *** ***');
});

test('an idle tenant keeps a rotated token that its setting does not give back', async () => {
  const skip = skipTime();
  const tokens = await serveTokens();
  const { url } = await serveJson();
  const refreshToken = (tenant) => `first-of-${tenant}`;
  const oauth2 = { tokenUrl: tokens.url, clientId: 'mill', refreshToken, onRefreshToken() {} };
  const client = api({ baseUrl: url, auth: { oauth2 } });
  await client.for('a').get('/');
  skip(700_000);
  for (const tenant of ['b', 'a']) await client.for(tenant).get('/');
  expect(tokens.seen.map((each) => fieldsOf(each).refresh_token)).toEqual(['first-of-a', 'first-of-b', 'refresh-1']);
});

test('calls that wait for a slow refresh still leave at the rate', async () => {
  let refreshedAt = 0;
  const tokens = await serveJson(async () => {
    await setTimeout(1500);
    refreshedAt = performance.now();
    return [200, { access_token: 'access-1' }];
  });
  const { url } = await serveJson();
  const client = api({ baseUrl: url, rate: '2/s', auth: { oauth2: { tokenUrl: tokens.url, clientId: 'mill' } } });
  await Promise.all(range(3).map(() => client.get('/')));
  expect(performance.now() - refreshedAt).toBeGreaterThan(900);
});

test('a write that is redirected to another origin keeps its idempotency key in each attempt', async () => {
  const other = await serveJson((_request, count) => count === 1 && [500]);
  const home = await serveJson(() => [307, '', { location: other.url }]);
  await api({ baseUrl: home.url, rate }).post('/', { headers: { 'Idempotency-Key': 'order-7' } });
  expect(other.seen.map(({ headers }) => headers['idempotency-key'])).toEqual(['order-7', 'order-7']);
});
