import { read } from 'millrace';
import { expect, test } from 'vitest';
import { listSource, range, run } from '../../support/flows.ts';
import { describeSql, describeSqlServers } from '../../support/sql.ts';

const ACCOUNTS = `CREATE TABLE t (id INT PRIMARY KEY, balance INT CHECK (balance >= 0), version INT);
  INSERT INTO t VALUES (1, 0, NULL), (2, 0, 0), (3, 0, 0)`;

const booking = (version?) => ({
  key: ({ account }) => ({ id: account }),
  change: (row, { amount }) => (amount === 0 ? undefined : { ...row, balance: row.balance + amount }),
  version,
});

describeSql((open) => {
  test.each([
    [undefined, undefined],
    ['version', undefined],
    ['version', 'repeatable read'],
    [undefined, 'serializable'],
  ])('jobs that modify the same rows lose no change, with version %s and isolation %s', async (version, isolation) => {
    const { db, query } = await open(ACCOUNTS, { isolation });
    const summaries = await Promise.all(
      range(3).map((job) => {
        const messages = range(60).map((n) => ({ account: ((n * job) % 3) + 1, amount: 1 }));
        const build = () => read(listSource(messages), { chunk: 4 }).write(db.modify('t', booking(version) as never));
        return run(build, { definition: { name: `job-${job}` } });
      }),
    );
    expect(summaries.map(({ status }) => status)).toEqual(['completed', 'completed', 'completed']);
    expect(await query('SELECT balance, version FROM t ORDER BY id')).toEqual(
      [100, 40, 40].map((count, at) => [count, version ? count : at === 0 ? null : 0]),
    );
  });

  test('each change is checked by itself, and is worked out again only for a row that differs', async () => {
    const { db, load, query, letters } = await open(ACCOUNTS);
    const messages = [5, -9, 0, 6].map((amount) => ({ account: 1, amount }));
    const seen: number[] = [];
    const { key, change } = booking();
    const sink = db.modify('t', {
      key,
      change: (row, message) => seen.push(row.balance) && change(row, message),
    } as never);
    await load([...messages, { account: 7, amount: 1 }, { amount: 1 }], sink, { skip: { limit: 3 } });
    expect(await query('SELECT balance FROM t WHERE id = 1')).toEqual([[11]]);
    expect((await letters()).map((letter) => letter.slice(0, 13))).toEqual([2, 5, 6].map((n) => `list record ${n}`));
    expect(seen).toEqual([0, 5, 5, 5]);
  });
});

describeSqlServers((open) => {
  test('a JSON column is written only if it was changed', async () => {
    const { db, load, query } = await open(
      `CREATE TABLE t (id INT PRIMARY KEY, n INT, doc JSON); INSERT INTO t VALUES (1, 0, '[1.0]'), (2, 0, '[1]')`,
    );
    const sink = db.modify<{ id: number; n: number; doc: number[] }, number>('t', {
      key: (id) => ({ id }),
      change(row) {
        if (row.id === 2) row.doc[0] = 5;
        return { ...row, n: 1 };
      },
    });
    await load([1, 2], sink);
    expect(await query("SELECT n, concat(doc, '') FROM t ORDER BY id")).toEqual([
      [1, '[1.0]'],
      [1, '[5]'],
    ]);
  });

  test('a date that is changed in place is written', async () => {
    const { db, load, table, readAll } = await open(
      "CREATE TABLE t (id INT PRIMARY KEY, due TIMESTAMP NULL); INSERT INTO t VALUES (1, '2026-01-15 12:00:00')",
    );
    const [{ due }] = (await readAll(table())) as [{ due: Date }];
    const sink = db.modify<{ id: number; due: Date }, number>('t', {
      key: (id) => ({ id }),
      change(row) {
        row.due.setUTCDate(row.due.getUTCDate() + 1);
        return row;
      },
    });
    await load([1], sink);
    expect(await readAll(table())).toEqual([{ id: 1, due: new Date(due.getTime() + 86_400_000) }]);
  });
});
