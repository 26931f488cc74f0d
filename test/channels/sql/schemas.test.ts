import { expect, test } from 'vitest';
import { describeWith } from '../../support/servers.ts';
import { describeSql, describeSqlServers, sqlDatabase } from '../../support/sql.ts';

const UPSERT = { mode: 'upsert', key: ['id'] };
const SKIP = { skip: { limit: 5 } };

describeSql((open) => {
  test.each(['held <= stock', 'stock > 0 OR note IS NOT NULL', 'note IS NOT NULL'])(
    'an upsert that leaves columns out is checked with their stored values: %s',
    async (check) => {
      const { table, load, query } = await open(
        `CREATE TABLE t (id INT PRIMARY KEY, stock INT NOT NULL DEFAULT 0, held INT, note TEXT, CHECK (${check}));
         INSERT INTO t VALUES (1, 10, 0, 'a')`,
      );
      expect((await load([{ id: 1, held: 2 }], table(UPSERT))).error).toBeUndefined();
      expect(await query('SELECT * FROM t')).toEqual([[1, 10, 2, 'a']]);
    },
  );
});

describeSqlServers((open, kind) => {
  const fillsSlug =
    kind === 'postgres'
      ? `CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.slug = 's' || NEW.id; RETURN NEW; END$$;
         CREATE TRIGGER fill BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fill()`
      : "CREATE TRIGGER fill BEFORE INSERT ON t FOR EACH ROW SET NEW.slug = concat('s', NEW.id)";

  test.each([
    [{ atomic: true }, ['old', 's1', 's2']],
    [{ mode: 'replace' }, ['s1', 's2']],
  ])('a staged row is not refused for what a trigger fills in: %o', async (options, slugs) => {
    const { table, load, query, letters } = await open(
      `CREATE TABLE t (id INT PRIMARY KEY, slug VARCHAR(9) NOT NULL UNIQUE); INSERT INTO t VALUES (0, 'old'); ${fillsSlug}`,
    );
    const rows = [1, 'x', 2].map((id) => ({ id, slug: null }));
    expect((await load(rows, table(options), SKIP)).error).toBeUndefined();
    expect((await query('SELECT slug FROM t ORDER BY id')).flat()).toEqual(slugs);
    expect(await letters()).toEqual([expect.stringContaining('list record 2')]);
  });

  test("the rows that replace a view's don't clash with those that they replace", async () => {
    const { table, load, query } = await open(
      'CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (3); CREATE VIEW v AS SELECT * FROM t',
    );
    expect((await load([{ id: 1 }, { id: 2 }], table({ mode: 'replace' }, 'v'))).error).toBeUndefined();
    expect(await query('SELECT id FROM t ORDER BY id')).toEqual([[1], [2]]);
  });

  test("a row that fails a view's check is a bad record", async () => {
    const { table, load, letters } = await open(
      'CREATE TABLE t (id INT); CREATE VIEW v AS SELECT * FROM t WHERE id < 2 WITH CHECK OPTION',
    );
    expect((await load([{ id: 1 }, { id: 2 }], table({}, 'v'), SKIP)).error).toBeUndefined();
    expect(await letters()).toEqual([expect.stringContaining('list record 2')]);
  });

  test.each([new Date('2026-01-31T23:59:59.999Z'), '2026-01-31T23:59:59.999', '2026-01-31 10:00:00'])(
    'a date column is written and matched by the day of %o',
    async (day) => {
      const { table, load, readAll } = await open(
        "CREATE TABLE t (id INT PRIMARY KEY, day DATE); INSERT INTO t VALUES (9, '2026-01-31')",
      );
      await load([{ id: 1 }], table({ mode: 'replace', scope: { day } }));
      expect(await readAll(table())).toEqual([{ id: 1, day: '2026-01-31' }]);
    },
  );

  test('a counter that has run out is not blamed on rows', async () => {
    const { table, load, letters } = await open(
      kind === 'postgres'
        ? "CREATE TABLE t (id serial PRIMARY KEY, n INT); SELECT setval('t_id_seq', 2147483647)"
        : 'CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n INT); INSERT INTO t VALUES (2147483647, 0)',
    );
    expect((await load([{ n: 1 }], table(), SKIP)).error?.message).toMatch(/^the database .* failed/);
    expect(await letters()).toEqual([]);
  });

  test('keys that differ only after a long start are all read', async () => {
    const values = [3, 1, 2, 5, 4].map((end) => `('${'a'.repeat(1500)}${end}')`);
    const { table, readAll } = await open(
      `CREATE TABLE t (url TEXT ${kind === 'postgres' ? '' : 'CHARACTER SET utf8mb4 COLLATE utf8mb4_bin'}); INSERT INTO t VALUES ${values.join()}`,
    );
    expect(await readAll(table({ key: ['url'] }), { chunk: 1 })).toHaveLength(5);
  });
});

