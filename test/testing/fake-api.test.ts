import { from, job, read, results } from 'millrace';
import { api } from 'millrace/channels';
import { sleep } from 'millrace/kit';
import { fakeApi, type FakeApiOptions, testJob, VirtualClock } from 'millrace/testing';
import { expect, onTestFinished, test } from 'vitest';
import { range } from '../support/flows.ts';

async function started(options: FakeApiOptions) {
  const fake = await fakeApi(options);
  onTestFinished(() => fake.close());
  return fake;
}

const lookUps = (count, client, options = {}) =>
  job({
    name: 'test',
    build: () => {
      const users = api(client);
      return read(from(range(count)))
        .transform((id) => users.get('/users/:id', { params: { id } }), options)
        .write(results('out'));
    },
  });

const routes = { 'GET /users/:id': ({ params }) => Number(params.id) };

test('routes get the parts of a request, and give a body or a Response', async () => {
  const { url, requests } = await started({
    routes: {
      'POST /teams/:team': ({ params, query, body }) => ({ ...params, ...query, ...body }),
      'GET /gone': () => new Response('sorry', { status: 410, headers: { 'x-why': 'old' } }),
      'GET /broken': () => Promise.reject(new Error('oops')),
    },
  });
  const post = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{"size":3}' };
  expect(await (await fetch(`${url}/teams/a%2Fb?q=1`, post)).json()).toEqual({ team: 'a/b', q: '1', size: 3 });
  const gone = await fetch(`${url}/gone`);
  expect([gone.status, gone.headers.get('x-why'), await gone.text()]).toEqual([410, 'old', 'sorry']);
  expect(await (await fetch(`${url}/broken`)).json()).toEqual({ error: 'oops' });
  expect((await fetch(`${url}/teams/a`)).status).toBe(404);
  expect(requests.map(({ method, path }) => `${method} ${path}`)).toEqual([
    'POST /teams/a%2Fb',
    'GET /gone',
    'GET /broken',
    'GET /teams/a',
  ]);
  await expect(fakeApi({ routes: { '/users': () => 1 } })).rejects.toThrow("must have names such as 'GET /users/:id'");
});

test('its limit follows a virtual clock', async () => {
  const clock = new VirtualClock();
  const fake = await started({ routes, rate: '2/h', retryAfter: '1h', headers: 'x-ratelimit', clock });
  const ask = async () => {
    const reply = await fetch(`${fake.url}/users/1`);
    await reply.text();
    return [reply.status, reply.headers.get('x-ratelimit-remaining'), reply.headers.get('retry-after')];
  };
  expect([await ask(), await ask(), await ask()]).toEqual([
    [200, '1', null],
    [200, '0', null],
    [429, '0', '3600'],
  ]);
  await clock.runUntil(sleep(clock, 3_600_000));
  expect([await ask(), fake.refused]).toEqual([[200, '1', null], 1]);
});

test("its latency passes on the test job's clock, and can run a call into its timeout", async () => {
  const { url: baseUrl } = await started({ routes, latency: '20s' });
  const { output, elapsed } = await testJob(lookUps(3, { baseUrl }));
  expect([output, Math.floor(elapsed / 1000)]).toEqual([[1, 2, 3], 60]);
  await expect(testJob(lookUps(1, { baseUrl }, { timeout: '10s' }))).rejects.toThrow('longer than its timeout of 10s');
});

test.each([
  ['declared', { rate: '10/h' }, {}],
  ['told in headers', {}, { headers: 'ietf', counting: 'fixed window' }],
] as const)('hours of a limit that is %s pass in virtual time', async (_, client, provider) => {
  const fake = await started({ routes, rate: '10/h', ...provider });
  const { output, elapsed } = await testJob(lookUps(35, { baseUrl: fake.url, ...client }));
  expect([output, fake.refused, Math.floor(elapsed / 3_600_000)]).toEqual([range(35), 0, 3]);
});
