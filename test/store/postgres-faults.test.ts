import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, chownSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { openStore, read, results } from 'millrace';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { cli } from '../support/cli.ts';
import { listSource, range, run, storedResults, testStore } from '../support/flows.ts';
import { cuttingProxy } from '../support/proxy.ts';
import { connectSql, describeWith, runSql } from '../support/servers.ts';
import { owned } from './conformance.ts';

const OUTAGE = { kind: 'outage' };
const put = (value) => ({ changes: [['key', value]] as const });
const load = () =>
  read(listSource(range(300)), { chunk: 10 })
    .queue('waiting')
    .write(results('kept'));

describeWith(
  'the PostgreSQL store under faults and unusual set-ups',
  ['postgres', 'pgbouncer'],
  (server, pooler) => {
    const fileOf = (name) => join(server.process.folder, name);

    test('what was committed outlives a crash, although synchronous_commit is off', async () => {
      const url = await server.database();
      await runSql(url, 'ALTER SYSTEM SET wal_writer_delay = 10000');
      await server.process.restart();
      const { store, fence } = await owned(() => testStore(`${url}?options=-csynchronous_commit=off`));
      await store.records.compareAndSet('record', undefined, 'set', Date.now() + 600_000, true);
      await store.lanes.commit(fence, { ...put('kept'), isFleeting: true });
      await server.process.crash();
      await expect(store.lanes.commit(fence, put('lost'))).rejects.toMatchObject(OUTAGE);
      await expect(openStore(url)).rejects.toMatchObject(OUTAGE);
      await server.process.restart();
      expect([await store.state.get(['key']), await store.records.get('record')]).toEqual([['kept'], 'set']);
      expect(await store.lanes.renew([fence], 1000)).toBe(true);
    });

    test('a standby is an outage, also for reads, until it is promoted', async () => {
      const url = await server.database();
      const { store, fence } = await owned(() => testStore(url));
      writeFileSync(fileOf('standby.signal'), '');
      await server.process.restart();
      for (const call of [
        () => store.lanes.commit(fence, put('a')),
        () => store.state.get(['key']),
        () => openStore(url),
      ])
        await expect(call()).rejects.toMatchObject({ ...OUTAGE, message: expect.stringMatching(/standby|read-only/) });
      await runSql(url, 'SELECT pg_promote()');
      await store.lanes.commit(fence, put('b'));
      expect(await store.state.get(['key'])).toEqual(['b']);
    });

    test('an owner that stalls with its rows locked is ended by a takeover, and commits nothing', async () => {
      const url = await server.database();
      // All but the messages that run COMMIT and ask for the answer.
      const proxy = await cuttingProxy(url, (sent) => sent.includes('stalled') && sent.length - 16);
      const { store, fence } = await owned(() => testStore(proxy.url));
      const stalled = store.lanes.commit(fence, put('stalled')).catch((error) => error);
      const holders =
        "SELECT count(*) FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND wait_event = 'ClientRead'";
      await expect.poll(() => runSql(url, holders)).toEqual([[1]]);
      const newcomer = await testStore(url);
      expect(await newcomer.lanes.acquire('lane', 'other', 1000, fence.token)).toBeGreaterThan(fence.token);
      expect([await stalled, await newcomer.state.get(['key'])]).toMatchObject([OUTAGE, [undefined]]);
    });

    test("a deadlock with a person's session is tried again", async () => {
      const url = await server.database();
      const { store, fence } = await owned(() => testStore(url));
      await store.lanes.commit(fence, put('first'));
      const { query, close } = await connectSql(url);
      onTestFinished(close);
      await query("SET deadlock_timeout = '1min'; BEGIN; SELECT FROM millrace_state FOR UPDATE");
      const committed = store.lanes.commit(fence, put('second'));
      await expect.poll(() => runSql(url, 'SELECT count(*) FROM pg_locks WHERE NOT granted')).toEqual([[1]]);
      await query('SELECT FROM millrace_lanes FOR UPDATE; COMMIT');
      await committed;
      expect(await store.state.get(['key'])).toEqual(['second']);
    });

    test.for(['before', 'after'] as const)('a job is exact if connections are lost %s commits', async (when) => {
      const url = await server.database();
      const proxy = await cuttingProxy(url, (sent) => proxy.cuts < 2 && sent.includes('"cut here"') && when);
      const values = [...range(20), 'cut here', ...range(20), 'cut here', 0];
      const build = () => read(listSource(values), { chunk: 5 }).write(results('kept'));
      expect(await run(build, { store: proxy.url })).toMatchObject({ status: 'completed', written: values.length });
      expect([proxy.cuts, await storedResults(await testStore(url), 'kept')]).toEqual([2, values]);
    });

    test('a commit that arrives after it was given up overwrites no later one', async () => {
      const url = await server.database();
      await testStore(url);
      const said: string[] = [];
      const proxy = await cuttingProxy(url, (sent) => {
        if (proxy.cuts === 0) said.push(sent);
        return sent.includes('delayed') && 'before';
      });
      const { store, fence } = await owned(() => testStore(proxy.url));
      await expect(store.lanes.commit(fence, put('delayed'))).rejects.toMatchObject(OUTAGE);
      await store.lanes.commit(fence, put('later'));
      const client = new pg.Client(url).on('error', () => {});
      await client.connect();
      // All but the greeting, since the commit uses statements that were prepared before it.
      client.connection.stream.write(said.slice(1).join(''), 'latin1');
      expect(await once(client.connection, 'errorMessage')).toMatchObject([{ code: '22012' }]);
      await client.end();
      expect(await store.state.get(['key'])).toEqual(['later']);
    });

    test("keys and values don't depend on the database's encoding or collation", async () => {
      const url = server.process.url;
      await runSql(
        url,
        `CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C' LOCALE_PROVIDER icu ICU_LOCALE 'en'`,
      );
      const { store, fence } = await owned(() => testStore(new URL('latin', url).href));
      const entries = ['B', 'Z', '\\x41', '_', 'a', 'a\x01', 'a-b', 'a/', 'aa'].map((key) => ({
        key,
        value: `${key}\0😀'`,
      }));
      await store.lanes.commit(fence, {
        changes: entries.toReversed().map(({ key, value }) => [key, value]),
        results: [{ name: '注文', cap: { max: 9, maxBytes: 99 }, values: ['"😀"'] }],
      });
      expect(await store.state.scan({ from: '', to: '\x7f' }, 99)).toEqual(entries);
      expect(await store.results.read('注文', 0, 9)).toEqual([{ sequence: 1, value: '😀' }]);
    });

    test('a user who may not create the store is told so, and can use one that is there', async () => {
      const url = await server.database();
      await runSql(url, 'CREATE USER plain; REVOKE CREATE ON SCHEMA public FROM PUBLIC');
      const asPlain = url.replace('postgres@', 'plain@');
      await expect(openStore(asPlain)).rejects.toMatchObject({
        kind: 'refused',
        message: expect.stringContaining('the user needs CREATE on its schema'),
      });
      await testStore(url);
      await expect(openStore(asPlain)).rejects.toThrow('SELECT, INSERT, UPDATE and DELETE on the millrace_ tables');
      await runSql(url, 'GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO plain');
      expect(await run(load, { store: asPlain })).toMatchObject({ status: 'completed', written: 300 });
    });

    test("TLS checks the server's certificate, and no password is shown", async () => {
      const url = await server.database();
      const [key, certificate] = [fileOf('server.key'), fileOf('server.crt')];
      const request = 'req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=store';
      const files = ['-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', key, '-out', certificate];
      execFileSync('openssl', [...request.split(' '), ...files], { stdio: 'ignore' });
      const { uid, gid } = statSync(server.process.folder);
      chownSync(key, uid, gid);
      chmodSync(key, 0o600);
      const rules = 'hostssl all careful all scram-sha-256\nhost all careful all reject\n';
      writeFileSync(fileOf('pg_hba.conf'), rules + readFileSync(fileOf('pg_hba.conf'), 'utf8'));
      await runSql(url, "CREATE USER careful SUPERUSER PASSWORD 'open/sesame'");
      await runSql(url, 'ALTER SYSTEM SET ssl = on');
      await server.process.restart();

      const as = (password, options) =>
        `${url.replace('postgres@', `careful:${password}@`)}?sslmode=verify-full${options}`;
      const trusted = `&sslrootcert=${certificate}`;
      expect(await run(load, { store: as('open%2Fsesame', trusted) })).toMatchObject({ status: 'completed' });
      for (const [store, cause] of [
        [as('open%2Fsesame', ''), 'Name the certificate to trust with ?sslrootcert='],
        [as('open%2Fsesame', `${trusted}.typo`), 'server.crt.typo'],
        [as('wrong-sesame', trusted), 'password authentication failed'],
        [as('open/sesame', trusted), 'Percent-encode'],
      ]) {
        const { code, stdout, stderr } = await cli(['status', '--store', store]);
        expect([code, stderr, /sesame/.test(stdout + stderr)]).toEqual([2, expect.stringContaining(cause!), false]);
      }
    });

    test("behind PgBouncer's transaction mode it works, leaves no setting behind, and knows an outage", async () => {
      const url = await server.database();
      const databases = `[databases]\n* = host=127.0.0.1 port=${server.process.port} user=postgres pool_size=2`;
      writeFileSync(join(pooler.process.folder, 'databases.ini'), databases);
      await pooler.process.restart();
      const pooled = url.replace(`:${server.process.port}/`, `:${pooler.process.port}/`);
      const summaries = await Promise.all(
        ['a', 'b', 'c'].map((name) => run(load, { store: pooled, definition: { name } })),
      );
      expect(summaries.map(({ written }) => written)).toEqual([300, 300, 300]);
      const { store, fence } = await owned(() => testStore(pooled));
      expect(await storedResults(store, 'kept')).toHaveLength(900);
      expect(await runSql(pooled, 'SHOW enable_seqscan')).toEqual([['on']]);

      await server.process.crash();
      for (const value of ['a', 'b']) await expect(store.lanes.commit(fence, put(value))).rejects.toMatchObject(OUTAGE);
      await server.process.restart();
      await expect.poll(() => store.lanes.commit(fence, put('c'))).toBeUndefined();
    });
  },
  { own: true },
);
