import fc from 'fast-check';
import { expect, test } from 'vitest';
import { deadLetters, range } from '../../support/flows.ts';
import { describeSql } from '../../support/sql.ts';

const TABLE = 'CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL CHECK (n >= 0))';

/** Beside good rows: keys that come twice, and rows that break the check, lack a value, or can't even be sent. */
function rowsOf(count: number, seed: number, oneIn: number) {
  const rolls = fc.sample(fc.noBias(fc.nat(5 * oneIn - 1)), { seed, numRuns: count });
  return rolls.map(
    (roll, id) =>
      [{ id: id >> 1, n: id }, { id, n: -1 }, { id, n: null }, 'no row', { id: id - 1, n: id }][roll] ?? { id, n: id },
  );
}

const DUPLICATE = ['23505', 'ER_DUP_ENTRY', 'SQLITE_CONSTRAINT_PRIMARYKEY'];

describeSql((open) => {
  test.each([
    ['insert', 1],
    ['insert', 40],
    ['upsert', 10],
  ])('an %s with one odd row in %i stores and refuses what writing them one by one would', async (mode, oneIn) => {
    const { load, table, query, store } = await open(TABLE);
    const rows = rowsOf(oneIn === 1 ? 200 : 1500, oneIn, oneIn);
    const kept = new Map<number, number>();
    const refused = rows.filter((row) => {
      if (typeof row === 'string' || row.n === null || row.n < 0 || (mode === 'insert' && kept.has(row.id)))
        return true;
      return !kept.set(row.id, row.n);
    });
    const sink = table(mode === 'upsert' ? { mode, key: ['id'] } : undefined);
    expect(await load(rows, sink, { chunk: 300, skip: { limit: 1500 } })).toMatchObject({ status: 'completed' });
    expect(await query('SELECT id, n FROM t ORDER BY id')).toEqual([...kept].toSorted(([a], [b]) => a - b));
    expect((await deadLetters(store)).map(({ message }) => message)).toEqual(refused);
  });

  test("a refused row can be skipped by the database's code for its error", async () => {
    const { load, table } = await open(TABLE);
    const rows = [1, 1, 2, -3].map((id) => ({ id, n: id }));
    expect(await load(rows, table(), { chunk: 3, skip: { limit: 9, on: DUPLICATE } })).toMatchObject({
      status: 'failed',
      written: 2,
      deadLetters: 1,
      error: { message: expect.stringMatching(/^list record 4, .*No skip rule takes/s) },
    });
  });

  test('rows that were sifted stay out of the table when their chunk may not commit, and hold no lock', async () => {
    const { load, table, query } = await open(TABLE);
    const rows = range(10).map((id) => ({ id, n: id === 5 ? -1 : id }));
    expect(await load(rows, table())).toMatchObject({ status: 'failed' });
    await query('INSERT INTO t VALUES (1, 0)');
    expect(await query('SELECT id, n FROM t')).toEqual([[1, 0]]);
  });
});
