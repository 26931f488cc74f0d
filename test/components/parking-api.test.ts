import { read } from 'millrace';
import { api } from 'millrace/channels';
import { expect, test } from 'vitest';
import { deadLetters, listSink, listSource, run, testStore } from '../support/flows.ts';
import { serve } from '../support/server.ts';

test('a revoked tenant parks only itself, and a rerun delivers its messages in order', async () => {
  let isRevoked = true;
  const baseUrl = await serve((request, response) => {
    const status = isRevoked && request.headers.authorization === 'Bearer token-of-acme' ? 401 : 200;
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(request.url));
  });
  const store = await testStore();
  const sink = listSink();
  const build = () => {
    const client = api({ baseUrl, rate: '100/s', auth: { bearer: (tenant) => `token-of-${tenant}` } });
    return read(listSource(['acme/1', 'other/1', 'acme/2', 'other/2']))
      .transform((path) => client.for(path.split('/')[0]!).get(`/${path}`))
      .write(sink);
  };
  const options = { store, definition: { outageLimit: '200ms' } };
  expect((await run(build, options)).error?.message).toMatch(/the key 'acme' has made no progress.*401/);
  expect(sink.rows).toEqual(['/other/1', '/other/2']);
  isRevoked = false;
  await run(build, options);
  expect(sink.rows).toEqual(['/other/1', '/other/2', '/acme/1', '/acme/2']);
  expect(await deadLetters(store)).toEqual([]);
});
