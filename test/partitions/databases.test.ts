import fc from 'fast-check';
import { FatalError, read } from 'millrace';
import { expect, test } from 'vitest';
import { listSource, range, testStore } from '../support/flows.ts';
import { mongoDatabase } from '../support/mongo-channel.ts';
import { describeWith } from '../support/servers.ts';
import { describeSql, sqlDatabase } from '../support/sql.ts';
import { readIn, runHere, sinkByPartition } from './support.ts';

const ids = (rows, field = 'id') => rows.map((row) => row[field]).toSorted((a, b) => a - b);

/** Most of them lie close together. */
const skewed = range(100).map((n) => (n <= 90 ? n : 10 ** (n - 88)));

/** Whether no two partitions have one value in this field. */
const keepsTogether = (byId, field) => {
  const values = Object.values<[]>(byId).flatMap((rows) => [...new Set(rows.map((row) => JSON.stringify(row[field])))]);
  return new Set(values).size === values.length;
};

const groups = fc.array(fc.oneof(fc.constant(null), fc.constant(5), fc.nat(12)), { maxLength: 40, size: 'max' });

/** The ids that each partition gets, and how many rows the source has given for that. */
async function listed(source, by, values, field = 'id') {
  let given = 0;
  async function openReader(context, position) {
    const reader = await source.openReader(context, position);
    async function read(max) {
      const page = await reader.read(max);
      if (page !== 'end') given += page.values.length;
      return page;
    }
    return { read, close: () => reader.close() };
  }
  const { byId } = await readIn({ ...source, openReader }, { by, values });
  return { given, ...Object.fromEntries(Object.entries(byId).map(([id, rows]) => [id, ids(rows, field)])) };
}

