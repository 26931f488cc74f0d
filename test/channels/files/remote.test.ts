import { execFile, execFileSync } from 'node:child_process';
import { hash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { type AddressInfo, connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { promisify } from 'node:util';
import { S3 } from '@aws-sdk/client-s3';
import { OutageError, poll, read } from 'millrace';
import { jsonl, s3, sftp } from 'millrace/channels';
import ssh2 from 'ssh2';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { S3_CREDENTIALS } from '../../../scripts/servers/recipes.ts';
import { runThroughCrashes } from '../../support/crashes.ts';
import { lines, readAll, tree } from '../../support/files.ts';
import { listSink, listSource, range, run, testStore } from '../../support/flows.ts';
import { folder } from '../../support/folder.ts';
import { serveJson } from '../../support/json-server.ts';
import { cuttingProxy } from '../../support/proxy.ts';
import { describeWith } from '../../support/servers.ts';

beforeEach(() => void vi.stubEnv('AWS_EC2_METADATA_DISABLED', 'true'));

interface Remote {
  url: string;
  at: (path: string, options?: { url?: string } & Record<string, unknown>) => ReturnType<typeof s3>;
  /** Read without the channel. */
  files: () => Promise<Record<string, unknown>>;
}

/** Passes a server's answers on, and loses the connection once, after so many bytes of them. */
async function breakingRelay(target, bytes) {
  const url = new URL(target);
  const port = Number(url.port);
  const relay = { url: '', hasCut: false };
  const listener = createServer((client) => {
    const server = connect(port, '127.0.0.1');
    pipeline(client, server, client, () => [client, server].map((socket) => socket.destroy()));
    server.on('data', ({ length }) => {
      if ((bytes -= length) > 0 || relay.hasCut) return;
      relay.hasCut = true;
      client.destroy();
    });
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void listener.close());
  url.port = String((listener.address() as AddressInfo).port);
  return Object.assign(relay, { url: url.href });
}

/** What every place that can read, list and write must do. */
function behavesAsAPlace(open: () => Promise<Remote>) {
  async function setUp() {
    const remote = await open();
    const staging = folder().path('staging');
    const write = (path, rows, options = {}, through = {}) =>
      run(() => read(listSource(rows)).write(jsonl(remote.at(path, through), { staging, ...options })));
    return { ...remote, staging, write };
  }

  test("what is written is read back, and another's file stays unless it may be replaced", async () => {
    const { at, write, files, staging } = await setUp();
    const name = 'new/a b+é%20#.jsonl';
    expect((await write(name, [1, 2])).error).toBeUndefined();
    expect((await write(name, [3])).error?.message).toContain('overwrite: true');
    expect((await write('new/{key}', [name.slice(4, 7)], { splitBy: (row) => row })).error).toBeUndefined();
    expect((await write('new/{key}', ['a b', 'a b'], { splitBy: (row) => row })).status).toBe('refused');
    await write(name, [4], { overwrite: true });
    expect(await files()).toEqual({ [name]: '4\n', 'new/a b': '"a b"\n' });
    expect((await readAll(jsonl(at('**/*.jsonl')))).rows).toEqual([4]);
    expect((await readAll(jsonl(at('none')))).error).toContain('there is no file');
    expect(Object.keys(tree(staging)).filter((path) => path.includes('.jsonl'))).toEqual([]);
  });

  test('a large file survives lost connections on its way there and back', async () => {
    const { at, write, url } = await setUp();
    const rows = range(1000).map(() => randomBytes(4500).toString('hex'));
    let [sent, cutAt] = [0, 3_000_000];
    const proxy = await cuttingProxy(url, ({ length }) => (sent += length) > cutAt && ((cutAt = Infinity), 'before'));
    expect((await write('large', rows, { checksum: '{name}.md5' }, { url: proxy.url })).error).toBeUndefined();
    expect(proxy.cuts).toBe(1);
    const back = await breakingRelay(url, 3_000_000);
    expect(await readAll(jsonl(at('large', { url: back.url })))).toEqual({ rows, error: undefined });
    expect(back.hasCut).toBe(true);
    expect((await readAll(jsonl(at('large'), { checksum: '{name}.md5' }))).rows.length).toBe(1000);
    await expect.poll(() => proxy.open).toBe(0);
  });

  test.each([3, 5, 7])('rolled output, and an inbox that takes it, survive crashes at step %i', async (step) => {
    const { at, files, staging } = await setUp();
    const ready = { marker: '{name}.ok' };
    const send = () =>
      read(listSource(range(5)), { chunk: 2 }).write(jsonl(at('in/{n}'), { staging, ready, roll: { count: 3 } }));
    await runThroughCrashes({ build: send, identity: 'params' }, await testStore(), [step, step]);
    const sink = listSink<number>();
    const take = () => poll(jsonl(at('in/'), { ready, moveTo: { done: '../done' } }), { pageSize: 2 }).write(sink);
    await runThroughCrashes({ build: take }, await testStore(), [step, step], { drain: true });
    expect(sink.rows.toSorted((a, b) => a - b)).toEqual(range(5));
    expect(await files()).toEqual({
      'done/00001': lines([1, 2, 3]),
      'done/00001.ok': '',
      'done/00002': lines([4, 5]),
      'done/00002.ok': '',
    });
    expect(tree(staging)).toEqual({});
  });
}

describeWith('SFTP', ['sftp'], (server) => {
  const keyFile = (name) => readFileSync(join(server.process.folder, name), 'utf8');
  async function open(): Promise<Remote> {
    const base = join(server.process.folder, randomBytes(4).toString('hex'));
    mkdirSync(base);
    chmodSync(base, 0o777);
    return {
      url: server.process.url,
      at: (path, { url = server.process.url, ...options } = {}) =>
        sftp(`${url}${base}/${path}`, { hostKey: keyFile('key.pub'), privateKey: keyFile('key'), ...options }),
      files: async () => tree(base),
    };
  }

  behavesAsAPlace(open);

  test.each(['before', 'after'])('an upload that is interrupted %s its rename arrives once', async (when) => {
    const { place, path } = (await open()).at('a');
    const taken: string[] = [];
    let tries = 0;
    async function write(to, context, upload) {
      const interrupt = (now) => (now === when && tries++ === 0 ? Promise.reject(new OutageError('lost')) : undefined);
      const noteSent = (isSent) => upload.noteSent(isSent).then(() => interrupt('before'));
      const isWritten = await place.write!(to, context, { ...upload, noteSent });
      // The receiver takes each file away at once.
      taken.push(...Object.values(tree(join(to, '..'), String) as Record<string, string>));
      rmSync(to, { force: true });
      await interrupt('after');
      return isWritten;
    }
    const sink = jsonl({ place: { ...place, write }, path }, { staging: folder().path('staging') });
    const store = await testStore();
    const send = () => run(() => read(listSource([1])).write(sink), { store, definition: { identity: 'params' } });
    await send();
    expect([(await send()).error, taken]).toEqual([undefined, ['1\n']]);
  });

  test.each([
    ['syncs', undefined, { a: '1\n' }],
    ['has no such extension', new Error('Server does not support this extended request'), { a: '1\n' }],
    ['refuses the extension', Object.assign(new Error('Operation unsupported'), { code: 8 }), { a: '1\n' }],
    ['fails to sync', Object.assign(new Error('Failure'), { code: 4 }), {}],
  ])('an upload gets its name only after a sync was asked for, where the server %s', async (_, error, expected) => {
    const { at, files } = await open();
    const { prototype } = createRequire(import.meta.url)('ssh2/lib/protocol/SFTP.js').SFTP;
    const fsync = prototype.ext_openssh_fsync;
    const synced: unknown[] = [];
    const spy = vi.spyOn(prototype, 'ext_openssh_fsync').mockImplementation(function (this: unknown, handle, done) {
      const answer = async (refusal) => (synced.push(await files()), (done as (error) => void)(refusal));
      if (error) void answer(error);
      else fsync.call(this, handle, (refusal) => void answer(refusal && new Error('the real sync failed')));
    });
    onTestFinished(() => spy.mockRestore());
    const { status } = await run(() => read(listSource([1])).write(jsonl(at('a'), { staging: folder().path('to') })));
    expect(synced.map((all) => Object.entries(all!))).toEqual([[[expect.stringMatching(/\.partial$/), '1\n']]]);
    const named = Object.entries(await files()).filter(([name]) => !name.endsWith('.partial'));
    expect([status, Object.fromEntries(named)]).toEqual(['a' in expected ? 'completed' : 'failed', expected]);
  });

  // OpenSSH checks passwords only when root runs it, so a server in front of it does that, and relays the session.
  test.each(['password', 'keyboard-interactive'] as const)('a password logs in by the method %s', async (method) => {
    const { at, url } = await open();
    await run(() => read(listSource([1])).write(jsonl(at('a'), { staging: folder().path('staging') })));
    const { port, username } = new URL(url);
    const password = 'p@ss: wörd';
    const front = new ssh2.Server({ hostKeys: [keyFile('key')] }, (client) => {
      const back = new ssh2.Client().on('error', () => {});
      client.on('error', () => {}).on('close', () => back.destroy());
      client.on('authentication', (login) => {
        const check = (given) => (given === password ? login.accept() : login.reject());
        if (login.method !== method) login.reject([method]);
        else if (login.method === 'password') check(login.password);
        else login.prompt([{ prompt: 'Password:', echo: false }], ([given]) => check(given));
      });
      client.on('session', (accept) =>
        accept().on('subsystem', (acceptStream) => {
          const stream = acceptStream();
          back.on('ready', () => back.subsys('sftp', (_error, inner) => stream.pipe(inner).pipe(stream)));
          back.connect({ host: '127.0.0.1', port: Number(port), username, privateKey: keyFile('key') });
        }),
      );
    });
    await once(front.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void front.close());
    const through = `sftp://me@127.0.0.1:${(front.address() as AddressInfo).port}`;
    expect(await readAll(jsonl(at('a', { url: through, privateKey: undefined, password })))).toEqual({ rows: [1] });
  });

  test('a server with another host key is refused, and so is a login that it does not know', async () => {
    const { at } = await open();
    const { error } = await readAll(jsonl(at('a', { hostKey: `SHA256:${'A'.repeat(43)}` })));
    const [, hostKey] = /showed the host key (\S+),/.exec(error!)!;
    expect(execFileSync('ssh-keygen', ['-lf', join(server.process.folder, 'key.pub')]).toString()).toContain(hostKey);
    expect((await readAll(jsonl(at('a', { hostKey })))).error).toContain('there is no file');
    expect((await readAll(jsonl(at('a', { privateKey: undefined, password: 'wrong-one' })))).error).toContain(
      'did not accept',
    );
    expect((await readAll(jsonl(at('a', { privateKey: 'no key' })))).error).toContain("can't log in");
    expect(() => at('a', { hostKey: undefined })).toThrow("hostKey must be the server's public key");
  });
});

test.each([
  ['an object', 10, 1],
  ['each part', 9 * 1024 ** 2, 2],
])('%s goes to S3 with its MD5, which a bucket with Object Lock requires', async (_what, length, count) => {
  const started = '<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>';
  const { url: endpoint, seen } = await serveJson(({ method }) => [
    200,
    Buffer.from(method === 'POST' ? started : ''),
    { etag: '"1"' },
  ]);
  const sink = jsonl(s3('s3://locked/a.jsonl', { endpoint, credentials: S3_CREDENTIALS }), {
    staging: folder().path('staging'),
    overwrite: true,
  });
  expect((await run(() => read(listSource(['x'.repeat(length)])).write(sink))).status).toBe('completed');
  const puts = seen.filter(({ method }) => method === 'PUT');
  expect(puts).toHaveLength(count);
  expect(puts.map(({ headers }) => headers['content-md5'])).toEqual(
    puts.map(({ body }) => hash('md5', body, 'base64')),
  );
});

describeWith('S3', ['s3'], (server) => {
  async function open(): Promise<Remote & { put: (Key: string) => Promise<unknown> }> {
    const { url: endpoint } = server.process;
    const Bucket = `test-${randomBytes(4).toString('hex')}`;
    const client = new S3({ endpoint, region: 'us-east-1', forcePathStyle: true, credentials: { ...S3_CREDENTIALS } });
    onTestFinished(() => client.destroy());
    await client.createBucket({ Bucket });
    const textOf = async ({ Key }: { Key?: string | undefined }) => [
      Key,
      await (await client.getObject({ Bucket, Key })).Body!.transformToString(),
    ];
    return {
      url: endpoint,
      at: (path, { url = endpoint, ...options } = {}) =>
        s3(`s3://${Bucket}/${path}`, { endpoint: url, credentials: S3_CREDENTIALS, ...options }),
      files: async () =>
        Object.fromEntries(await Promise.all((await client.listObjectsV2({ Bucket })).Contents!.map(textOf))),
      put: (Key) => client.putObject({ Bucket, Key, Body: '1\n' }),
    };
  }

  behavesAsAPlace(open);

  test('a listing goes past its first page of 1,000', async () => {
    const { at, put } = await open();
    for (const ten of range(100)) await Promise.all(range(10).map((n) => put(`a-${ten}-${n}`)));
    await put('last.jsonl');
    expect((await readAll(jsonl(at('*.jsonl')))).rows).toEqual([1]);
  });

  test('requests go through the proxy that the environment names, unless it makes an exception', async () => {
    const { at, put, url } = await open();
    await put('a');
    const proxy = await serveJson(() => [200, Buffer.from('2\n')]);
    vi.stubEnv('http_proxy', proxy.url);
    vi.stubEnv('no_proxy', '');
    expect((await readAll(jsonl(at('a')))).rows).toEqual([2]);
    expect(proxy.seen[0]!.url).toContain(`${url}/test-`);
    vi.stubEnv('no_proxy', '127.0.0.1');
    expect((await readAll(jsonl(at('a')))).rows).toEqual([1]);
  });

  test('a folder is listed whatever its name has in it', async () => {
    const { at, put } = await open();
    await put("it's a+b&c=é%20/a.jsonl");
    expect((await readAll(jsonl(at("it's a+b&c=é%20/*.jsonl")))).rows).toEqual([1]);
  });

  test('the SDK prints nothing among the lines of the log', async () => {
    const { at, put, url } = await open();
    await put('a');
    const program = `import { job, read, results, startJob } from 'millrace';
      import { jsonl, s3 } from 'millrace/channels';
      const at = s3('${at('a').place.identity}a', ${JSON.stringify({ endpoint: url, credentials: S3_CREDENTIALS })});
      const build = () => read(jsonl(at)).write(results('out'));
      console.log((await startJob(job({ name: 'test', build }), { store: 'memory:' }).finished).written);`;
    const env = { AWS_EC2_METADATA_DISABLED: 'true' };
    const { stdout, stderr } = await promisify(execFile)(process.execPath, [folder().write('main.js', program)], {
      env,
    });
    expect([stdout, stderr.replaceAll(/^\{.*\n/gm, '')]).toEqual(['1\n', '']);
  });

  test('wrong credentials and a missing bucket are refused', async () => {
    const { at, url } = await open();
    const credentials = { ...S3_CREDENTIALS, secretAccessKey: 'wrong-one' };
    expect((await readAll(jsonl(at('a', { credentials })))).error).toContain('SignatureDoesNotMatch');
    const nowhere = s3('s3://nowhere/a', { endpoint: url, credentials: S3_CREDENTIALS });
    expect((await readAll(jsonl(nowhere))).error).toContain('NoSuchBucket');
  });
});
