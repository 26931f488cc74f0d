import { openStore, readResults } from 'millrace';
import { expect, onTestFinished, test, vi } from 'vitest';
import { cli } from '../support/cli.ts';
import { range, testStore, toArray } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { cuttingProxy } from '../support/proxy.ts';
import { describeWith, runSql } from '../support/servers.ts';
import { owned, storeConformance } from './conformance.ts';

const nameIn = (url) => new URL(url).pathname.slice(1);
const cap = { max: 10_000, maxBytes: 1e9 };

describeWith('the PostgreSQL store', ['postgres'], (server) => {
  storeConformance(async () => testStore(await server.database()));

  test('many may create it at once, and one of a newer format is refused', async () => {
    const url = await server.database();
    await Promise.all(range(8).map(() => testStore(url)));
    expect(await runSql(url, 'UPDATE millrace_format SET version = 2 RETURNING version')).toEqual([[2]]);
    await expect(openStore(url)).rejects.toThrow('has format version 2, but this Millrace reads only up to version 1');
  });

  test('commands that only look create nothing', async () => {
    const url = await server.database();
    expect(await cli(['status', '--store', url])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('there is no store at postgres://'),
    });
    expect(await runSql(url, "SELECT relname FROM pg_class WHERE relname LIKE 'millrace%'")).toEqual([]);
  });

  test('a missing database is refused with what to do', async () => {
    await expect(openStore(`${await server.database()}_typo`)).rejects.toMatchObject({
      kind: 'refused',
      message: expect.stringMatching(/_typo" does not exist\. Create the database first/),
    });
  });

  test('each schema holds a store of its own', async () => {
    const url = await server.database();
    const inSchema = () => testStore(`${url}?options=-csearch_path=jobs`);
    await expect(inSchema()).rejects.toThrow("Create the schema that the user's search_path names");
    await runSql(url, 'CREATE SCHEMA jobs');
    await owned(inSchema);
    expect(await (await testStore(url)).lanes.holding('lane')).toBeUndefined();
  });

  test("leases and records go by the server's clock", async () => {
    const url = await server.database();
    const now = Date.now();
    vi.useFakeTimers({ toFake: ['Date'], now: now + 3_600_000 });
    onTestFinished(() => void vi.useRealTimers());
    const { store, fence } = await owned(() => testStore(url));
    await store.records.get('any');
    vi.setSystemTime(now + 7_200_000);
    for (const time of [fence.token, store.records.now()]) expect(time).toBeCloseTo(now, -6);
    expect(await store.lanes.holding('lane')).toMatchObject({ expired: false });
    expect(await store.lanes.acquire('lane', 'other', 1000)).toBeUndefined();
  });

  test.for(['read committed', 'serializable'])(
    'where the default is %s, results have no gaps, and nothing commits after a takeover',
    async (isolation) => {
      const url = await server.database();
      await runSql(url, `ALTER DATABASE ${nameIn(url)} SET default_transaction_isolation = '${isolation}'`);
      const taker = await testStore(url);
      const counts = await Promise.all(
        range(4).map(async (writer) => {
          const { lanes } = await testStore(url);
          const name = `lane ${writer}`;
          const token = (await lanes.acquire(name, 'me', 60_000))!;
          const collections = writer % 2 ? ['a', 'b'] : ['b', 'a'];
          let seen: Promise<(string | undefined)[]> | undefined;
          for (let count = 0; ; count++) {
            if (count === 15)
              seen = taker.lanes.acquire(name, 'other', 1000, token).then(() => taker.state.get([name]));
            const results = collections.map((each) => ({ name: each, cap, values: ['1', '2'] }));
            const error = await lanes
              .commit({ name, token }, { changes: [[name, `${count + 1}`]], results })
              .catch((e) => e);
            if (!error) continue;
            expect([error.kind, await seen]).toEqual(['elsewhere', [`${count}`]]);
            return count;
          }
        }),
      );
      const all = range(2 * counts.reduce((sum, count) => sum + count));
      for (const name of ['a', 'b'])
        expect((await toArray(readResults(taker, name))).map(({ sequence }) => sequence)).toEqual(all);
    },
  );

  test('a commit is one round trip, and many at once share four connections', async () => {
    let sent = '';
    const proxy = await cuttingProxy(await server.database(), (text) => ((sent += text), false));
    const { store, fence } = await owned(() => testStore(proxy.url));
    sent = '';
    const changes = [
      ['a', '1'],
      ['b', undefined],
    ] as const;
    await store.lanes.commit(fence, { changes, results: [{ name: 'kept', cap, values: ['1'] }] });
    // The message that asks for an answer.
    expect(sent.split('S\0\0\0\x04')).toEqual([expect.any(String), '']);
    await Promise.all(range(50).map((n) => store.records.compareAndSet(`${n}`, undefined, 'set', Date.now())));
    expect(proxy.connections).toBe(4);
  });

  test('a table through which much has passed is vacuumed without waiting for autovacuum', async () => {
    const url = await server.database();
    const { store, fence } = await owned(() => testStore(url));
    const keys = range(50_000).map(String);
    for (const value of ['queued', undefined])
      await store.lanes.commit(fence, { changes: keys.map((key) => [key, value]) });
    const vacuums = "SELECT vacuum_count FROM pg_stat_user_tables WHERE relname = 'millrace_state'";
    await expect.poll(() => runSql(url, vacuums)).toEqual([[1]]);
  });

  test('without the driver, the error says what to install', async () => {
    const hide = folder().write(
      'hide.cjs',
      `const { Module } = require('node:module');
       const resolve = Module._resolveFilename;
       Module._resolveFilename = (name, ...rest) => resolve.call(Module, name === 'pg' ? 'not-installed' : name, ...rest);`,
    );
    const env = { NODE_OPTIONS: `--require ${hide}` };
    expect(await cli(['status', '--store', await server.database()], { env })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('npm install pg'),
    });
  });
});
