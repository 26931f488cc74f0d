import Database from 'better-sqlite3';
import { poll, read } from 'millrace';
import { csv, sql } from 'millrace/channels';
import { expect, test } from 'vitest';
import { deadLetters, listSink, listSource, range, run, start, testStore } from '../support/flows.ts';
import { exec, folder, query } from '../support/folder.ts';

function database(ddl?) {
  const path = folder().path('data.db');
  if (ddl) exec(path, ddl);
  return { path, table: (options?, name = 't') => sql(`sqlite:${path}`).table<unknown>(name, options) };
}

test('a created table keeps every value whole, under any names', async () => {
  const { path, table } = database();
  const row = {
    'a "b"; --': 1,
    big: 2n ** 62n + 1n,
    money: '0.10',
    zip: '007',
    real: 0.5,
    yes: true,
    at: new Date(0),
    bytes: Buffer.from([1]),
    json: { a: [1] },
    none: null,
  };
  await run(() => read(listSource([row])).write(table({ create: true }, 'my "table"')));
  const sink = listSink();
  await run(() => read(table({}, 'my "table"')).write(sink));
  expect(sink.rows).toEqual([{ ...row, yes: 1, at: '1970-01-01T00:00:00.000Z', json: '{"a":[1]}' }]);
  expect(query(path, `SELECT typeof("a ""b""; --"), typeof(money) FROM "my ""table"""`)).toEqual([['integer', 'text']]);
});

test("a table is created from the source's declared columns, even with no rows", async () => {
  const { path, table } = database();
  const file = folder().write('in.csv', 'id,amount\n');
  await run(() =>
    read(csv(file, { columns: { id: 'integer', amount: 'decimal?' } })).write(table({ create: true, key: ['id'] })),
  );
  expect(query(path, "SELECT name, type, pk FROM pragma_table_info('t')")).toEqual([
    ['id', 'INTEGER', 1],
    ['amount', 'TEXT', 0],
  ]);
});

test('a bulk load with rows of many shapes and refused rows stores exactly the rest', async () => {
  const { path, table } = database(
    "CREATE TABLE t (id INTEGER PRIMARY KEY, text TEXT DEFAULT 'none', extra, CHECK (id % 25000 <> 0))",
  );
  const store = await testStore();
  const rowOf = (id) =>
    id % 997 === 0
      ? { extra: Buffer.from([id % 256]), id }
      : { id, text: id % 3 ? `é😀${id}` : id, extra: id % 2 ? null : id };
  await run(
    () =>
      read(listSource(range(150_000)), { chunk: 6554, skip: { limit: 6 } })
        .transform(rowOf)
        .write(table()),
    { store },
  );
  const expected = range(150_000)
    .filter((id) => id % 25_000 !== 0)
    .map(rowOf)
    .map(({ id, text = 'none', extra }) => [id, String(text), extra]);
  expect(JSON.stringify(query(path, 'SELECT * FROM t')) === JSON.stringify(expected)).toBe(true);
  expect((await deadLetters(store)).map(({ place }) => place)).toEqual(
    range(6).map((n) => `list record ${n * 25_000}`),
  );
});

test('a value that its column would change is refused, and a rollback clause commits nothing early', async () => {
  const { path, table } = database('CREATE TABLE t (id INTEGER UNIQUE ON CONFLICT ROLLBACK, n DECIMAL(30, 2))');
  const store = await testStore();
  const rows = [
    { id: 1, n: '12.50' },
    { id: 1, n: 1 },
    { id: 2, n: '12345678901234567.89' },
    { id: 3, n: NaN },
    { id: 4, n: 2n ** 64n },
    'text',
    { id: 5, n: 5 },
  ];
  await run(() => read(listSource(rows), { skip: { limit: 5 } }).write(table()), { store });
  expect(query(path, 'SELECT * FROM t')).toEqual([
    [1, 12.5],
    [5, 5],
  ]);
  expect((await deadLetters(store)).map(({ error }) => error.message)).toEqual(
    ['UNIQUE constraint failed: t.id', 'would round to 15 digits', 'n is NaN', 'too large', 'must be an object'].map(
      (text) => expect.stringContaining(text),
    ),
  );
});

test('a database that is not there is named', async () => {
  const { error } = await run(() => read(listSource([{ id: 1 }])).write(database().table()));
  expect(error?.message).toContain('there is no database');
});

test('a locked database is waited for', async () => {
  const { path, table } = database('CREATE TABLE t (n)');
  const locker = new Database(path).exec('BEGIN IMMEDIATE');
  const execution = start(() => read(listSource([{ n: 1 }])).write(table()));
  await expect.poll(() => execution.progress().waitingFor).toContain('locked');
  locker.close();
  expect(await execution.finished).toMatchObject({ status: 'completed', written: 1 });
});

