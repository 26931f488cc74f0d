import { setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { poll, PreciseDate, read } from 'millrace';
import { sql } from 'millrace/channels';
import { expect, onTestFinished, test, vi } from 'vitest';
import { cuttingProxy } from '../../support/proxy.ts';
import { capturedLog, deadLetters, listSink, listSource, range, run, start } from '../../support/flows.ts';
import { describeSqlServers, sinkContext } from '../../support/sql.ts';

const ids = (...all) => all.map((id) => ({ id }));

describeSqlServers((open, kind) => {
  const isPostgres = kind === 'postgres';
  const waiting = isPostgres
    ? "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    : "SELECT 1 FROM information_schema.processlist WHERE db = database() AND info LIKE 'UPDATE%' AND time > 0";

  test('values come out of a created table as they went in', async () => {
    const { table, query, readAll } = await open();
    const time = fc.integer({ min: -2e12, max: 1e14 });
    const values = fc.record(
      {
        big: fc.bigInt(2n ** 53n, 2n ** 63n - 1n),
        real: fc.double({ noNaN: true, noDefaultInfinity: true }).filter((number) => !Number.isInteger(number)),
        text: fc.string({ unit: 'binary' }).filter((text) => !text.includes('\0')),
        at: time.map((at) => new Date(at)),
        precise: fc.tuple(time, fc.integer({ min: 1, max: 999 })).map(([at, micro]) => new PreciseDate(at, micro)),
        bytes: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
        json: fc
          .tuple(fc.string(), fc.bigInt(2n ** 53n, 2n ** 62n))
          .map(([text, big]) => ({ list: [text, big, null] })),
      },
      { noNullPrototype: true },
    );
    const rows = fc.sample(values, { seed: 11, numRuns: 300 }).map((row, id) => ({ id, ...row }));
    for (const mode of ['insert', 'upsert', 'update']) {
      if (mode !== 'insert') await query('UPDATE t SET big = 0, text = NULL, at = NULL, bytes = NULL');
      const sink = table({ mode, key: ['id'], create: mode === 'insert' });
      expect(
        (await run(() => read(listSource(rows)).write(sink), { definition: { name: mode } })).error,
      ).toBeUndefined();
      const found = await readAll(table());
      expect(found).toEqual(rows);
      expect(found.map((row) => (row as { precise: Date }).precise.toJSON())).toEqual(
        rows.map((row) => row.precise.toJSON()),
      );
    }
  });

  test.each(['insert', 'upsert'])('a value that its column would change is refused by an %s', async (mode) => {
    const { table, load, letters, readAll } = await open(
      `CREATE TABLE t (id INT PRIMARY KEY, money DECIMAL(6, 2), code VARCHAR(3), at ${isPostgres ? 'timestamp' : 'DATETIME'}, day DATE)`,
    );
    const good = { id: 1, money: '1.500', code: 'abc', at: '2026-01-02T03:04:05+02:00', day: '2026-01-02' };
    const bad = [
      { money: '1.005' },
      { code: 'abcd' },
      { id: 2.5 },
      { id: '3x' },
      { code: '\ud800' },
      { day: '2026-02-30' },
    ];
    const rows = [good, ...bad.map((fields, at) => ({ id: 10 + at, ...fields }))];
    await load(rows, table({ mode, key: ['id'] }), { skip: { limit: 6 } });
    expect(await readAll(table())).toEqual([{ ...good, money: '1.50', at: new Date('2026-01-02T01:04:05Z') }]);
    expect(await letters()).toEqual(
      ['round to 2 decimal places', 'too long', '2.5', 'record 5', 'surrogate', '2026-02-30'].map((text) =>
        expect.stringContaining(text),
      ),
    );
  });

  test.each([300, 3000])('a bulk load in chunks of %i keeps text whole, and its refused rows too', async (chunk) => {
    const { table, load, readAll, store } = await open(
      'CREATE TABLE t (id INT PRIMARY KEY, text VARCHAR(60), money DECIMAL(6, 2), n DOUBLE PRECISION, day DATE)',
    );
    const texts = ['\\N', 'NULL', '', null, 'a\tb\\t\r\n', '\\.', 'é"\'', '😀\b\v\f', 'ü'.repeat(60)];
    const good = range(12_000).map((id) => ({
      id,
      text: texts[id % 9],
      money: '1.50',
      n: id / 8 - 9,
      day: '2026-01-02',
    }));
    const faults = [{ id: 5 }, { text: 'x'.repeat(61) }, { money: '12345.00' }, { day: 'soon' }, { money: '1.005' }];
    const bad = faults.map((fault, at) => ({ ...good[at], id: -1 - at, ...fault }));
    const rows = good.flatMap((row, at) => (at % 2300 === 2299 ? [bad[(at + 1) / 2300 - 1], row] : [row]));
    await load(rows, table(), { chunk, skip: { limit: 5 } });
    expect((await deadLetters(store)).map(({ message }) => message)).toEqual(bad);
    expect(JSON.stringify(await readAll(table())) === JSON.stringify(good)).toBe(true);
  });

  test('rows that follow a failed commit are not stored with it', async () => {
    const { table, load, query } = await open('CREATE TABLE t (id INT PRIMARY KEY)');
    const { error } = await load(ids(...range(5000).with(1700, 1)), table(), { chunk: 500 });
    expect(error?.message).toContain('list record 1701');
    expect(await query('SELECT count(*), max(id) FROM t')).toEqual([[1500, 1500]]);
  });

  test("a created table has the source's types, whatever its first rows hold", async () => {
    const { table, query, readAll } = await open(
      'CREATE TABLE t (id INT PRIMARY KEY, money DECIMAL(6, 2), part DOUBLE PRECISION, day DATE, doc JSON, note TEXT)',
    );
    const copy = () =>
      run(() => read(table()).write(table({ create: true, mode: 'upsert', key: ['id'] }, 'copy')), {
        definition: { identity: 'run' },
      });
    await copy();
    await query(`INSERT INTO t VALUES (1, 9.5, 2.5, '2026-01-02', '[1]', '')`);
    await copy();
    const [row] = await readAll(table());
    expect(await readAll(table({}, 'copy'))).toEqual([{ ...(row as object), money: expect.stringMatching(/^9.50+$/) }]);
    expect(await query("SELECT id FROM copy WHERE money < 10 AND day + INTERVAL '1' DAY = '2026-01-03'")).toEqual([
      [1],
    ]);
  });

  test('row 5 arrives once, though it commits after row 6 has been polled', async () => {
    const { table, query, session } = await open('CREATE TABLE t (id INT PRIMARY KEY)');
    const slow = await session();
    await slow('BEGIN; INSERT INTO t VALUES (5)');
    await query('INSERT INTO t VALUES (4), (6)');
    const sink = listSink();
    start(() => poll(table({ incremental: { by: 'id' } }), { every: 10 }).write(sink));
    await expect.poll(() => sink.rows).toEqual(ids(4, 6));
    await slow('COMMIT');
    await expect.poll(() => sink.rows).toEqual(ids(4, 6, 5));
    await query('INSERT INTO t VALUES (7)');
    await expect.poll(() => sink.rows).toEqual(ids(4, 6, 5, 7));
  });

  test('a row that another transaction has locked is left for a later claim', async () => {
    const { table, session, drain, received } = await open(
      'CREATE TABLE t (id INT PRIMARY KEY, state INT); INSERT INTO t VALUES (1, 0), (2, 0)',
    );
    await (
      await session()
    )('BEGIN; SELECT * FROM t WHERE id = 1 FOR UPDATE');
    await drain(table({ claim: { by: 'state', ready: 0, taken: 1, done: 2 } }));
    expect(received).toEqual([{ id: 2, state: 0 }]);
  });

  test('a deadlock is tried again', async () => {
    const { table, load, query, session } = await open(
      `CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (${range(50).join(', 0), (')}, 0)`,
    );
    const other = await session();
    // MySQL ends the smaller transaction, and PostgreSQL the one that has waited longer.
    await other('BEGIN; UPDATE t SET n = 1 WHERE id > 1');
    const job = load(
      [1, 2].map((id) => ({ id, n: 5 })),
      table({ mode: 'update', key: ['id'] }),
    );
    await expect.poll(() => query(waiting), { interval: 10 }).toHaveLength(1);
    await other('UPDATE t SET n = 1 WHERE id = 1; COMMIT');
    expect(await job).toMatchObject({ status: 'completed', written: 2 });
    expect((await query('SELECT n FROM t WHERE id < 4 ORDER BY id')).flat()).toEqual([5, 5, 1]);
  });

  test('a call that takes minutes is not cut off, and the log says what is waited for until it ends', async () => {
    const { table, session, query } = await open('CREATE TABLE t (id INT PRIMARY KEY, n INT)', { lockTimeout: '1h' });
    await query('INSERT INTO t VALUES (1, 0)');
    const { log, lines } = capturedLog();
    const writer = await table({ mode: 'update', key: ['id'] }).openWriter({ ...sinkContext(1), log });
    onTestFinished(() => writer.close(false));
    const other = await session();
    await other('BEGIN; UPDATE t SET n = 1');
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const committed = writer.commit([{ id: 1, n: 5 }], 1);
    while ((await query(waiting)).length === 0) await setTimeout(10);
    vi.advanceTimersByTime(270_000);
    await other('ROLLBACK');
    await committed;
    vi.advanceTimersByTime(600_000);
    const ages = lines.flatMap(
      ({ msg }) => /^still waiting for the database .*, after (\w+)/.exec(String(msg))?.[1] ?? [],
    );
    expect([ages, await query('SELECT n FROM t')]).toEqual([['1m', '2m', '4m'], [[5]]]);
  });

  test.each(['lockTimeout', 'statementTimeout'])(
    'a wait past %s is an outage, which makes no dead letter',
    async (name) => {
      const { table, session } = await open('CREATE TABLE t (id INT PRIMARY KEY)', { [name]: '300ms' });
      const other = await session();
      await other('BEGIN; INSERT INTO t VALUES (1)');
      const execution = start(() => read(listSource(ids(1)), { skip: { limit: 1 } }).write(table()));
      await expect.poll(() => execution.progress().waitingFor, { timeout: 8000 }).toMatch(/time/);
      await other('ROLLBACK');
      expect(await execution.finished).toMatchObject({ status: 'completed', written: 1, deadLetters: 0 });
    },
  );

  test.each(['before', 'after'] as const)(
    'a connection lost just %s a COMMIT is settled by the marker',
    async (when) => {
      const { url, query } = await open('CREATE TABLE t (id INT)');
      let commits = 0;
      // The first COMMIT is that of the marker's token.
      const proxy = await cuttingProxy(url, (sent) =>
        sent.includes('COMMIT\0') || sent.includes('COMMIT;') ? ++commits === 3 && when : false,
      );
      const summary = await run(() => read(listSource(ids(1, 2, 3)), { chunk: 1 }).write(sql(proxy.url).table('t')));
      expect([summary.written, proxy.cuts]).toEqual([3, 1]);
      expect((await query('SELECT id FROM t ORDER BY id')).flat()).toEqual([1, 2, 3]);
    },
  );

  test('a writer that stalls in the middle of its transaction is taken over', async () => {
    const { url, table, query } = await open('CREATE TABLE t (id INT PRIMARY KEY, memo TEXT)');
    const proxy = await cuttingProxy(url, (sent) => sent.includes('314159') && sent.indexOf('314159'));
    const stop = new AbortController();
    const stalled = await sql(proxy.url)
      .table('t')
      .openWriter({ ...sinkContext(1), signal: stop.signal });
    onTestFinished(() => stop.abort());
    stalled
      .commit(
        [
          { id: 7, memo: '' },
          { id: 8, memo: '314159' },
        ],
        1,
      )
      .catch(() => {});
    await expect.poll(() => proxy.cuts).toBe(1);
    await setTimeout(200);
    const current = await table().openWriter(sinkContext(2));
    await current.commit(ids(7), 1);
    await current.close(true);
    expect([current.marker, await query('SELECT id FROM t')]).toEqual([0, [[7]]]);
  });

  test('one bounded pool serves all channels of a URL', async () => {
    const { url, query } = await open('CREATE TABLE t (id INT)');
    const proxy = await cuttingProxy(url, () => false);
    const jobs = range(6).map((n) =>
      start(() => poll(listSource(ids(n))).write(sql(proxy.url, { poolSize: 2 }).table('t')), {
        definition: { name: `job-${n}` },
      }),
    );
    await expect.poll(() => query('SELECT count(*) FROM t')).toEqual([[6]]);
    expect(proxy.connections).toBe(2);
    for (const job of jobs) job.stop();
    await expect.poll(() => proxy.open).toBe(0);
  });

  test('a user who may not create the marker table is shown its DDL, and a missing right is not blamed on rows', async () => {
    const { url, query, store } = await open('CREATE TABLE t (id INT)');
    const name = new URL(url).pathname.slice(1).replace('millrace_test', 'user');
    await query(
      `CREATE USER ${name} ${isPostgres ? 'PASSWORD' : 'IDENTIFIED BY'} 'hunter22'; GRANT SELECT ON t TO ${name}`,
    );
    if (isPostgres) await query('REVOKE CREATE ON SCHEMA public FROM PUBLIC');
    onTestFinished(async () => {
      await query(`${isPostgres ? `DROP OWNED BY ${name};` : ''} DROP USER ${name}`);
    });
    const { log, lines } = capturedLog();
    const own =
      url.replace(/\/\/[^@]*@/, `//${name}:hunter22@`) + (kind === 'mysql' ? '?allowPublicKeyRetrieval=true' : '');
    const attempt = () =>
      run(() => read(listSource(ids(1)), { skip: { limit: 1 } }).write(sql(own).table('t')), { store, log });

    const { error } = await attempt();
    const ddl = /^ {2}CREATE TABLE.*\n.*/m.exec(error!.message)![0];
    await query(ddl.replace("<the job's user>", name));
    const denied = await attempt();
    expect(denied).toMatchObject({
      status: 'failed',
      deadLetters: 0,
      error: { message: expect.stringContaining('denied') },
    });
    await query(`GRANT INSERT ON t TO ${name}`);
    expect((await attempt()).written).toBe(1);
    const stored = await store.state.scan({ from: 'a', to: 'z' }, 100);
    expect(JSON.stringify([error, denied, lines, stored])).not.toContain('hunter22');
  });

  test('a full disk is not blamed on rows', async () => {
    const { table, load } = await open(
      isPostgres
        ? `CREATE TABLE t (id INT); CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE disk_full; END$$;
           CREATE TRIGGER fail BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fail()`
        : `CREATE TABLE t (id INT); CREATE TRIGGER fail BEFORE INSERT ON t FOR EACH ROW
           SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114, MESSAGE_TEXT = 'The table is full'`,
    );
    expect(await load(ids(1), table(), { skip: { limit: 9 } })).toMatchObject({
      status: 'failed',
      deadLetters: 0,
      error: { message: expect.stringContaining('full') },
    });
  });

  test('a table in another schema, and a view, can be written', async () => {
    const { url, table, query } = await open(
      'CREATE TABLE t (id INT, n INT DEFAULT 7); CREATE VIEW v AS SELECT id FROM t',
    );
    const schema = isPostgres ? 'public' : new URL(url).pathname.slice(1);
    for (const name of [`${schema}.t`, 'v']) await run(() => read(listSource(ids(1))).write(table({}, name)));
    expect((await query('SELECT * FROM t')).join(' ')).toBe('1,7 1,7');
  });

  test('a table with no key is refused as a source, and types that sort oddly are read whole', async () => {
    const type = isPostgres ? 'size' : "ENUM('small', 'large', 'huge')";
    const { table, readAll } = await open(
      `${isPostgres ? "CREATE TYPE size AS ENUM ('small', 'large', 'huge');" : ''} CREATE TABLE t (size ${type}, part FLOAT(24));
       INSERT INTO t VALUES ('small', 0.1), ('large', 0.2), ('huge', 0.7)`,
    );
    await expect(readAll(table())).rejects.toThrow('has no primary key');
    for (const by of ['size', 'part'])
      expect(await readAll(table({ incremental: { by } }), { chunk: 1 })).toEqual([
        { size: 'small', part: 0.1 },
        { size: 'large', part: 0.2 },
        { size: 'huge', part: 0.7 },
      ]);
  });
});

describeSqlServers(
  (open) => {
    test('arrays, domains, JSON and keys that are equal in another spelling', async () => {
      const { table, load, readAll, letters } = await open(
        `CREATE DOMAIN code AS varchar(2); CREATE TABLE t (id uuid PRIMARY KEY, c code, tags text[], grid bigint[], docs jsonb[], doc jsonb,
           n int GENERATED ALWAYS AS IDENTITY)`,
      );
      const id = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11';
      const row = {
        id,
        c: 'ab',
        tags: ['a"\\,{', null, 'NULL'],
        grid: [[1, 2n ** 60n]],
        docs: [[1], { a: 'b' }],
        doc: 'text',
      };
      const rows = [
        { ...row, id: id.toUpperCase(), doc: '{"a": 1}' },
        row,
        { ...row, id: id.replace('a', 'b'), c: 'abc' },
      ];
      await load(rows, table({ mode: 'upsert', key: ['id'] }), { skip: { limit: 1 } });
      expect(await readAll(table())).toEqual([{ ...row, n: expect.any(Number) }]);
      expect(await letters()).toEqual([expect.stringContaining('record 3: value too long')]);
    });
  },
  ['postgres'],
);

describeSqlServers(
  (open) => {
    test('a table with no transactions is refused, and so is a row that no packet can hold', async () => {
      const { table, load, query, letters } = await open(
        'CREATE TABLE old (id INT) ENGINE = MyISAM; CREATE TABLE t (id INT, b LONGTEXT)',
      );
      expect((await run(() => read(listSource(ids(1))).write(table({}, 'old')))).error?.message).toContain(
        'has no transactions',
      );
      const [[most]] = (await query('SELECT @@max_allowed_packet')) as number[][];
      await load(
        [
          { id: 1, b: 'x'.repeat(most) },
          { id: 2, b: 'x'.repeat(3e6) },
        ],
        table(),
        { skip: { limit: 1 } },
      );
      expect(await query('SELECT id, length(b) FROM t')).toEqual([[2, 3e6]]);
      expect(await letters()).toEqual([expect.stringContaining('max_allowed_packet')]);
    });
  },
  ['mariadb', 'mysql'],
);

test.each([
  ['oracle://me:hunter22@host/db', "but it is 'oracle://me:***@host/db'"],
  ['host=db password=hunter22', 'must be postgres://…, mysql://… or sqlite:PATH'],
  ['postgres://me:hunter22/x@host/db', 'Percent-encode'],
])('a URL that is no database is refused, with no password: %s', (url, message) => {
  expect(() => sql(url)).toThrow(message);
  expect(() => sql(url)).not.toThrow('hunter22');
});

test.each([
  [{ mode: 'delete' }, "mode 'delete' needs a key"],
  [{ newerBy: 'v' }, "newerBy needs mode 'upsert' or 'update' or 'delete', but the mode is 'insert'"],
  [{ mode: 'replace', scope: { day: undefined } }, 'scope.day must be a value'],
  [{ claim: { by: 'status', done: 'new' } }, 'three different statuses'],
])('options that make no sense together are refused (%#)', (options, message) => {
  expect(() => sql('sqlite:none.db').table('t', options as never)).toThrow(message);
});

describeSqlServers(
  (open) => {
    test.each([
      'database is not accepting commands to avoid wraparound data loss in database "shop"',
      'multixact "members" limit exceeded',
    ])('a server that says %s is waited for, and no row is blamed', async (message) => {
      const { table, query, load } = await open(
        `CREATE TABLE t (id INT); CREATE SEQUENCE tries;
       CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
         IF nextval('tries') <= 2 THEN RAISE program_limit_exceeded USING MESSAGE = '${message}'; END IF;
         RETURN NEW;
       END$$;
       CREATE TRIGGER fail BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fail()`,
      );
      expect(await load(ids(1), table(), { skip: { limit: 9 } })).toMatchObject({
        status: 'completed',
        deadLetters: 0,
      });
      expect(await query('SELECT id FROM t')).toEqual([[1]]);
    });
  },
  ['postgres'],
);
