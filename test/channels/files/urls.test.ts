import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { gzipSync } from 'node:zlib';
import { read } from 'millrace';
import { jsonl } from 'millrace/channels';
import { expect, onTestFinished, test } from 'vitest';
import { lines, readAll } from '../../support/files.ts';
import { listSink, range, run, testStore } from '../../support/flows.ts';

const rows = range(3000).map((n) => `${n}é😀`.padEnd(1000, 'x'));
const body = Buffer.from(lines(rows));

async function serve(handle) {
  const server = createServer(handle);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/in.jsonl`;
}

/** Sends at most `most` bytes of a reply. A careless one ignores `if-range`. */
async function fileServer(file: { body: Buffer; etag?: string; most?: number; isCareless?: boolean }) {
  const starts: number[] = [];
  const url = await serve(({ headers }, response) => {
    const { length } = file.body;
    const isRange = headers.range && (file.isCareless || headers['if-range'] === file.etag);
    const start = isRange ? parseInt(headers.range.slice('bytes='.length)) : 0;
    starts.push(start);
    response.writeHead(isRange ? 206 : 200, {
      'content-length': length - start,
      ...(file.etag && { etag: file.etag }),
      ...(isRange && { 'content-range': `bytes ${start}-${length - 1}/${length}` }),
    });
    const sent = file.body.subarray(start, start + (file.most ?? length));
    if (start + sent.length === length) response.end(sent);
    else response.write(sent, () => response.socket.end());
  });
  return { url, starts };
}

/** A load whose first run fails near the end. */
async function failedLoad(url) {
  const [store, sink] = [await testStore(), listSink()];
  const load = (bad?) =>
    run(
      () =>
        read(jsonl(url), { chunk: 100 })
          .filter((row) => row !== bad || Promise.reject(new Error('no')))
          .write(sink),
      { store },
    );
  expect((await load(rows[2800])).status).toBe('failed');
  return { load, sink };
}

test.each([
  ['plain', body, 700_001],
  ['gzipped', gzipSync(body), 5001],
])('a %s download that keeps breaking off goes on by ranges', async (_name, bytes, most) => {
  const { url, starts } = await fileServer({ body: bytes, etag: '"1"', most });
  expect(await readAll(jsonl(url))).toEqual({ rows, error: undefined });
  expect(starts.filter((start) => start === 0)).toEqual([0]);
  expect(starts.length).toBeGreaterThan(2);
});

test('a rerun fetches only the end of an unchanged file, and has the fingerprint of the whole', async () => {
  const { url, starts } = await fileServer({ body, etag: '"1"' });
  const { load, sink } = await failedLoad(url);
  expect([(await load()).error, sink.rows]).toEqual([undefined, rows]);
  expect(starts[1]).toBeGreaterThan(2_000_000);
  expect((await load()).error).toBeUndefined();
});

test.each([false, true])('a file that has changed is compared from its start (careless: %s)', async (isCareless) => {
  const file = { body, etag: '"1"', isCareless };
  const { load, sink } = await failedLoad((await fileServer(file)).url);
  Object.assign(file, { body: Buffer.from(body).fill('9', 1, 2), etag: '"2"' });
  expect((await load()).error?.message).toContain('in the part that has been committed');
  Object.assign(file, { body: Buffer.from(lines([...rows, 'more'])), etag: '"3"' });
  await load();
  expect(sink.rows).toEqual([...rows, 'more']);
});

test.each([undefined, 'W/"1"'])('with the tag %s a cut-off download is an outage, and starts again', async (etag) => {
  const file = { body: Buffer.from('1\n22222\n333\n'), most: 10, ...(etag && { etag }) };
  const { url, starts } = await fileServer(file);
  const [store, sink] = [await testStore(), listSink()];
  const load = () => run(() => read(jsonl(url)).write(sink), { store, definition: { outageLimit: '300ms' } });
  expect((await load()).error?.message).toContain('outageLimit');
  file.most = Infinity;
  await load();
  expect([sink.rows, new Set(starts)]).toEqual([[1, 22_222, 333], new Set([0])]);
});

test('a reply that only the closing of its connection ends is read only if something proves it whole', async () => {
  const files = {
    '/in.jsonl': '1\n2\n',
    '/in.jsonl.gz': gzipSync('1\n2\n'),
    '/in.jsonl.md5': createHash('md5').update('1\n2\n').digest('hex'),
  };
  const url = await serve(({ url: path, socket }) => {
    socket.write('HTTP/1.0 200 OK\r\n\r\n');
    socket.end(files[path]);
  });
  expect(await readAll(jsonl(url))).toEqual({ rows: [], error: expect.stringContaining('would pass for the whole') });
  expect((await readAll(jsonl(`${url}.gz`))).rows).toEqual([1, 2]);
  expect((await readAll(jsonl(url, { checksum: '{name}.md5' }))).rows).toEqual([1, 2]);
});

test('redirects are followed, credentials stay with their origin, and refusals are named', async () => {
  const seen: unknown[] = [];
  const target = await serve((request, response) => {
    seen.push(request.headers.authorization);
    response.end('1\n');
  });
  const url = await serve((request, response) => {
    const status = request.url !== '/in.jsonl' ? 404 : request.headers.authorization ? 302 : 401;
    response.writeHead(status, { location: target }).end();
  });
  expect((await readAll(jsonl(url.replace('//', '//me:hunter22@')))).rows).toEqual([1]);
  expect(seen).toEqual([undefined]);
  expect((await readAll(jsonl(url))).error).toBe(`${url} answered 401 Unauthorized`);
  expect((await readAll(jsonl(`${url}x`))).error).toBe(`${url}x answered 404 Not Found`);
});

test("what the store keeps of a URL has none of its query, and is the same when a link's signature is renewed", () => {
  const identityOf = (query) => jsonl(`https://files.example/a.jsonl?${query}`).identity;
  expect(identityOf('rlkey=hush')).toMatch(/^https:\/\/files\.example\/a\.jsonl\?[\da-f]{8}$/);
  expect(identityOf('day=1')).not.toBe(identityOf('day=2'));
  expect(identityOf('day=1&X-Amz-Date=1')).toBe(identityOf('day=1&X-Amz-Date=2'));
});
