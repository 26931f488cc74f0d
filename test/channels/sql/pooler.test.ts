import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { read } from 'millrace';
import { sql } from 'millrace/channels';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { dialect } from '../../../channels/sql/postgres/dialect.ts';
import { classify } from '../../../src/postgres/driver.ts';
import { listSink, listSource, range, run } from '../../support/flows.ts';
import { cuttingProxy } from '../../support/proxy.ts';
import { describeWith } from '../../support/servers.ts';
import { sqlDatabase } from '../../support/sql.ts';

test.each([
  ['query timeout', 'outage'],
  ['idle transaction timeout', 'outage'],
  ['client_idle_timeout', 'outage'],
  ['suspend_timeout', 'outage'],
  ['server connection closed', 'outage'],
  ['client connections exceeded (max_db_client_connections)', 'outage'],
  ['pooler is shutting down', 'outage'],
  ['database "shop" is disabled', 'outage'],
  ['database removed', 'outage'],
  ['admin forced disconnect', 'outage'],
  ['no such database: shop', 'fatal'],
  ['unsupported startup parameter in options: statement_timeout', 'fatal'],
  ['password authentication failed', 'fatal'],
])("PgBouncer's '%s' is %s", (message, kind) => {
  expect(classify(Object.assign(new pg.DatabaseError(message, 0, 'error'), { code: '08P01' }))).toBe(kind);
});

describeWith(
  'a PostgreSQL table behind PgBouncer',
  ['postgres', 'pgbouncer'],
  (server, pooler) => {
    async function pooled(url: string, settings = '') {
      const address = new URL(url);
      const databases = `${settings}\n[databases]\n* = host=127.0.0.1 port=${address.port} user=postgres`;
      writeFileSync(join(pooler.process.folder, 'databases.ini'), databases);
      await pooler.process.restart();
      address.port = String(pooler.process.port);
      return sql(address.href);
    }

    test('a direct connection is not taken for a pooler', async () => {
      const pool = dialect.openPool(await server.database(), 1);
      onTestFinished(() => pool.close());
      const session = await pool.acquire({ lockTimeout: 1000, statementTimeout: undefined, create: false });
      session.release(false);
      expect(session.isPooled).toBe(false);
    });

    test('every row of chunks that follow each other closely is stored', async () => {
      const { url, query } = await sqlDatabase(server, 'CREATE TABLE t (id INT PRIMARY KEY)');
      const table = (await pooled(url)).table('t');
      const summary = await run(() => read(listSource(range(200).map((id) => ({ id }))), { chunk: 2 }).write(table));
      expect([summary.error, await query('SELECT count(*)::int FROM t')]).toEqual([undefined, [[200]]]);
    });

    test.each(['before', 'after'] as const)(
      'a server that the pooler loses just %s a COMMIT is an outage, which the marker settles',
      async (when) => {
        const { url, query } = await sqlDatabase(server, 'CREATE TABLE t (id INT)');
        let commits = 0;
        const proxy = await cuttingProxy(url, (sent) => sent.includes('COPY "t"') && ++commits === 2 && when);
        const table = (await pooled(proxy.url)).table('t');
        const summary = await run(() => read(listSource(range(3).map((id) => ({ id }))), { chunk: 1 }).write(table));
        expect([summary.error, summary.written, proxy.cuts]).toEqual([undefined, 3, 1]);
        expect((await query('SELECT id FROM t ORDER BY id')).flat()).toEqual([1, 2, 3]);
      },
    );

    test("the pooler's query_timeout is an outage", async () => {
      const { url } = await sqlDatabase(server, 'CREATE SEQUENCE tries');
      const slowOnce = "SELECT 1 AS id FROM pg_sleep(CASE nextval('tries') WHEN 1 THEN 5 ELSE 0 END)";
      const source = (await pooled(url, 'query_timeout = 1')).query(slowOnce, { key: ['id'] });
      const sink = listSink();
      const { error } = await run(() => read(source).write(sink));
      expect([error, sink.rows]).toEqual([undefined, [{ id: 1 }]]);
    });
  },
  { own: true },
);
