import { poll, read } from 'millrace';
import { expect, test } from 'vitest';
import { atEveryStep, runThroughCrashes } from '../../support/crashes.ts';
import { listSource, range, run, testStore } from '../../support/flows.ts';
import { describeSql, sinkContext } from '../../support/sql.ts';

const ids = (...all) => all.map((id) => ({ id }));
const DAYS =
  "CREATE TABLE t (id INT PRIMARY KEY, day VARCHAR(9)); INSERT INTO t VALUES (1, 'mon'), (2, 'mon'), (3, 'tue')";

describeSql((open, kind) => {
  test('no row shows until all do, a bad one is named, and a rerun goes on from the stage', async () => {
    const { table, load, query, tables } = await open('CREATE TABLE t (id INT PRIMARY KEY CHECK (id > 0))');
    const attempt = (rows) => load(rows, table({ atomic: true }), { chunk: 2 });
    expect((await attempt(ids(1, 2, 3, 4, -5))).error?.message).toMatch(/^list record 5, at write: /);
    const { error } = await attempt(ids(1, 2, 3, 4, 5, 1));
    expect(error?.message).toMatch(/^list record 6, at write: .*(?:unique|duplicate)/i);
    expect(error?.message).not.toContain('millrace_stage');
    expect(await query('SELECT id FROM t')).toEqual([]);
    expect(await attempt(ids(1, 2, 3, 4, 5, 6))).toMatchObject({ status: 'completed', written: 2 });
    expect((await query('SELECT id FROM t ORDER BY id')).flat()).toEqual(range(6));
    expect(await tables()).toEqual(['millrace_markers', 't']);
  });

  test('a table may be altered to take a refused row, and its counter loses no numbers', async () => {
    const id = { sqlite: 'INTEGER', postgres: 'serial' }[kind] ?? 'INT AUTO_INCREMENT';
    const { table, load, query } = await open(`CREATE TABLE t (id ${id} PRIMARY KEY, a INT)`);
    const attempt = () => load([{ a: 1 }, { a: 2, b: 2 }], table({ atomic: true }), { chunk: 1 });
    expect((await attempt()).error?.message).toContain("no column for the field 'b'");
    await query('ALTER TABLE t ADD b INT');
    await attempt();
    expect(await query('SELECT * FROM t ORDER BY id')).toEqual([
      [1, 1, null],
      [2, 2, 2],
    ]);
  });

  test('a clash with a stored row fails the publishing, which changes nothing and can be repeated', async () => {
    const { table, load, query } = await open(DAYS);
    const attempt = () => load(ids(9, 3), table({ atomic: true }));
    expect((await attempt()).error?.message).toContain('refused the staged rows, and is unchanged');
    await query('DELETE FROM t WHERE id = 3');
    await attempt();
    expect((await query('SELECT id FROM t ORDER BY id')).flat()).toEqual([1, 2, 3, 9]);
  });

  test('updates are staged too', async () => {
    const { table, load, query } = await open(DAYS);
    const rows = [1, 2, 7].map((id) => ({ id, day: 'sun' }));
    const attempt = (limit) =>
      load(rows, table({ mode: 'update', key: ['id'], atomic: true }), { chunk: 1, skip: { limit } });
    expect((await attempt(0)).error?.message).toContain('list record 3, at write: t has no row with id 7');
    expect((await query('SELECT day FROM t ORDER BY id')).flat()).toEqual(['mon', 'mon', 'tue']);
    await attempt(1);
    expect((await query('SELECT day FROM t ORDER BY id')).flat()).toEqual(['sun', 'sun', 'tue']);
  });

  test('replace swaps the rows in its scope, and takes none from outside it', async () => {
    const { table, load, query, letters } = await open(DAYS);
    const rows = [{ id: 2 }, { id: 4, day: 'mon' }, { id: 5, day: 'tue' }];
    await load(rows, table({ mode: 'replace', scope: { day: 'mon' } }), { skip: { limit: 1 } });
    expect((await query('SELECT * FROM t ORDER BY id')).join(' ')).toBe('2,mon 3,tue 4,mon');
    expect(await letters()).toEqual([expect.stringContaining("record 3: day is 'tue', which is outside the scope")]);
  });

  test('replace refuses empty input unless it is allowed', async () => {
    const { table, load, query } = await open(DAYS);
    expect(await load([], table({ mode: 'replace' }))).toMatchObject({
      status: 'refused',
      error: { message: expect.stringContaining('allowEmpty') },
    });
    expect(await query('SELECT count(*) FROM t')).toEqual([[3]]);
    await load([], table({ mode: 'replace', allowEmpty: true }));
    expect(await query('SELECT count(*) FROM t')).toEqual([[0]]);
  });

  test('replace refuses to cascade into another table, and to be polled into', async () => {
    const { table, load } = await open(
      `${DAYS}; CREATE TABLE child (t INT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE)`,
    );
    expect((await load(ids(1), table({ mode: 'replace' }))).error?.message).toContain('delete or change rows of child');
    const polled = await run(() => poll(listSource(ids(1))).write(table({ mode: 'replace' })), { drain: true });
    expect(polled.error?.message).toContain('poll() never reaches');
  });

  test('rows are published once, at whatever step the process dies', async () => {
    const { table, query, tables } = await open('CREATE TABLE t (id INT)');
    const steps = await atEveryStep(async (step) => {
      await query('DELETE FROM t');
      const build = () => read(listSource(ids(1, 2, 3)), { chunk: 2 }).write(table({ atomic: true }));
      const { crashes } = await runThroughCrashes(
        { name: `at-${step}`, identity: 'params', build },
        await testStore(),
        [step],
      );
      expect((await query('SELECT id FROM t ORDER BY id')).flat()).toEqual([1, 2, 3]);
      return crashes;
    });
    expect([steps > 8, await tables()]).toEqual([true, ['millrace_markers', 't']]);
  });

  test('a new instance clears the stage of the one before, whose writer can no longer publish', async () => {
    const { table, query, tables } = await open('CREATE TABLE t (id INT)');
    const old = await table({ atomic: true }).openWriter(sinkContext(1));
    await old.commit(ids(1), 1);
    const current = await table({ atomic: true }).openWriter({ ...sinkContext(2), lane: 'job/second' });
    await current.commit(ids(2), 1);
    await expect(old.close(true)).rejects.toMatchObject({ kind: 'elsewhere' });
    await current.close(true);
    expect([await query('SELECT id FROM t'), await tables()]).toEqual([[[2]], ['millrace_markers', 't']]);
  });
});
