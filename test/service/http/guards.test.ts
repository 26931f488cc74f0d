import { once } from 'node:events';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { startChromium } from '../../../scripts/chromium.ts';
import { ROUTES } from '../../../src/service/http/routes/index.ts';
import { cli } from '../../support/cli.ts';
import { projectOf, startService } from '../../support/http-service.ts';
import { serve } from '../../support/server.ts';
import { chromiumPath } from '../../support/server-check.ts';

const TOKEN = 'the-token-of-the-operator';
const JOBS = { count: "build: () => read(from([1, 2])).write(results('out'))" };

const OPEN = ['/livez', '/readyz', '/api/session'];
const guarded = Object.values(ROUTES)
  .filter(({ at }) => !OPEN.includes(at))
  .map(({ method, at }) => [method.toUpperCase(), at.replaceAll(/:\w+/g, 'count')]);

async function statusesOf(send, headers) {
  const replies = await Promise.all(guarded.map(([method, path]) => send(method, path, undefined, headers)));
  return [...new Set(replies.map(({ status }) => status))];
}

test("it won't start on another address without a token, nor with a weak one, nor on a port in use", async () => {
  const project = projectOf(JOBS);
  const refusal = (args, env = {}) =>
    cli(['serve', 'count.js', '--port', '0', ...args], { cwd: project.path(), env: { MILLRACE_TOKEN: '', ...env } });
  const says = (words) => ({ code: 2, stderr: expect.stringContaining(words) });
  for (const host of ['0.0.0.0', '::'])
    expect(await refusal(['--host', host])).toMatchObject(says('needs a token there. Set MILLRACE_TOKEN'));
  expect(await refusal([], { MILLRACE_TOKEN: 'short' })).toMatchObject(says('16 or more'));
  const { url } = await startService(project);
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  expect(await refusal(['--port', new URL(url).port])).toMatchObject(says('in use. Name another with --port'));
});

test('with a token, nothing but the probes and the files answers without it, and it is never logged', async () => {
  const project = projectOf(JOBS);
  const service = await startService(project, { env: { MILLRACE_TOKEN_FILE: project.write('token', `${TOKEN}\n`) } });
  const { send } = service;
  for (const headers of [{}, { authorization: `Bearer ${TOKEN}x` }, { authorization: TOKEN }, { cookie: TOKEN }])
    expect(await statusesOf(send, headers)).toEqual([401]);
  expect((await send('GET', `/api/overview?token=${TOKEN}`)).status).toBe(401);
  for (const path of ['/', '/livez']) expect((await send('GET', path)).status).toBe(200);
  expect((await send('GET', '/api/session')).json).toEqual({ tokenRequired: true, signedIn: false });

  const headers = { authorization: `Bearer ${TOKEN}`, host: 'jobs.example.com', 'x-forwarded-for': '203.0.113.9' };
  expect((await send('GET', '/api/session', undefined, headers)).json.signedIn).toBe(true);
  expect((await send('GET', '/api/executions', undefined, headers)).json).toEqual({ items: [] });
  expect((await send('GET', `/api/jobs/${TOKEN}`, undefined, headers)).text).not.toContain(TOKEN);
  service.child.kill('SIGTERM');
  expect((await service.ended).stderr).not.toContain(TOKEN);
});

test('by default it makes up a token that only its user can read, and that replicas and later starts share', async () => {
  const project = projectOf(JOBS);
  const start = () => startService(project, { trustLocal: false });
  const replicas = await Promise.all([start(), start()]);
  const path = project.path('.millrace/token');
  const token = readFileSync(path, 'utf8').trim();
  expect(token).toMatch(/^[\da-f]{64}$/);
  expect([path, project.path('.millrace')].map((each) => statSync(each).mode & 0o777)).toEqual([0o600, 0o700]);
  expect(readdirSync(project.path('.millrace')).filter((name) => name.startsWith('token'))).toEqual(['token']);
  for (const { send, tokenFile, output } of [...replicas, await start()]) {
    // This is also what comes through a proxy that leaves no mark.
    expect(await statusesOf(send, {})).toEqual([401]);
    expect((await send('GET', '/api/executions', undefined, { authorization: `Bearer ${token}` })).status).toBe(200);
    expect([tokenFile, output.stderr.includes(token)]).toEqual([path, false]);
  }
});

test("with no token, it doesn't answer another site's page, a rebound name or a proxy", async () => {
  const { send, url } = await startService(projectOf(JOBS));
  const { host, port } = new URL(url);
  for (const headers of [
    { origin: 'https://example.com' },
    { origin: 'null' },
    { origin: 'http://127.0.0.1:1' },
    { 'sec-fetch-site': 'cross-site' },
    { 'sec-fetch-site': 'same-site' },
    { host: `example.com:${port}`, origin: `http://example.com:${port}`, 'sec-fetch-site': 'same-origin' },
    { host: '127.0.0.1.example.com' },
    { host: `0.0.0.0:${port}` },
    { 'x-forwarded-for': '203.0.113.9' },
    { forwarded: 'for=203.0.113.9' },
    { 'x-forwarded-port': '443' },
    { referer: 'https://jobs.example.com/', 'sec-fetch-site': 'same-origin' },
    { referer: `http://${host}.example.com/` },
  ])
    expect([headers, await statusesOf(send, headers)]).toEqual([headers, [403]]);

  const socket = connect(Number(port), '127.0.0.1');
  await once(socket, 'connect');
  socket.write(`GET /api/overview HTTP/1.0\r\nHost: ${host}\r\n\r\n`);
  expect(await text(socket)).toMatch(/^HTTP\/1.1 403[^]*through a proxy/);
  expect((await send('GET', '/api/executions')).json).toEqual({ items: [] });

  for (const name of [host, `localhost:${port}`, `[::1]:${port}`]) {
    const own = { host: name, origin: `http://${name}`, referer: `http://${name}/`, 'sec-fetch-site': 'same-origin' };
    expect((await send('GET', '/api/overview', undefined, own)).status).toBe(200);
  }
});

