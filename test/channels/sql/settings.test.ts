import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { read } from 'millrace';
import { sql } from 'millrace/channels';
import { expect, onTestFinished, test } from 'vitest';
import { capturedLog, listSink, listSource, run } from '../../support/flows.ts';
import { folder } from '../../support/folder.ts';
import { describeWith } from '../../support/servers.ts';
import { describeSql, describeSqlServers, sqlDatabase } from '../../support/sql.ts';

test.each([
  'mysql://db/shop?sslmode=require',
  'mysql://db/shop?sslaccept=strict',
  'mysql://db/shop?ssl=true',
  'mysql://db/shop?decimalNumbers=true',
  'mysql://db/shop?resetOnRelease=true',
  'postgres://db/shop?ssl-mode=require',
  'postgres://db/shop?sslMode=require',
  'postgres://db/shop?ssl=require',
  'postgres://db/shop?schema=sales',
  'postgres://db/shop?currentSchema=sales',
])('a setting that the driver would pass over, or that would change values, is refused: %s', (url) => {
  expect(() => sql(url)).toThrow(`has a setting ${/\?(.*)=/.exec(url)![1]} that can't be followed`);
});

test.each([
  ['postgres://db/shop?port=5433&schema=public&application_name=ssl', 'postgres://db:5433/shop'],
  ['mysql://localhost/shop?socketPath=/run/b.sock', 'mysql:///run/b.sock:3306/shop'],
])('a database is known by where its driver connects: %s', (url, location) => {
  expect(sql(url).table('t').identity).toContain(location);
});

describeSqlServers((open, kind) => {
  test('a server whose Unix socket is gone is waited for', async () => {
    const { url, query } = await open('CREATE TABLE t (id INT PRIMARY KEY)');
    const socket = folder().path('.s.PGSQL.5432');
    const local = new URL(url);
    const port = Number(local.port);
    local.port = '';
    local.search = kind === 'postgres' ? `host=${socket.replace(/\/[^/]*$/, '')}` : `socketPath=${socket}`;
    const { log, lines } = capturedLog();
    const job = run(() => read(listSource([{ id: 1 }])).write(sql(local.href).table('t')), { log });
    await expect.poll(() => JSON.stringify(lines)).toContain('ENOENT');
    const relay = createServer((client) => pipeline(client, connect(port, '127.0.0.1'), client, () => {}));
    onTestFinished(() => void relay.close());
    relay.listen(socket);
    expect((await job).error).toBeUndefined();
    expect(await query('SELECT id FROM t')).toEqual([[1]]);
  });

  test('a statementTimeout longer than a timer can be is not over at once', async () => {
    const { db, readAll } = await open(undefined, { statementTimeout: '400d' });
    const slow = `SELECT 1 AS id WHERE ${kind === 'postgres' ? 'pg_sleep' : 'sleep'}(0.05) IS NOT NULL`;
    expect(await readAll(db.query(slow, { key: ['id'] }))).toEqual([{ id: 1 }]);
  });

  test.each(['insert', 'upsert'])(
    'text that a decimal would round is refused in any spelling, by an %s',
    async (mode) => {
      const { table, load, letters, query } = await open('CREATE TABLE t (id INT PRIMARY KEY, money DECIMAL(6, 2))');
      const rows = ['1e-7', '1.005 ', '1005E-3', '1.005e1', '1200e-4'].map((money, id) => ({ id, money }));
      await load(rows, table({ mode, key: ['id'] }), { skip: { limit: 3 } });
      expect((await query('SELECT money FROM t ORDER BY id')).flat()).toEqual(['10.05', '0.12']);
      expect(await letters()).toEqual(Array(3).fill(expect.stringContaining('round to 2 decimal places')));
    },
  );
});

describeSql((open) => {
  test('half of a surrogate pair is a bad record', async () => {
    const { table, load, letters, query } = await open('CREATE TABLE t (name TEXT)');
    await load([{ name: 'a\ud83d' }, { name: '😀' }], table(), { skip: { limit: 1 } });
    expect(await query('SELECT name FROM t')).toEqual([['😀']]);
    expect(await letters()).toEqual([expect.stringContaining('surrogate')]);
  });
});

describeSqlServers(
  (open) => {
    test.each([
      'CREATE UNLOGGED TABLE t (id INT PRIMARY KEY)',
      'CREATE TABLE t (id INT PRIMARY KEY) PARTITION BY RANGE (id); CREATE UNLOGGED TABLE part PARTITION OF t DEFAULT',
    ])('a table that a crash of its server would empty is read, but not written: %s', async (ddl) => {
      const { table, load, readAll } = await open(`${ddl}; INSERT INTO t VALUES (1)`);
      expect((await load([{ id: 2 }], table())).error?.message).toContain('SET LOGGED');
      expect(await readAll(table())).toEqual([{ id: 1 }]);
    });

    test('text is not rounded to a negative scale', async () => {
      const { table, load, query } = await open('CREATE TABLE t (n numeric(5, -2))');
      await load([{ n: '1234' }, { n: '1300' }], table(), { skip: { limit: 1 } });
      expect(await query('SELECT n FROM t')).toEqual([['1300']]);
    });

    test('an interval is read in the style that every server reads alike', async () => {
      const { url, readAll } = await open(
        "CREATE TABLE t (id INT PRIMARY KEY, lag interval); INSERT INTO t VALUES (1, '-1 day -2 hours')",
      );
      expect(await readAll(sql(`${url}?options=-cintervalstyle=sql_standard`).table('t'))).toEqual([
        { id: 1, lag: '-1 days -02:00:00' },
      ]);
    });
  },
  ['postgres'],
);

