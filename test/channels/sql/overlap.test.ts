import { setImmediate, setTimeout } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { range } from '../../support/flows.ts';
import { describeSqlServers, sinkContext, sqlDatabase } from '../../support/sql.ts';

const ids = (count, from = 1) => range(count, from).map((id) => ({ id }));

async function writerOf(sink, context = {}) {
  const writer = await sink.openWriter({ ...sinkContext(1), ...context });
  onTestFinished(() => writer.close(false));
  return writer;
}

describeSqlServers((open) => {
  test('chunks that wait while the table is created keep their order', async () => {
    const { table, query } = await open();
    const writer = await writerOf(table({ create: true }));
    const chunks = [ids(2, 1), ids(2, 3), ids(2, 5), ids(2, 7)];
    for (const chunk of chunks.slice(0, 3)) writer.expect(chunk);
    await writer.commit(chunks[0], 1);
    writer.expect(chunks[3]);
    for (const at of [1, 2, 3]) await writer.commit(chunks[at], at + 1);
    expect((await query('SELECT id FROM t ORDER BY id')).flat()).toEqual(range(8));
  });

  test.each([3, 300])('a chunk of %i that fails before its turn is not committed by the next', async (size) => {
    const { table, query } = await open('CREATE TABLE t (id INT PRIMARY KEY)');
    const writer = await writerOf(table());
    const chunks = [ids(size), ids(size, size), ids(size, 2 * size)];
    for (const chunk of chunks) writer.expect(chunk);
    await writer.commit(chunks[0], 1);
    // As when the store is slow.
    await setTimeout(200);
    await expect(writer.commit(chunks[1], 2)).rejects.toMatchObject({ rows: [{ index: 0 }] });
    expect(await query('SELECT sequence FROM millrace_markers')).toEqual([[1]]);
    await writer.commit(chunks[1].slice(1), 2);
    await writer.commit(chunks[2], 3);
    expect((await query('SELECT id FROM t ORDER BY id')).flat()).toEqual(range(3 * size - 1));
  });
});

test.each(['insert', 'upsert'])('a SQLite %s that is stopped in mid-commit disturbs no other writer', async (mode) => {
  const { table, query } = await sqlDatabase(
    undefined,
    'CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL); CREATE TABLE u (id INT PRIMARY KEY)',
  );
  const stop = new AbortController();
  const stopped = await writerOf(table({ mode, key: ['id'] }), { signal: stop.signal });
  const other = await writerOf(table({}, 'u'));
  await other.commit(ids(1000), 1);
  // The commit thread starts meanwhile.
  await setTimeout(1000);
  const rows = mode === 'insert' ? range(50_000).map((id) => ({ id, n: 1 })) : ids(2000);
  const commit = stopped.commit(rows, 1).catch(() => {});
  await setImmediate();
  stop.abort();
  await expect(other.commit(ids(1000, 1000), 2)).rejects.toMatchObject({ rows: [{ index: 0 }] });
  await other.commit(ids(1000, 1001), 2);
  await commit;
  expect(await query('SELECT count(*) FROM u')).toEqual([[2000]]);
});