test.each(['', 'WITHOUT ROWID'])(
  'polling by a column that repeats gets each row once, with all digits: %s',
  async (kind) => {
    const { path, table } = database(`CREATE TABLE t (id TEXT PRIMARY KEY, at INTEGER NOT NULL) ${kind}`);
    const store = await testStore();
    const sink = listSink<{ id: string }>();
    const add = (ids, at) => exec(path, ids.map((id) => `INSERT INTO t VALUES ('${id}', ${at});`).join(''));
    const drain = () =>
      run(() => poll(table({ incremental: { by: 'at' } }), { pageSize: 2 }).write(sink as never), {
        store,
        drain: true,
      });
    add(['d'], 2n ** 60n + 1n);
    add(['a', 'b', 'c'], 2n ** 60n);
    await drain();
    add(['e'], 2n ** 60n + 1n);
    await drain();
    expect(sink.rows.map(({ id }) => id).join('')).toBe('abcde');
    expect(sink.rows[4]).toEqual({ id: 'e', at: 2n ** 60n + 1n });
  },
);

test('a row that the cursor could never reach is an error, not a gap', async () => {
  const { table } = database('CREATE TABLE t (id INTEGER PRIMARY KEY, at); INSERT INTO t VALUES (1, 5), (2, NULL)');
  const errorOf = async (options) =>
    (await run(() => poll(table(options)).write(listSink()), { drain: true })).error?.message;
  expect(await errorOf({ incremental: { by: 'at' } })).toContain('t row 2 has no at');
  expect(await errorOf({})).toContain("incremental: { by: 'id' }");
});

test('a row that gets the value at which the cursor stands is still delivered, once', async () => {
  const { path, table } = database(
    'CREATE TABLE t (id INTEGER PRIMARY KEY, at); INSERT INTO t VALUES (1, 1), (2, 1), (3, 5), (4, 5)',
  );
  const store = await testStore();
  const sink = listSink<{ id: number }>();
  const drain = () =>
    run(() => poll(table({ incremental: { by: 'at' } }), { pageSize: 1 }).write(sink as never), { store, drain: true });
  await drain();
  exec(path, 'UPDATE t SET at = 5 WHERE id < 3; INSERT INTO t VALUES (5, 6)');
  await drain();
  await drain();
  expect(sink.rows.map(({ id }) => id)).toEqual([1, 2, 3, 4, 5, 1, 2]);
});

test('thousands of rows with one cursor value come once each', async () => {
  const { table } = database(
    'CREATE TABLE t AS WITH RECURSIVE n(id) AS (SELECT 1 UNION SELECT id + 1 FROM n LIMIT 3000) SELECT id, id / 2500 AS at FROM n',
  );
  const sink = listSink<{ id: number }>();
  await run(() => poll(table({ incremental: { by: 'at' } }), { pageSize: 300 }).write(sink as never), { drain: true });
  expect(sink.rows.map(({ id }) => id)).toEqual(range(3000));
});

test('a table whose rows VACUUM has renumbered is refused', async () => {
  const { path, table } = database("CREATE TABLE t (v); INSERT INTO t VALUES ('a'), ('b'), ('c'), ('d')");
  const store = await testStore();
  const sink = listSink();
  const failAtC = (row) => row.v !== 'c' || Promise.reject(new Error('c'));
  const copy = () => run(() => read(table(), { chunk: 2 }).filter(failAtC).write(sink), { store });
  await copy();
  exec(path, "DELETE FROM t WHERE v = 'a'; VACUUM");
  expect((await copy()).error?.message).toContain('renumbered by VACUUM');
});

test('a column whose type was guessed from the first rows refuses text that it would change', async () => {
  const { error } = await run(() =>
    read(listSource([{ zip: 12_345 }, { zip: '01234' }]), { chunk: 1 }).write(database().table({ create: true })),
  );
  expect(error?.message).toContain("zip is the text '01234', which its numeric column would turn into 1234");
});

test('rows that a bulk commit had let go of come back whole as dead letters', async () => {
  const { path, table } = database(
    'CREATE TABLE t (id INTEGER CHECK (id % 50000 <> 0), text TEXT, big INTEGER, at TEXT)',
  );
  const store = await testStore();
  const rowOf = (id) => ({
    id,
    text: id % 2 ? null : `é😀${id}`,
    big: 2n ** 60n,
    at: id > 250_000 ? new Date(id) : '',
  });
  await run(
    () =>
      read(listSource(range(300_000)), { skip: { limit: 6 } })
        .transform(rowOf)
        .write(table()),
    { store },
  );
  expect((await deadLetters(store)).map(({ message }) => message)).toEqual(range(6).map((n) => rowOf(n * 50_000)));
  expect(query(path, 'SELECT count(DISTINCT id), count(*), count(text) FROM t')).toEqual([[299_994, 299_994, 149_994]]);
});

test('such a column also refuses long text that it would change, and takes a long whole number', async () => {
  const { path, table } = database();
  const rows = [{ n: 1 }, { n: '0000000000001234' }, { n: '1234567890123.50' }, { n: '9007199254740993' }];
  const summary = await run(() =>
    read(listSource(rows), { chunk: 1, skip: { limit: 2 } }).write(table({ create: true })),
  );
  expect([summary.deadLetters, query(path, 'SELECT CAST(n AS TEXT) FROM t').flat()]).toEqual([
    2,
    ['1', '9007199254740993'],
  ]);
});
