import { job, read, resetJob, startJob } from 'millrace';
import { type SampleRecord, sinkChecks, sourceChecks } from 'millrace/testing';
import { expect, test } from 'vitest';
import { describeChecks } from '../../support/checks.ts';
import { dryPoll, idsAfterRewinds } from '../../support/cursors.ts';
import { listSource, range } from '../../support/flows.ts';
import { describeSql } from '../../support/sql.ts';

const COLUMNS = 'id integer PRIMARY KEY, name varchar(100) NOT NULL';

describeSql((open, kind) => {
  /** The tables of one test share a database, which takes a server much longer to make. */
  const databases = new Map<unknown, ReturnType<typeof open>>();
  let tables = 0;
  async function newTable(columns = COLUMNS) {
    const { currentTestName } = expect.getState();
    if (!databases.has(currentTestName)) databases.set(currentTestName, open());
    const { db, query } = await databases.get(currentTestName)!;
    const name = `t${++tables}`;
    await query(`CREATE TABLE ${name} (${columns})`);
    const values = (records) => records.map(({ id, name: text }) => `(${id}, '${text}')`).join();
    return {
      db,
      name,
      add: async (records) => records.length > 0 && query(`INSERT INTO ${name} (id, name) VALUES ${values(records)}`),
      read: async () =>
        (await query(`SELECT id, name FROM ${name} ORDER BY id`)).map(
          ([id, text]) => ({ id, name: text }) as SampleRecord,
        ),
    };
  }

  const reading = (options, columns?) => async (records) => {
    const { db, name, add } = await newTable(columns);
    await add(records);
    return { source: db.table<never>(name, options), add };
  };
  describeChecks('reading a table', sourceChecks({ create: reading({}) }));
  describeChecks('polling a table', sourceChecks({ create: reading({ incremental: { by: 'id' } }), polling: true }));
  describeChecks(
    'claiming rows',
    sourceChecks({
      create: reading({ claim: { by: 'status' } }, `${COLUMNS}, status varchar(20) DEFAULT 'new'`),
      record: (id) => ({ id, name: `record ${id}`, status: 'new' }),
      polling: true,
    }),
  );

  for (const [title, options] of Object.entries({ inserting: {}, 'inserting atomically': { atomic: true } })) {
    const create = async () => {
      const { db, name, read: rows } = await newTable();
      return { sink: db.table<SampleRecord>(name, options), read: rows };
    };
    describeChecks(title, sinkChecks({ create, bad: { id: 0, name: null } }));
  }

  test('a dry run reads the ready rows, and claims none', async () => {
    const {
      table,
      query,
      tables: names,
    } = await open(
      "CREATE TABLE t (id integer PRIMARY KEY, status varchar(20)); INSERT INTO t VALUES (1, 'new'), (2, 'done'), (3, 'new')",
    );
    expect(await dryPoll(table({ claim: { by: 'status' } }))).toEqual([
      'claim the ready rows of t, and mark them as done',
      1,
      3,
    ]);
    expect([await query('SELECT status FROM t ORDER BY id'), await names()]).toEqual([
      [['new'], ['done'], ['new']],
      ['t'],
    ]);
  });

  test('a rewind reads from a number or a time on, and refuses a value of another type', async () => {
    const time = { sqlite: 'text', postgres: 'timestamp' }[kind] ?? 'datetime(3)';
    const { db, table } = await open(
      `CREATE TABLE t (id integer PRIMARY KEY, at ${time} NOT NULL); INSERT INTO t VALUES
       (1, '2026-01-01 09:00:00'), (2, '2026-01-02 10:00:00.500'), (9, '2026-01-02 10:00:00.500'), (10, '2026-01-03 00:00:00')`,
    );
    const refused = expect.stringContaining("so it can't be moved to");
    expect(await idsAfterRewinds(table({ incremental: { by: 'id' } }), ['2', '3', '0', '11', 'two'])).toEqual([
      [2, 9, 10],
      [9, 10],
      [1, 2, 9, 10],
      [],
      refused,
    ]);
    const times = ['2026-01-02', '2026-01-02T10:00:00Z', '2026-01-02 10:01', 'yesterday', '2026-02-30'];
    const expected = [[2, 9, 10], [2, 9, 10], [10], refused, refused];
    expect(await idsAfterRewinds(table({ incremental: { by: 'at' } }), times)).toEqual(expected);
    expect(
      await idsAfterRewinds(db.query('SELECT * FROM t', { key: ['id'], incremental: { by: 'at' } }), times),
    ).toEqual(expected);
  });

  test('a reset drops what an atomic load has staged', async () => {
    const { table, store, query, tables: names } = await open('CREATE TABLE t (id integer PRIMARY KEY)');
    const rows: unknown[] = [...range(4).map((id) => ({ id })), 'bad'];
    const load = job({
      name: 'test',
      build: () => read(listSource(rows), { chunk: 2 }).write(table({ atomic: true })),
    });
    expect((await startJob(load, { store }).finished).written).toBe(4);
    await resetJob(store, load);
    expect(await names()).toEqual(['millrace_markers', 't']);
    rows.splice(0, 5, { id: 7 });
    expect((await startJob(load, { store }).finished).status).toBe('completed');
    expect(await query('SELECT id FROM t')).toEqual([[7]]);
  });
});
