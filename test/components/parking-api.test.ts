import { read } from 'millrace';
import { api } from 'millrace/channels';
import { expect, test } from 'vitest';
import { deadLetters, gate, listSink, listSource, range, run, testStore } from '../support/flows.ts';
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

test('a tenant that is limited only in its concurrent calls does not take all consumers', async () => {
  const served = gate();
  const baseUrl = await serve((request, response) => {
    if (request.url === '/other/1') served.open();
    void served.opened.then(() => response.writeHead(200).end(JSON.stringify(request.url)));
  });
  const paths = range(20).map((n) => `acme/${n}`);
  const sink = listSink<string>();
  await run(() => {
    const client = api({ baseUrl, rate: '1000/s', perTenant: { concurrency: 2 } });
    return read(listSource([...paths, 'other/1']), { chunk: 50 })
      .transform((path) => client.for(path.split('/')[0]!).get<string>(`/${path}`), { concurrency: 4 })
      .write(sink);
  });
  expect(sink.rows.filter((path) => path !== '/other/1')).toEqual(paths.map((path) => `/${path}`));
  expect(sink.rows.indexOf('/other/1')).toBeLessThanOrEqual(4);
});
