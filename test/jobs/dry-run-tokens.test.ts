import { existsSync, readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { from, job, read, results, startDryRun, systemClock } from 'millrace';
import { api } from 'millrace/channels';
import { fakeApi } from 'millrace/testing';
import { expect, onTestFinished, test } from 'vitest';
import { launch } from '../support/cli.ts';
import { gate } from '../support/flows.ts';
import { folder } from '../support/folder.ts';

/** A provider that rotates its refresh token, and takes a while to say so. */
async function provider() {
  const asked = gate();
  let count = 0;
  const server = await fakeApi({
    clock: systemClock,
    routes: {
      async 'POST /token'() {
        const number = ++count;
        asked.open();
        await setTimeout(500);
        return { access_token: `access-${number}`, refresh_token: `refresh-${number}` };
      },
      'GET /me': () => 'me',
    },
  });
  onTestFinished(() => server.close());
  const oauth2 = { tokenUrl: `${server.url}/token`, clientId: 'mill', refreshToken: 'refresh-0' };
  return { server, asked, oauth2 };
}

function dryRun(baseUrl: string, oauth2) {
  const client = api({ baseUrl, auth: { oauth2 } });
  const build = () =>
    read(from([1]))
      .transform(() => client.get('/me'))
      .write(results('out'));
  return startDryRun(job({ name: 'test', build }), { onEvent() {}, grace: 0 });
}

test('a dry run spends no refresh token that nothing would save', async () => {
  const { server, oauth2 } = await provider();
  const { status, error } = await dryRun(server.url, oauth2).finished;
  expect([status, error?.message, server.requests]).toEqual(['refused', expect.stringContaining('onRefreshToken'), []]);
});

test('a run that is stopped during a refresh ends only once the new token is saved', async () => {
  const { server, asked, oauth2 } = await provider();
  const saved: string[] = [];
  const execution = dryRun(server.url, { ...oauth2, onRefreshToken: (token) => saved.push(token) });
  await asked.opened;
  execution.stop();
  await execution.finished;
  expect(saved).toEqual(['refresh-1']);
});

test.each(['an edit', 'a signal'])('under --watch, %s during a refresh loses no token', async (cause) => {
  const { server, asked, oauth2 } = await provider();
  const { path, write } = folder();
  const flow = `import { appendFileSync } from 'node:fs';
    import { from, job, read, results } from 'millrace';
    import { api } from 'millrace/channels';
    const oauth2 = { ...${JSON.stringify(oauth2)}, onRefreshToken: (token) => appendFileSync('saved', token + ' ') };
    const client = api({ baseUrl: '${server.url}', auth: { oauth2 } });
    export default job({ name: 'me', build: () => read(from([1])).transform(() => client.get('/me')).write(results('out')) });`;
  write('flow.js', flow);
  const { child, said, ended } = launch(['run', 'flow.js', '--dry-run', '--watch'], { cwd: path() });
  await asked.opened;
  if (cause === 'an edit') {
    write('flow.js', `${flow}\n`);
    await said('Watching for changes');
  }
  child.kill('SIGTERM');
  await ended;
  expect(existsSync(path('saved')) && readFileSync(path('saved'), 'utf8')).toMatch(/^refresh-1 /);
});