describeSqlServers(
  (open) => {
    test.each(['text; CREATE DOMAIN mail AS word', 'text NOT NULL; CREATE DOMAIN mail AS word'])(
      'an upsert may leave out a required column of a domain (%#)',
      async (domain) => {
        const { table, load, query } = await open(
          `CREATE DOMAIN word AS ${domain}; CREATE TABLE t (id INT PRIMARY KEY, n INT, mail mail ${domain.includes('NULL') ? '' : 'NOT NULL'});
           INSERT INTO t VALUES (1, 1, 'a')`,
        );
        expect((await load([{ id: 1, n: 2 }], table(UPSERT))).error).toBeUndefined();
        expect(await query('SELECT * FROM t')).toEqual([[1, 2, 'a']]);
      },
    );

    test.each(['insert', 'upsert', 'update'])(
      'a value that its type calls a syntax error is a bad record in an %s',
      async (mode) => {
        const { table, load, letters } = await open(
          `CREATE EXTENSION ltree;
           CREATE TABLE t (id INT PRIMARY KEY, words tsvector, search tsquery, path jsonpath, tree ltree);
           ${mode === 'update' ? 'INSERT INTO t SELECT generate_series(0, 5)' : ''}`,
        );
        const good = { words: 'a:1', search: 'a & b', path: '$.a', tree: 'a.b' };
        const bad = { words: 'a:0', search: 'a b', path: '$.(', tree: 'a..b' };
        const rows = [...Object.entries(bad), ['words', 'b']].map(([name, text], id) => ({
          id,
          ...good,
          [name!]: text,
        }));
        const { error, written } = await load(rows, table({ mode, key: ['id'] }), { skip: { limit: 4 } });
        expect([error, written]).toEqual([undefined, 1]);
        expect(await letters()).toHaveLength(4);
      },
    );

    test('a syntax error in a statement is blamed on no row', async () => {
      const { db, load, letters } = await open('CREATE TABLE t (id INT)');
      for (const text of ['UPDATE t SETT id = :id', 'UPDATE t SET id = :id, id = 2'])
        expect((await load([{ id: 1 }], db.statement(text), { skip: { limit: 1 } })).status).not.toBe('completed');
      expect(await letters()).toEqual([]);
    });

    test.each(["RAISE 'too low' USING ERRCODE = 'MY001'", "ASSERT false, 'too low'"])(
      'a row for which a trigger runs %s is a bad record',
      async (raise) => {
        const { table, load, letters, query } = await open(
          `CREATE TABLE t (id INT);
           CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF NEW.id = 2 THEN ${raise}; END IF; RETURN NEW; END $$;
           CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()`,
        );
        await load([{ id: 1 }, { id: 2 }, { id: 3 }], table(), { skip: { limit: 1 } });
        expect(await query('SELECT id FROM t ORDER BY id')).toEqual([[1], [3]]);
        expect(await letters()).toEqual([expect.stringContaining('record 2: too low')]);
      },
    );

    test.each(['fail', 'ignore'])(
      'a field whose name the server cuts to 63 bytes finds its column, with unknownFields %s',
      async (unknownFields) => {
        const { table, load, query, db, readAll } = await open();
        const name = 'é'.repeat(40);
        const { error } = await load([{ id: 1, [name]: 'yes' }], table({ create: true, unknownFields }));
        expect([error, await query('SELECT * FROM t')]).toEqual([undefined, [[1, 'yes']]]);
        expect(await readAll(db.table('t', { key: [name] }))).toEqual([{ id: 1, ['é'.repeat(31)]: 'yes' }]);
      },
    );

    test('a row whose update a trigger passes over is not taken for missing', async () => {
      const { table, load, letters } = await open(
        `CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1);
         CREATE TRIGGER same BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()`,
      );
      const rows = [1, 2].map((id) => ({ id, n: 1 }));
      await load(rows, table({ mode: 'update', key: ['id'] }), SKIP);
      expect(await letters()).toEqual([expect.stringContaining('no row with id 2')]);
    });

    test('an older row that another writer inserts meanwhile is not taken for a newer one', async () => {
      const { table, load, query } = await open(
        `CREATE TABLE t (id INT PRIMARY KEY, v INT, name text NOT NULL);
         CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END$$;
         CREATE TRIGGER pause AFTER UPDATE ON t EXECUTE FUNCTION pause(); SELECT pg_advisory_lock(1)`,
      );
      const loaded = load([{ id: 1, v: 2 }], table({ ...UPSERT, newerBy: 'v' }));
      await expect
        .poll(() =>
          query("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()"),
        )
        .toHaveLength(1);
      await query("INSERT INTO t VALUES (1, 1, 'a')");
      await query('SELECT pg_advisory_unlock(1)');
      expect((await loaded).error).toBeUndefined();
      expect(await query('SELECT v FROM t')).toEqual([[2]]);
    });

    test("a key that comes again in a table's heir is an error, not a gap", async () => {
      const { table, readAll } = await open(
        'CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE heir () INHERITS (t); INSERT INTO t VALUES (1); INSERT INTO heir VALUES (1)',
      );
      await expect(readAll(table(), { chunk: 1 })).rejects.toThrow('several rows whose id is 1');
    });
  },
  ['postgres'],
);

describeWith(
  'a server whose default engine has no transactions',
  ['mariadb'],
  (server) => {
    test('gets InnoDB tables', async () => {
      const { table, load, query } = await sqlDatabase(server, 'SET GLOBAL default_storage_engine = MyISAM');
      expect((await load([{ id: 1 }], table({ create: true }))).error).toBeUndefined();
      expect(
        await query('SELECT DISTINCT engine FROM information_schema.tables WHERE table_schema = database()'),
      ).toEqual([['InnoDB']]);
    });
  },
  { own: true },
);
