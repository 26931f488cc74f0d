import { setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { poll, PreciseDate, read } from 'millrace';
import { expect, test } from 'vitest';
import { atEveryStep, runThroughCrashes } from '../../support/crashes.ts';
import { gate, listSink, range, run, start, testStore } from '../../support/flows.ts';
import { describeSql, describeSqlServers } from '../../support/sql.ts';

const insert = (tuples) => `INSERT INTO t VALUES ${tuples.map((tuple) => `(${tuple})`).join()}`;
const idsOf = (rows) => rows.map(({ id }) => id);
const sorted = (numbers) => numbers.toSorted((a, b) => a - b);

describeSql((open, kind) => {
  test('the checkpoint follows commits, not what was read ahead', async () => {
    const { table, store } = await open(`CREATE TABLE t (id INT PRIMARY KEY); ${insert(range(20))}`);
    const sink = listSink();
    let fails = true;
    const failOnce = ({ id }) => (id === 2 && fails ? Promise.reject(new Error('once')) : id);
    const copy = () =>
      run(
        () =>
          read(table(), { chunk: 1 })
            .transform(failOnce as never)
            .write(sink),
        { store },
      );
    expect((await copy()).error?.message).toContain('t row 2');
    fails = false;
    await copy();
    expect(sink.rows).toEqual(range(20));
  });

  test('a cursor that repeats gets a tie-breaker, also one of several columns', async () => {
    const rows = range(60).map((n) => [n % 7, `'k${n}'`, n % 3]);
    const { table, readAll } = await open(
      `CREATE TABLE t (a INT NOT NULL, b VARCHAR(9) NOT NULL, at INT, PRIMARY KEY (a, b)); ${insert(rows)}`,
    );
    const found = (await readAll(table({ incremental: { by: 'at' } }), { chunk: 4 })) as { at: number; b: string }[];
    expect(found.map(({ at }) => at)).toEqual(sorted(rows.map((row) => row[2])));
    expect(new Set(found.map(({ b }) => b)).size).toBe(60);
  });

  test('a cursor keeps microseconds, and all digits of numbers', async () => {
    const types = { sqlite: ['TEXT', 'TEXT'], postgres: ['timestamptz'] }[kind] ?? ['DATETIME(6)'];
    const rows = range(5).map((n) => [
      9 - n,
      `'2026-03-04 05:06:07.00000${n}'`,
      2n ** 62n + BigInt(n),
      `'1234567890123456789.0${n}'`,
    ]);
    const { table, readAll } = await open(
      `CREATE TABLE t (id INT PRIMARY KEY, at ${types[0]}, big BIGINT, exact ${types[1] ?? 'DECIMAL(30, 2)'}); ${insert(rows)}`,
    );
    for (const by of ['at', 'big', 'exact'])
      expect(idsOf(await readAll(table({ incremental: { by } }), { chunk: 1 }))).toEqual([8, 7, 6, 5, 4]);
    const [first] = await readAll(table({ incremental: { by: 'id' } }));
    expect(first).toEqual({ id: 4, at: expect.anything(), big: 2n ** 62n + 5n, exact: '1234567890123456789.05' });
    expect((first as { at: unknown }).at instanceof PreciseDate).toBe(kind !== 'sqlite');
  });

  test('a query is read by its key, with values for its names', async () => {
    const { db, readAll } = await open(`CREATE TABLE t (id INT, n INT); ${insert(range(9).map((id) => [id, id % 2]))}`);
    const odd = db.query('SELECT id, id * 2 AS twice FROM t WHERE n = :n -- odd\n;', { key: ['id'], params: { n: 1 } });
    expect(await readAll(odd, { chunk: 2 })).toEqual([1, 3, 5, 7, 9].map((id) => ({ id, twice: id * 2 })));
    await expect(readAll(db.query('SELECT * FROM t WHERE n = :n', { key: ['id'] }))).rejects.toThrow('names :n');
  });

  test.each([1, 2, 3])('a key that is not unique is an error, not a gap, in pages of %i', async (chunk) => {
    const { db, readAll } = await open(`CREATE TABLE t (id INT); ${insert([1, 2, 2, 3])}`);
    await expect(readAll(db.query('SELECT id FROM t', { key: ['id'] }), { chunk })).rejects.toThrow(
      'the query has several rows whose id is 2',
    );
  });

  test('a view needs a key, and a null in the cursor is an error', async () => {
    const { table, readAll } = await open(
      `CREATE TABLE t (id INT PRIMARY KEY, at INT); ${insert(['1, 5', '2, NULL'])}; CREATE VIEW v AS SELECT * FROM t`,
    );
    await expect(readAll(table({}, 'v'))).rejects.toThrow("such as key: ['id']");
    expect(idsOf(await readAll(table({ key: ['id'] }, 'v')))).toEqual([1, 2]);
    await expect(readAll(table({ incremental: { by: 'at' } }))).rejects.toThrow('t row 2 has no at');
  });

  test('an edited query is refused, unless it has a name', async () => {
    const { db, drain } = await open(`CREATE TABLE t (id INT); ${insert([1])}`);
    const source = (text) => db.query(text, { key: ['id'], incremental: { by: 'id' } });
    await drain(source('SELECT id FROM t'));
    expect((await drain(source(' SELECT id\nFROM t'))).status).toBe('drained');
    expect((await drain(source('SELECT id + 1 AS id FROM t'))).error?.message).toContain('its source is now');
  });

  test('large rows come in small pages', async () => {
    const { table, load, store } = await open();
    await load(
      range(12).map((id) => ({ id, text: 'x'.repeat(1_100_000) })),
      table({ create: true, key: ['id'] }),
    );
    const sink = listSink();
    await run(() => read(table()).write(sink), { store, definition: { name: 'back' } });
    expect([sink.rows.length, Math.max(...sink.commits) <= 4]).toEqual([12, true]);
  });

  test('each row is delivered once, in whatever order rows commit and change', async () => {
    const { table, query } = await open('CREATE TABLE t (id INT PRIMARY KEY, at INT NOT NULL)');
    const change = fc.record({ id: fc.nat(12), at: fc.nat(5) });
    const polls = fc.array(fc.array(change, { minLength: 1, maxLength: 6 }), { maxLength: 5 });
    const property = fc.asyncProperty(polls, fc.integer({ min: 1, max: 4 }), async (steps, pageSize) => {
      await query('DELETE FROM t');
      const store = await testStore();
      const sink = listSink<{ id: number; at: number }>();
      const expected = new Set<string>();
      for (const changes of steps) {
        for (const { id, at } of changes) await query(`DELETE FROM t WHERE id = ${id}; ${insert([[id, at]])}`);
        for (const row of await query('SELECT id, at FROM t')) expected.add(row.join());
        const build = () => poll(table({ incremental: { by: 'at' } }), { pageSize }).write(sink as never);
        await run(build, { store, drain: true });
      }
      expect(sink.rows.map(({ id, at }) => `${id},${at}`).toSorted()).toEqual([...expected].toSorted());
    });
    await fc.assert(property, { seed: 5, numRuns: 15 });
  });

  test('a late row is looked for as long and as far back as is set, and a tie for good', async () => {
    const { table, query, drain, received, store } = await open('CREATE TABLE t (id INT PRIMARY KEY, at INT NOT NULL)');
    const step = async (lookBack, ...rows) => {
      await query(insert(rows));
      await drain(table({ incremental: { by: 'at', lookBack } }), { pageSize: 1 });
      return idsOf(received.splice(0));
    };
    expect(await step({}, [10, 1], [20, 2], [30, 3], [31, 3])).toEqual([10, 20, 30, 31]);
    // The poller was down for longer than the time, but had not looked since.
    await setTimeout(5);
    expect(await step({ time: 0 }, [11, 1], [40, 3])).toEqual([40, 11]);
    expect(await step({ time: 0 }, [12, 1], [1, 3])).toEqual([1]);
    expect(await step({ rows: 4 }, ...range(40, 50).map((id) => [id, id * 2]))).toEqual(range(40, 50));
    expect(await step({ rows: 4 }, [2, 101], [3, 177])).toEqual([3]);
    const kept = await store.state.scan({ from: 'work/', to: 'work0' }, 1000);
    expect(kept.filter(({ key }) => key.includes('/recent/')).length).toBeLessThanOrEqual(7);
  });

  test('late rows arrive once, at whatever step the process dies', async () => {
    const { table, query } = await open('CREATE TABLE t (id INT PRIMARY KEY)');
    await atEveryStep(async (step) => {
      const store = await testStore();
      const sink = listSink();
      const build = () => poll(table({ incremental: { by: 'id' } }), { pageSize: 2 }).write(sink);
      await query(`DELETE FROM t; ${insert([2, 4, 6])}`);
      await run(build, { store, drain: true });
      await query(insert([1, 3, 5, 7]));
      const { crashes } = await runThroughCrashes({ build }, store, [step], { drain: true });
      expect(sorted(idsOf(sink.rows))).toEqual(range(7));
      return crashes;
    });
  });

  const JOBS = (count) =>
    `CREATE TABLE t (id INT PRIMARY KEY, status VARCHAR(12)); ${insert(range(count).map((id) => [id, "'new'"]))}`;

  test('pollers that claim rows share a table, and each row is done once', async () => {
    const { table, query } = await open(`${JOBS(300)}; INSERT INTO t VALUES (0, 'held')`);
    const sinks = range(3).map(() => listSink({ beforeCommit: () => setTimeout(2) }));
    await Promise.all(
      sinks.map((sink) =>
        run(() => poll(table({ claim: { by: 'status' } }), { pageSize: 10 }).write(sink), { drain: true }),
      ),
    );
    expect(sorted(sinks.flatMap(({ rows }) => idsOf(rows)))).toEqual(range(300));
    expect(sinks.filter(({ rows }) => rows.length > 0).length).toBeGreaterThan(1);
    expect((await query('SELECT status, count(*) FROM t GROUP BY status ORDER BY status')).join(' ')).toBe(
      'done,300 held,1',
    );
    expect(await query('SELECT * FROM millrace_claims')).toEqual([]);
  });

  test('claimed rows are done once, at whatever step the process dies', async () => {
    const { table, query } = await open(JOBS(5));
    await atEveryStep(async (step) => {
      await query("UPDATE t SET status = 'new'");
      const sink = listSink();
      const build = () => poll(table({ claim: { by: 'status' } }), { pageSize: 2 }).write(sink);
      const { crashes } = await runThroughCrashes({ build }, await testStore(), [step], { drain: true });
      expect([idsOf(sink.rows), await query('SELECT DISTINCT status FROM t')]).toEqual([range(5), [['done']]]);
      return crashes;
    });
  });

  test("a live poller keeps its claim, a dead one's expires, and a stalled one doesn't commit what it lost", async () => {
    const { table, query, drain, received } = await open(JOBS(2));
    const source = table({ claim: { by: 'status', expiry: '1500ms' } });
    const { open: wake, opened } = gate();
    const sink = listSink();
    const slow = start(
      () =>
        poll(source)
          .filter(() => opened.then(() => true), { concurrency: 2 })
          .write(sink),
      { drain: true },
    );
    await expect.poll(() => query('SELECT DISTINCT status FROM t')).toEqual([['processing']]);
    await setTimeout(2000);
    await drain(source);
    expect(received).toEqual([]);
    // A renewal may come between the two.
    await expect
      .poll(
        async () =>
          (await query('UPDATE millrace_claims SET expires_at = 0')) && (await drain(source)) && idsOf(received),
      )
      .toEqual([1, 2]);
    await setTimeout(600);
    wake();
    expect([(await slow.finished).status, sink.rows]).toEqual(['drained', []]);
  });
});

describeSqlServers((open) => {
  const days = range(6).map((n) => [n, `'2026-01-0${n} 12:00:00'`]);
  const DAYS = `CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP NOT NULL); ${insert(days)}`;

  test('a read resumes at its row, even if the flow has changed that in place', async () => {
    const { table, store } = await open(DAYS);
    const sink = listSink();
    let fails = true;
    function postpone({ id, at }) {
      if (id === 3 && fails) throw new Error('once');
      at.setUTCFullYear(2027);
      return id;
    }
    const source = () => read(table({ incremental: { by: 'at' } }), { chunk: 2 });
    const copy = () =>
      run(
        () =>
          source()
            .transform(postpone as never)
            .write(sink),
        { store },
      );
    await copy();
    fails = false;
    await copy();
    expect(sink.rows).toEqual(range(6));
  });

  test('a poll keeps its cursor, even if the flow changes the last row in place', async () => {
    const { table, store } = await open(DAYS);
    const sink = listSink();
    function backdate({ id, at }) {
      if (sink.rows.length < 6) at.setUTCFullYear(2025);
      return id;
    }
    const source = () => poll(table({ incremental: { by: 'at' } }));
    const copy = () =>
      run(
        () =>
          source()
            .transform(backdate as never)
            .write(sink),
        { store, drain: true },
      );
    await copy();
    await copy();
    expect(sink.rows).toEqual(range(6));
  });
});
