import fc from 'fast-check';
import { read } from 'millrace';
import { csv } from 'millrace/channels';
import { expect, test } from 'vitest';
import { listSource, range, run } from '../../support/flows.ts';
import { folder } from '../../support/folder.ts';
import { describeSql, describeSqlServers, sinkContext } from '../../support/sql.ts';

const containing = (...texts) => texts.map((text) => expect.stringContaining(text));

describeSql((open, kind) => {
  test('names and values stay text, whatever is in them', async () => {
    const { table, load, readAll } = await open();
    const name = 'my "table" `x`; --';
    const rows = ["'); DROP TABLE t; --", '\\', '\\N', 'a\tb\r\nc', '\\.', '"{,}', 'NULL', '', '? $1 :id', 'é😀'].map(
      (text, id) => ({ id, 'a "b" `c`?; --': text }),
    );
    await load(rows, table({ create: true, key: ['id'] }, name));
    expect(await readAll(table({}, name))).toEqual(rows);
    const reversed = rows.map((row, at) => ({ ...rows.at(-1 - at)!, id: row.id }));
    await run(() => read(listSource(reversed)).write(table({ mode: 'upsert', key: ['id'] }, name)));
    expect(await readAll(table({}, name))).toEqual(reversed);
  });

  test('the last row with a key wins, however the key is spelled', async () => {
    const { table, load, query } = await open(
      'CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT NOT NULL); INSERT INTO t VALUES (2, 0, 0)',
    );
    await load(
      ['2', 2, '2'].map((id, a) => ({ id, a })),
      table({ mode: 'upsert', key: ['id'] }),
    );
    expect(await query('SELECT a FROM t')).toEqual([[2]]);
  });

  test('6,554 rows of 10 columns are stored in one transaction', async () => {
    const columns = range(10).map((n) => `c${n}`);
    const { table, load, query } = await open(`CREATE TABLE t (${columns.join(' INT, ')} INT, UNIQUE (c1))`);
    const rows = range(6554).map((n) => Object.fromEntries(columns.map((column) => [column, n])));
    await load(rows, table({ mode: 'upsert', key: ['c1'] }), { chunk: 6554 });
    expect(await query('SELECT count(DISTINCT c10), min(c5), max(c5) FROM t')).toEqual([[6554, 1, 6554]]);
    expect(await query('SELECT sequence FROM millrace_markers')).toEqual([[1]]);
  });

  test('when the second of two writes fails, a rerun leaves ten rows', async () => {
    const { table, load, query } = await open('CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (7)');
    const rows = range(10).map((id) => ({ id }));
    expect((await load(rows, table(), { chunk: 5 })).error?.message).toContain('list record 7, at write');
    await query('DELETE FROM t WHERE id = 7');
    expect(await load(rows, table(), { chunk: 5 })).toMatchObject({ status: 'completed', written: 5 });
    expect((await query('SELECT id FROM t ORDER BY id')).flat()).toEqual(range(10));
  });

  test('refused rows are named by their source line, the rest are stored, and no function runs again', async () => {
    const { table, query, store, letters } = await open(
      'CREATE TABLE t (id INT PRIMARY KEY, code VARCHAR(3) NOT NULL CHECK (length(code) <= 3))',
    );
    const lines = range(2000).map(
      (id) => `${id === 1500 ? 3 : id},${id === 700 ? 'too long' : id === 701 ? '' : 'ok'}`,
    );
    const file = folder().write('in.csv', `id,code\n${lines.join('\n')}`);
    let calls = 0;
    const summary = await run(
      () =>
        read(csv(file, { columns: { id: 'integer', code: 'text?' } }), { chunk: 2000, skip: { limit: 3 } })
          .filter(() => ++calls)
          .write(table()),
      { store },
    );
    expect([summary.written, calls]).toEqual([1997, 2000]);
    expect(await letters()).toEqual([
      expect.stringMatching(/in.csv line 701: .*code/),
      expect.stringMatching(/in.csv line 702: .*code/),
      expect.stringMatching(/in.csv line 1501: .*(?:unique|duplicate)/i),
    ]);
    expect(await query('SELECT count(*), max(sequence) FROM t, millrace_markers')).toEqual([[1997, 1]]);
  });

  test('a broken foreign key names its row', async () => {
    const deferred = /sqlite|postgres/.test(kind) ? 'DEFERRABLE INITIALLY DEFERRED' : '';
    const { table, load, query, letters } = await open(
      `CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (1);
       CREATE TABLE t (id INT, p INT, FOREIGN KEY (p) REFERENCES p (id) ${deferred})`,
    );
    await load(
      [1, 2, 1].map((p, id) => ({ id, p })),
      table(),
      { skip: { limit: 1 } },
    );
    expect(await letters()).toEqual([expect.stringMatching(/list record 2: .*foreign key/i)]);
    expect((await query('SELECT id FROM t ORDER BY id')).flat()).toEqual([0, 2]);
  });

  test('an absent field gets its default, a null does not, and fields may come in any order or case', async () => {
    const { table, load, query } = await open("CREATE TABLE t (id INT, a INT, b VARCHAR(9) DEFAULT 'default')");
    const rows = [{ id: 1, a: 1 }, { ID: 2 }, { b: null, id: 3 }, { a: 4, b: 'b', id: 4 }, { id: 5, b: undefined }];
    await load(rows, table());
    expect(await query('SELECT * FROM t ORDER BY id')).toEqual([
      [1, 1, 'default'],
      [2, null, 'default'],
      [3, null, null],
      [4, 4, 'b'],
      [5, null, 'default'],
    ]);
  });

  test.each([
    ['CREATE TABLE other (a INT)', {}, 'there is no table t in'],
    ['CREATE TABLE t (a INT)', {}, "has no column for the field 'id'. It has a"],
    ['CREATE TABLE t (a INT, id INT GENERATED ALWAYS AS (a + 1) STORED)', {}, "computes its column 'id'"],
    ['CREATE TABLE t (id INT)', { mode: 'upsert', key: ['id'] }, 'needs a primary key or a unique index on id'],
    ['CREATE TABLE t (id INT, a INT, UNIQUE (id, a))', { mode: 'upsert', key: ['id'] }, 'a unique index on id'],
  ])('a fault of the whole sink is never blamed on rows (%#)', async (ddl, options, message) => {
    const { table, load } = await open(ddl);
    expect(await load([{ id: 1 }], table(options), { skip: { limit: 9 } })).toMatchObject({
      status: 'failed',
      deadLetters: 0,
      error: { message: expect.stringContaining(message) },
    });
  });

  test('a field with no column can be ignored, or kept in a JSON column', async () => {
    const { table, readAll } = await open(
      `CREATE TABLE t (id INT PRIMARY KEY, rest ${kind === 'sqlite' ? 'TEXT' : 'JSON'})`,
    );
    const write = (row, unknownFields) => run(() => read(listSource([row])).write(table({ unknownFields })));
    await write({ id: 1, colour: 'red' }, 'ignore');
    await write({ id: 2, colour: 'red', rest: { size: 2 } }, { into: 'rest' });
    const rest = { size: 2, colour: 'red' };
    expect(await readAll(table())).toEqual([
      { id: 1, rest: null },
      { id: 2, rest: kind === 'sqlite' ? JSON.stringify(rest) : rest },
    ]);
  });

  test('an upsert never matches through another unique index', async () => {
    const { table, load, query, letters } = await open(
      "CREATE TABLE t (id INT PRIMARY KEY, email VARCHAR(9) UNIQUE, n INT); INSERT INTO t VALUES (1, 'a', 0)",
    );
    const rows = [
      { id: 2, email: 'a', n: 2 },
      { id: 3, email: 'c', n: 3 },
      { id: 1, email: 'a', n: 1 },
      { id: 3, email: 'd', n: 4 },
    ];
    await load(rows, table({ mode: 'upsert', key: ['id'] }), { skip: { limit: 1 } });
    expect(await query('SELECT * FROM t ORDER BY id')).toEqual([
      [1, 'a', 1],
      [3, 'd', 4],
    ]);
    expect(await letters()).toEqual([expect.stringMatching(/list record 1: .*email/)]);
  });

  test('an upsert may leave out a required column of a row that is there, but not of a new one', async () => {
    const { table, load, query, letters } = await open(
      "CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(9) NOT NULL, n INT); INSERT INTO t VALUES (1, 'kept', 0)",
    );
    await load(
      [{ id: 1, n: 5 }, { id: 2, n: 5 }, { id: 1 }, { id: null, n: 1 }],
      table({ mode: 'upsert', key: ['id'] }),
      {
        skip: { limit: 2 },
      },
    );
    expect(await query('SELECT * FROM t')).toEqual([[1, 'kept', 5]]);
    expect(await letters()).toEqual([expect.stringMatching(/record 2: .*name/), 'list record 4: the key id is null']);
  });

  test.each([
    ['upsert', undefined, ''],
    ['upsert', 'v', ''],
    ['upsert', 'v', ', other INT UNIQUE'],
    ['update', 'v', ''],
    ['update', undefined, ''],
    ['delete', 'v', ''],
    ['delete', undefined, ''],
  ])('%s by version %s equals writing the rows one by one%s', async (mode, newerBy, more) => {
    const { table, query } = await open(
      `CREATE TABLE t (k INT, j VARCHAR(9), v INT, a INT, b INT${more}, PRIMARY KEY (k, j))`,
    );
    const cell = fc.option(fc.nat(9));
    const key = { k: fc.nat(2), j: fc.constantFrom('x', 'y') };
    const row = fc.record({ ...key, v: fc.nat(3), a: cell, b: cell }, { requiredKeys: ['k', 'j', 'v'] });
    const property = fc.asyncProperty(fc.array(row, { maxLength: 25, size: 'max' }), async (rows) => {
      await query("DELETE FROM t; INSERT INTO t (k, j, v, a, b) VALUES (0, 'x', 2, 7, 7), (1, 'y', NULL, 7, 7)");
      const model = new Map<string, Record<string, unknown>>([
        ['0x', { k: 0, j: 'x', v: 2, a: 7, b: 7 }],
        ['1y', { k: 1, j: 'y', v: null, a: 7, b: 7 }],
      ]);
      for (const given of rows) {
        const id = given.k + given.j;
        const stored = model.get(id);
        if (newerBy && Number(stored?.v) > given.v) continue;
        if (mode === 'delete') model.delete(id);
        else if (stored || mode === 'upsert') model.set(id, { a: null, b: null, ...stored, ...given });
      }
      const sink = table({ mode, key: ['k', 'j'], newerBy, missing: mode === 'update' ? 'ignore' : undefined });
      expect((await run(() => read(listSource(rows), { chunk: 15 }).write(sink))).error).toBeUndefined();
      expect(await query('SELECT k, j, v, a, b FROM t ORDER BY k, j')).toEqual(
        [...model.keys()].toSorted().map((id) => ['k', 'j', 'v', 'a', 'b'].map((name) => model.get(id)![name])),
      );
    });
    await fc.assert(property, { seed: 3, numRuns: 15 });
  });

  test('an update of a row that is not there is a bad record, and one that changes nothing is not', async () => {
    const { table, load, letters } = await open(
      'CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 5)',
    );
    await load(
      [1, 2].map((id) => ({ id, n: 5 })),
      table({ mode: 'update', key: ['id'] }),
      { skip: { limit: 1 } },
    );
    expect(await letters()).toEqual(['list record 2: t has no row with id 2 to update']);
  });

  test('a number as the key of a text column matches only its own text', async () => {
    const { table, load, query } = await open(
      "CREATE TABLE t (code VARCHAR(9)); INSERT INTO t VALUES ('0'), ('abc'), ('00')",
    );
    await load([{ code: 0, other: 'field' }], table({ mode: 'delete', key: ['code'] }));
    expect((await query('SELECT code FROM t ORDER BY code')).flat()).toEqual(['00', 'abc']);
  });

  test("a statement of the user's commits with the marker, and takes its values from the message", async () => {
    const { db, load, query, letters } = await open(
      "CREATE TABLE t (id INT, n INT CHECK (n < 10), note TEXT); INSERT INTO t VALUES (1, 0, '')",
    );
    const statement = db.statement("UPDATE t SET n = n + :n, note = ':n; ?' /* :no */ WHERE id = :id -- :no");
    await load([{ id: 1, n: 4 }, { id: 1, n: 7 }, { id: 1 }, { id: 1, n: 5 }], statement, { skip: { limit: 2 } });
    expect(await query('SELECT n, note FROM t')).toEqual([[9, ':n; ?']]);
    expect(await letters()).toEqual(
      containing('list record 2', 'list record 3: the SQL names :n, but there is no value'),
    );
    const two = db.statement('DELETE FROM t; COMMIT');
    expect((await run(() => read(listSource([{}])).write(two))).error?.message).toContain(
      'one SQL statement at a time',
    );
  });

  test('a writer whose token has been passed cannot commit or reopen', async () => {
    const { table, query } = await open('CREATE TABLE t (n INT)');
    const openWriter = (token) => table().openWriter(sinkContext(token));
    const old = await openWriter(1);
    await old.commit([{ n: 1 }], 1);
    const current = await openWriter(2);
    expect(current.marker).toBe(1);
    await expect(old.commit([{ n: 9 }], 2)).rejects.toMatchObject({ kind: 'elsewhere' });
    await expect(openWriter(1)).rejects.toMatchObject({ kind: 'elsewhere' });
    await current.commit([{ n: 2 }], 2);
    for (const writer of [old, current]) await writer.close(false);
    expect(await query('SELECT n FROM t ORDER BY n')).toEqual([[1], [2]]);
  });

  test('a table that was dropped in mid-job is refused, not filled with the rest', async () => {
    const { table, load, query } = await open();
    const rows: unknown[] = [{ id: 1 }, 'bad'];
    await load(rows, table({ create: true }), { chunk: 1 });
    await query('DROP TABLE t');
    expect((await load(rows.with(1, { id: 2 }), table({ create: true }))).error?.message).toContain('counts 0 commits');
  });
});

describeSqlServers(
  (open) => {
    test('a decimal that an array would round is a bad record', async () => {
      const { table, load, readAll, letters } = await open('CREATE TABLE t (id INT PRIMARY KEY, a numeric(5, 2)[])');
      const rows = [['-1.25', '3.00'], ['1.234']].map((a, id) => ({ id, a }));
      await load(rows, table(), { skip: { limit: 1 } });
      expect(await readAll(table())).toEqual([rows[0]]);
      expect(await letters()).toEqual(containing("a is '1.234', which its column would round to 2 decimal places"));
    });
  },
  ['postgres'],
);