test.runIf(chromiumPath)(
  "in Chromium, a page from another port can't launch a job, read a reply or frame the dashboard",
  async () => {
    const { send, url } = await startService(projectOf(JOBS));
    const launch = `${url}/api/jobs/count/launch`;
    const other = await serve((_request, response) => {
      response.setHeader('content-type', 'text/html');
      response.end(`<iframe src="${url}/"></iframe><form method="post" action="${launch}"><button>Go</button></form>`);
    });
    const browser = await startChromium(chromiumPath!);
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    await page.goto(other);
    expect(page.frames()[1].url()).toMatch(/^chrome-error:/);
    const outcome = (address, init) =>
      page.evaluate(`fetch('${address}', ${init}).then(() => 'read', () => 'blocked')`);
    expect(await outcome(`${url}/api/overview`, '{}')).toBe('blocked');
    expect(await outcome(launch, "{ method: 'POST', mode: 'no-cors' }")).toBe('blocked');
    const [posted] = await Promise.all([page.waitForResponse(launch), page.click('button')]);
    expect(posted.status()).toBe(403);
    expect((await send('GET', '/api/executions')).json).toEqual({ items: [] });

    await page.goto(url);
    expect(await page.evaluate(`fetch('${launch}', { method: 'POST' }).then(({ status }) => status)`)).toBe(200);
  },
);

test('each reply forbids frames and outside content, and a link from elsewhere opens the dashboard', async () => {
  const { send } = await startService(projectOf(JOBS));
  const page = await send('GET', '/', undefined, { 'sec-fetch-site': 'cross-site', 'sec-fetch-mode': 'navigate' });
  expect(page).toMatchObject({ status: 200, headers: { 'content-type': 'text/html; charset=utf-8' } });
  expect((await send('GET', '/', undefined, { 'if-none-match': page.headers.etag })).status).toBe(304);

  const preflight = { origin: 'https://example.com', 'access-control-request-method': 'POST' };
  for (const { headers } of [
    page,
    await send('GET', '/api/overview'),
    await send('GET', '/nothing'),
    await send('POST', '/webhooks/nothing'),
    await send('OPTIONS', '/api/jobs/count/launch', undefined, preflight),
  ]) {
    expect(headers['content-security-policy']).toMatch(/^default-src 'none'; script-src 'self';.*ancestors 'none'/);
    expect(headers).toMatchObject({
      'x-content-type-options': 'nosniff',
      'cross-origin-resource-policy': 'same-origin',
    });
    expect(headers).not.toHaveProperty('access-control-allow-origin');
  }
});

test('no request names a module or a file', async () => {
  const project = projectOf({ ...JOBS, other: JOBS.count });
  const { send } = await startService({ ...project, modules: [project.path('count.js')] });
  for (const name of ['other', 'other.js', encodeURIComponent(project.path('other.js'))])
    for (const verb of ['launch', 'check', 'dry-run', 'reset'])
      expect((await send('POST', `/api/jobs/${name}/${verb}`)).status).toBe(name.includes('%') ? 400 : 404);
  for (const path of ['/../cli.js', '/..%2fcli.js', '/%2e%2e/cli.js'])
    expect([400, 404]).toContain((await send('GET', path)).status);
});

test('a wrong request is told what is wrong with it, and starts nothing', async () => {
  const { send } = await startService(projectOf(JOBS));
  const launch = async (body, headers = {}) => (await send('POST', '/api/jobs/count/launch', body, headers)).json.error;
  const json = { 'content-type': 'application/json' };
  expect(await launch('{}', { 'content-type': 'text/plain' })).toMatchObject({ code: 'wrong-type' });
  expect(await launch('{"a":', json)).toMatchObject({ message: expect.stringContaining('the body is not JSON') });
  expect(await launch('', { ...json, 'content-length': 2 ** 25 + 1 })).toMatchObject({ code: 'too-large' });
  expect(await launch({ module: 'other.js' })).toMatchObject({ message: expect.stringContaining('"module"') });
  expect(await launch({ params: { a: [] } })).toMatchObject({ code: 'invalid', issues: [{ path: 'params.a' }] });
  for (const query of [
    'limit=1001',
    'limit=0',
    'limit=x',
    'status=done',
    'jobs=count',
    'job=a&job=b',
    'since=yesterday',
  ])
    expect([query, (await send('GET', `/api/executions?${query}`)).status]).toEqual([query, 400]);
  expect(await send('GET', '/api/jobs/count/launch')).toMatchObject({ status: 405, headers: { allow: 'POST' } });
  expect((await send('GET', '/api/executions')).json).toEqual({ items: [] });
});