describeSql((open) => {
  test("the database selects a list's rows, and its own idea of equal text loses none", async () => {
    const { table } = await open(
      `CREATE TABLE t (id INT PRIMARY KEY, code VARCHAR(9)); INSERT INTO t VALUES (1, 'DE'), (2, 'US'), (3, NULL), (4, '07'), (5, 'us')`,
    );
    expect(await listed(table(), 'code', ['DE'])).toEqual({ given: 6, DE: [1], other: [2, 3, 4, 5] });
    expect(await listed(table(), 'id', { low: [1, 2] })).toEqual({ given: 7, low: [1, 2], other: [3, 4, 5] });
    expect(await listed(table(), 'code', ['US', '7'])).toMatchObject({ US: [2], 7: [4], other: [1, 3, 5] });
  });

  test('ranges of a skewed key are even in rows', async () => {
    const { table, db } = await open(
      `CREATE TABLE t (id BIGINT PRIMARY KEY); INSERT INTO t VALUES (${skewed.join('), (')})`,
    );
    expect(await readIn(table(), 4)).toMatchObject({ sizes: [25, 25, 25, 25], rows: skewed.map((id) => ({ id })) });
    const query = db.query('SELECT id FROM t WHERE id > :least', { key: ['id'], params: { least: 10 } });
    expect((await readIn(query, 3)).sizes).toEqual([30, 30, 30]);
  });

  test('the ranges of any column are exactly the rows, also those with no value, and of a key of two columns too', async () => {
    const { table, query } = await open('CREATE TABLE t (id INT, part VARCHAR(9), grp INT, PRIMARY KEY (part, id))');
    await fc.assert(
      fc.asyncProperty(groups, fc.integer({ min: 1, max: 6 }), async (values, count) => {
        await query('DELETE FROM t');
        if (values.length > 0)
          await query(`INSERT INTO t VALUES ${values.map((grp, id) => `(${id}, 'p${id % 3}', ${grp})`).join()}`);
        const byColumn = await readIn(table(), { range: 'grp', count });
        expect(ids(byColumn.rows)).toEqual(range(values.length, 0));
        expect(keepsTogether(byColumn.byId, 'grp')).toBe(true);
        expect(byColumn.sizes.length).toBeLessThanOrEqual(count);
        const { rows, sizes } = await readIn(table(), count);
        expect(ids(rows)).toEqual(range(values.length, 0));
        expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThanOrEqual(1);
      }),
      { seed: 7, numRuns: 15 },
    );
  });

  test('a value that most rows have gets a range of its own, and the rest are shared evenly', async () => {
    const values = range(100).map((id) => `(${id}, ${id <= 20 || id > 80 ? id : 50})`);
    const { table } = await open(`CREATE TABLE t (id INT PRIMARY KEY, grp INT); INSERT INTO t VALUES ${values.join()}`);
    expect((await readIn(table(), { range: 'grp', count: 3 })).sizes).toEqual([20, 60, 20]);
    expect((await readIn(table(), { range: 'group' })).error).toContain("no column for the range 'group'");
  });

  test('partitions that all find no table create one, and fill it', async () => {
    const { table, query } = await open();
    const rows = range(200).map((id) => ({ id }));
    const partitions = { hash: 'id', count: 4, threads: 4 } as const;
    const { error } = await runHere(() =>
      read(listSource(rows), { partitions }).write(table({ create: true, key: ['id'] })),
    );
    expect(error).toBeUndefined();
    expect((await query('SELECT id FROM t ORDER BY id')).flat()).toEqual(range(200));
  });

  test.each([
    [{}, 0, 6],
    [{ range: 'n' }, 0, 6],
    [{ range: 'id' }, 1, 6],
    [{ ordered: false }, 1, 3],
  ])('with %j, a first partition that comes late finds %i upserted rows, and row %i wins', async (given, early, n) => {
    const { table, query, store } = await open('CREATE TABLE t (id INT PRIMARY KEY, n INT)');
    await query('CREATE TABLE s (n INT PRIMARY KEY, id INT)');
    const isByKey = 'range' in given && given.range === 'id';
    const rows = range(6).map((at) => `(${at}, ${isByKey && at <= 3 ? 0 : 1})`);
    await query(`INSERT INTO s VALUES ${rows.join()}`);
    let isBroken = true;
    const check = (row) => (isBroken && row.n === 1 ? Promise.reject(new FatalError('down')) : row);
    const load = () =>
      runHere(
        () =>
          read(table({}, 's'), { partitions: { count: 2, ...given } })
            .transform(check)
            .write(table({ mode: 'upsert', key: ['id'] })),
        { store },
      );
    expect((await load()).status).toBe('failed');
    expect(await query('SELECT n FROM t')).toHaveLength(early);
    isBroken = false;
    expect((await load()).status).toBe('completed');
    expect(await query('SELECT n FROM t WHERE id = 1')).toEqual([[n]]);
  });

  test("mode 'replace' swaps the rows once, for those of all partitions, and not while one has failed", async () => {
    const { table, query, store } = await open('CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (999)');
    let isBroken = true;
    const check = (id) => (isBroken && id === 7 ? Promise.reject(new FatalError('down')) : { id });
    const load = () =>
      runHere(
        () =>
          read(listSource(range(30)), { partitions: { hash: (id) => id, count: 3 } })
            .transform(check)
            .write(table({ mode: 'replace' })),
        { store },
      );
    expect(await load()).toMatchObject({ status: 'failed', written: 0 });
    expect((await query('SELECT id FROM t ORDER BY id')).flat()).toEqual([1, 999]);
    isBroken = false;
    expect(await load()).toMatchObject({ status: 'completed', written: 30 });
    expect((await query('SELECT id FROM t ORDER BY id')).flat()).toEqual(range(30));
  });
});

