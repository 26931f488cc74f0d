import { correctDeadLetter, FatalError, read, replayDeadLetters, results } from 'millrace';
import { csv } from 'millrace/channels';
import { expect, test } from 'vitest';
import { jobBench } from '../faults/support.ts';
import { capturedLog, listSink, listSource, range, storedResults, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';
import { describeWith } from '../support/servers.ts';
import { runHere } from './support.ts';

const numbers = () => csv(folder().write('in.csv', `n\n${range(6).join('\n')}\n`), { columns: { n: 'integer' } });
const upserting = () => ({ ...listSink<{ n: number }>(), lastWinsBy: ['id'] });

/** An upsert whose first run has failed in its first partition. */
async function begun(ordered: boolean) {
  const [source, sink, store, { log, lines }] = [numbers(), upserting(), await testStore(), capturedLog()];
  const load = (given, check = (row) => row) =>
    runHere(
      () =>
        read(source, { partitions: { count: 2, ordered: given } })
          .transform(check)
          .write(sink),
      { store, log },
    );
  await load(ordered, (row) => (row.n === 1 ? Promise.reject(new FatalError('down')) : row));
  return { load, sink, lines };
}

test('upserts that have begun to wait in the store resume with ordered: false, which was advised once', async () => {
  const { load, sink, lines } = await begun(true);
  expect((await load(false)).status).toBe('completed');
  expect(sink.rows.map(({ n }) => n)).toEqual(range(6));
  expect((await load(true)).completedBefore).toBe(true);
  expect(lines.filter(({ msg }) => String(msg).includes('ordered: false'))).toHaveLength(1);
});

test('upserts that have begun side by side cannot be put in order, and the refusal names the option', async () => {
  const { load } = await begun(false);
  expect((await load(true)).error?.message).toContain(
    'planned to write to the list sink side by side. Set ordered: false',
  );
});

test('consolidated upserts commit in chunks of the size that was asked for', async () => {
  const [source, sink] = [numbers(), upserting()];
  await runHere(() => read(source, { partitions: 2, chunk: 2 }).write(sink));
  expect(sink.commits).toEqual([2, 2, 2]);
});

const chunk = { by: ({ n }: { n: number }) => Math.ceil(n / 2), maxGroup: 2 };

test("a chunk's rule for groups is not applied to the rows that are consolidated", async () => {
  const sink = { ...listSink(), inParallel: false };
  const source = listSource(range(6).map((n) => ({ n })));
  const { error } = await runHere(() =>
    read(source, { partitions: { hash: chunk.by, count: 2 }, chunk })
      .transform(({ n }) => ({ number: n }))
      .write(sink),
  );
  expect([error, sink.rows.length]).toEqual([undefined, 6]);
});

test('records that commit together are refused where a cut or a consolidation would part them', async () => {
  const source = numbers();
  const refusal = async (from, sink) =>
    (await runHere(() => read(from, { partitions: 2, chunk }).write(sink))).error?.message;
  expect(await refusal(source, listSink())).toContain('could fall between records that are to commit together');
  expect(await refusal(source, upserting())).toContain('but the rows for the list sink would be consolidated');
});

test('a row that a consolidated sink with markers has refused can be replayed', async () => {
  let refused = 5;
  const [source, sink] = [
    numbers(),
    { ...listSink<{ n: number }>({ refuse: ({ n }) => n === refused }), inParallel: false },
  ];
  const bench = await jobBench('memory:', () => read(source, { partitions: 2, skip: { limit: 1 } }).write(sink));
  await runHere(bench.job.build, { store: bench.store });
  refused = 0;
  expect(await bench.replay()).toMatchObject({ replayed: 1, problems: [] });
  expect(sink.rows.map(({ n }) => n)).toEqual([1, 2, 3, 4, 6, 5]);
});

describeWith('mongodb', ['mongodb'], (server) => {
  test('a result that was refused in the consolidation is replayed to where the execution kept them', async () => {
    const [url, source] = [await server.database(), numbers()];
    const { store, job, letters } = await jobBench('memory:', () =>
      read(source, { partitions: 2, skip: { limit: 1 } })
        .transform(({ n }) => (n === 5 ? 'x'.repeat(9000) : String(n)))
        .write(results('out', { maxBytes: 8192 })),
    );
    await runHere(job.build, { store, results: url });
    await correctDeadLetter(store, (await letters())[0]!.id, { message: '5' });
    expect(await replayDeadLetters(store, {}, { job })).toMatchObject({ replayed: 1, problems: [] });
    expect(await storedResults(await testStore('memory:', { results: url }), 'out')).toEqual('123465'.split(''));
  });
});