describeSqlServers(
  (open) => {
    test.each(['insert', 'upsert', 'update', 'delete'])(
      "a key that its column's character set lacks is a bad record in an %s",
      async (mode) => {
        const { table, load, letters } = await open(
          "CREATE TABLE t (name VARCHAR(9) PRIMARY KEY, n INT, other INT UNIQUE) CHARACTER SET latin1; INSERT INTO t VALUES ('é', 0, 0)",
        );
        const rows = [
          { name: '😀', n: 1 },
          { name: mode === 'insert' ? 'ü' : 'é', n: 1 },
        ];
        expect((await load(rows, table({ mode, key: ['name'] }), { skip: { limit: 1 } })).error).toBeUndefined();
        expect(await letters()).toEqual([expect.stringContaining('record 1')]);
      },
    );

    test('a row that is too large for its page is a bad record', async () => {
      const names = 'abcdefghijklm'.split('');
      const { table, load, letters } = await open(
        `SET innodb_strict_mode = 0; CREATE TABLE t (${names.map((name) => `${name} TEXT`).join()}) ROW_FORMAT = COMPACT`,
      );
      const rowOf = (text) => Object.fromEntries(names.map((name) => [name, text]));
      const { error } = await load([rowOf('x'.repeat(1000)), rowOf('x')], table(), { skip: { limit: 1 } });
      expect([error, await letters()]).toEqual([undefined, [expect.stringContaining('record 1: Row size too large')]]);
    });
  },
  ['mariadb', 'mysql'],
);

describeWith(
  'a server with settings of its own',
  ['mysql'],
  (server) => {
    test('ssl-mode encrypts, and checks what it says', async () => {
      const { url, readAll } = await sqlDatabase(server);
      const cipher =
        "SELECT 1 AS id, variable_value <> '' AS tls FROM performance_schema.session_status WHERE variable_name = 'Ssl_cipher'";
      const isEncrypted = async (settings, host = '127.0.0.1') =>
        (
          (await readAll(sql(`${url.replace('127.0.0.1', host)}?${settings}`).query(cipher, { key: ['id'] })))[0] as {
            tls: number;
          }
        ).tls;
      const ca = `ssl-ca=${server.process.folder}/data/ca.pem`;
      expect(await isEncrypted('ssl-mode=DISABLED')).toBe(0);
      expect(await isEncrypted('ssl-mode=REQUIRED')).toBe(1);
      expect(await isEncrypted(`ssl-mode=verify_ca&${ca}`)).toBe(1);
      const stranger = ca.replace('ca.pem', 'client-cert.pem');
      await expect(isEncrypted(`ssl-mode=VERIFY_CA&${stranger}`)).rejects.toThrow('certificate');
      await expect(isEncrypted(ca, 'localhost')).rejects.toThrow('does not match');
      await expect(isEncrypted(ca)).rejects.toThrow("needs the host's name");
      await expect(isEncrypted('ssl-mode=VERIFY_CA')).rejects.toThrow('needs ssl-ca');
      await expect(isEncrypted('ssl-mode=PREFERRED')).rejects.toThrow('must be one of');
      await expect(isEncrypted(`${ca}.typo`)).rejects.toThrow('ca.pem.typo');
    });

    test("its character set, row limit and chained transactions don't reach a job's sessions", async () => {
      const { url, query, readAll } = await sqlDatabase(
        server,
        `CREATE TABLE t (id INT PRIMARY KEY, name TEXT); INSERT INTO t VALUES (1, 'é😀');
         CREATE USER plain; GRANT SELECT, INSERT, UPDATE, CREATE ON *.* TO plain;
         SET GLOBAL init_connect = 'SET NAMES utf8mb3', GLOBAL sql_select_limit = 1, GLOBAL completion_type = 'CHAIN'`,
      );
      onTestFinished(async () => {
        await query(
          "SET GLOBAL init_connect = '', GLOBAL sql_select_limit = DEFAULT, GLOBAL completion_type = DEFAULT",
        );
      });
      const table = sql(url.replace('root@', 'plain@')).table('t');
      expect((await run(() => read(listSource([{ id: 2, name: 'ü🙂' }])).write(table))).error).toBeUndefined();
      expect(await readAll(table)).toEqual([
        { id: 1, name: 'é😀' },
        { id: 2, name: 'ü🙂' },
      ]);
    });

    test('a connection that is lost while TLS is agreed on is an outage', async () => {
      const { url, readAll } = await sqlDatabase(
        server,
        'CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)',
      );
      let connections = 0;
      const relay = createServer((client) => {
        if (++connections === 1) client.once('data', () => client.destroy());
        pipeline(client, connect(server.process.port, '127.0.0.1'), client, () => {});
      });
      onTestFinished(() => void relay.close());
      await once(relay.listen(0, '127.0.0.1'), 'listening');
      const relayed = url.replace(`:${server.process.port}/`, `:${(relay.address() as AddressInfo).port}/`);
      expect(await readAll(sql(`${relayed}?ssl-mode=REQUIRED`).table('t'))).toEqual([{ id: 1 }]);
    });

    test('offline mode is waited out', async () => {
      const { url, query } = await sqlDatabase(
        server,
        'CREATE TABLE t (id INT PRIMARY KEY); CREATE USER patient; GRANT SELECT ON *.* TO patient; SET GLOBAL offline_mode = ON',
      );
      const { log, lines } = capturedLog();
      const job = run(() => read(sql(url.replace('root@', 'patient@')).table('t')).write(listSink()), { log });
      await expect.poll(() => JSON.stringify(lines)).toContain('offline mode');
      await query('SET GLOBAL offline_mode = OFF');
      expect((await job).error).toBeUndefined();
    });
  },
  { own: true },
);