test('ranges of rowids that VACUUM has renumbered are refused', async () => {
  const { table, query, store } = await sqlDatabase(
    undefined,
    `CREATE TABLE t (n INT); INSERT INTO t VALUES (${range(40).join('), (')}); DELETE FROM t WHERE n % 2 = 0`,
  );
  const sink = sinkByPartition();
  const check = (row) => (row.n > 20 ? Promise.reject(new FatalError('down')) : row);
  const load = () => runHere(() => read(table(), { partitions: 2 }).transform(check).write(sink), { store });
  expect(await load()).toMatchObject({ status: 'failed', written: 10 });
  await query('VACUUM');
  expect((await load()).error?.message).toContain('renumbered by VACUUM');
});

describeWith('mongodb', ['mongodb'], (server) => {
  test('ranges of a skewed _id are even in documents, for a filter and a pipeline too', async () => {
    const { channel } = await mongoDatabase(
      server,
      skewed.map((_id) => ({ _id })),
    );
    expect(await readIn(channel.collection('items'), 4)).toMatchObject({
      sizes: [25, 25, 25, 25],
      rows: skewed.map((_id) => ({ _id })),
    });
    expect((await readIn(channel.collection('items', { filter: { _id: { $gt: 10 } } }), 3)).sizes).toEqual([
      30, 30, 30,
    ]);
    const query = channel.query('items', [{ $set: { down: { $multiply: ['$_id', -1] } } }]);
    const { sizes, byId } = await readIn(query, { range: 'down', count: 2 });
    expect([sizes, byId[2]![0]._id]).toEqual([[50, 50], 1]);
  });

  test('the ranges of any field are exactly the documents, whatever its types, and where it is missing', async () => {
    const { channel, items } = await mongoDatabase(server, []);
    const value = fc.constantFrom(undefined, null, 1, 2, 2.5, 'a', 'b', true, new Date(0), [3, 'z'], [], { a: 1 });
    await fc.assert(
      fc.asyncProperty(
        fc.array(value, { minLength: 1, maxLength: 30, size: 'max' }),
        fc.integer({ min: 1, max: 5 }),
        async (values, count) => {
          await items.deleteMany();
          await items.insertMany(values.map((grp, _id) => ({ _id, ...(grp !== undefined && { grp }) })));
          const { rows, byId, error } = await readIn(channel.collection('items'), { range: 'grp', count });
          expect([error, ids(rows, '_id')]).toEqual([undefined, range(values.length, 0)]);
          expect(keepsTogether(byId, 'grp')).toBe(true);
        },
      ),
      { seed: 7, numRuns: 12 },
    );
  });

  test("the server selects a list's documents", async () => {
    const { channel } = await mongoDatabase(
      server,
      ['DE', 'US', 'FR', null].map((code, _id) => ({ _id, code })),
    );
    expect(await listed(channel.collection('items'), 'code', ['DE'], '_id')).toEqual({
      given: 6,
      DE: [0],
      other: [1, 2, 3],
    });
  });

  test('the last upsert of a key wins, although the first partition comes late', async () => {
    const { channel, db } = await mongoDatabase(
      server,
      range(6).map((_id) => ({ _id })),
    );
    const store = await testStore();
    let isBroken = true;
    const check = ({ _id }) => (isBroken && _id === 1 ? Promise.reject(new FatalError('down')) : { _id: 0, n: _id });
    const sink = () => channel.collection('latest', { mode: 'upsert', create: true });
    const load = () =>
      runHere(
        () => read(channel.collection<{ _id: number }>('items'), { partitions: 2 }).transform(check).write(sink()),
        { store },
      );
    expect((await load()).status).toBe('failed');
    isBroken = false;
    expect((await load()).status).toBe('completed');
    expect(await db.collection('latest').find().toArray()).toEqual([{ _id: 0, n: 6 }]);
  });

  test('partitions write to one new collection side by side', async () => {
    const { channel, stored } = await mongoDatabase(server);
    const rows = range(90).map((_id) => ({ _id }));
    const partitions = { hash: '_id', count: 3, threads: 3 } as const;
    const { error } = await runHere(() =>
      read(listSource(rows), { partitions }).write(channel.collection('items', { create: true })),
    );
    expect([error, await stored()]).toEqual([undefined, rows]);
  });
});
