import { setTimeout } from 'node:timers/promises';
import { correctDeadLetter, discardDeadLetters, getExecution, pruneHistory, read, sequence, step } from 'millrace';
import { expect, test } from 'vitest';
import { failing, jobBench } from '../../faults/support.ts';
import { cli } from '../../support/cli.ts';
import { listSink, listSource, range } from '../../support/flows.ts';
import { folder } from '../../support/folder.ts';
import { describeStores } from '../../support/stores.ts';

/** Of the letters for 2, 4 and 6, the first is corrected, the last discarded, and the rest replayed. */
async function seenTo(url: string) {
  const { pass, broken } = failing(2, 4, 6);
  const sink = listSink();
  const flow = () =>
    read(listSource(range(6)), { skip: { limit: 3 } })
      .transform(pass)
      .write(sink);
  const bench = await jobBench(url, () => sequence(step('load', flow())), { identity: 'params' });
  const { execution } = await bench.run();
  const letters = (await bench.letters()).map(({ id, place }) => ({ id, place }));
  await correctDeadLetter(bench.store, letters[0]!.id, { message: 20 });
  await discardDeadLetters(bench.store, { ids: [letters[2]!.id] });
  await bench.replay();
  return { ...bench, id: execution!, named: letters, broken, sink };
}

describeStores((newStore) => {
  test("an execution shows what has been done to its instance's dead letters", async () => {
    const { store, id, named } = await seenTo(await newStore());
    const common = { at: expect.any(Date), step: 'load' };
    expect((await getExecution(store, id))!.interventions).toEqual([
      {
        ...common,
        action: 'replay',
        count: 2,
        letters: named.slice(0, 2),
        outcome: { replayed: 1, failed: 1, refused: 0, pending: 0, supplements: [] },
      },
      { ...common, action: 'discard', count: 1, letters: [named[2]] },
      { ...common, action: 'correct', count: 1, letters: [named[0]], before: '2', after: '20' },
    ]);
  });

  test('pruning keeps a run for as long as its last replay, and then leaves nothing of either', async () => {
    const { store, id, broken, replay, run, sink } = await seenTo(await newStore());
    await setTimeout(200);
    const between = Date.now();
    await setTimeout(200);
    broken.clear();
    expect(await replay()).toMatchObject({ replayed: 1 });
    const stopped = { ...store, records: Object.create(store.records, { now: { value: () => between } }) };
    expect(await pruneHistory(stopped, { olderThan: 0 })).toMatchObject({ executions: 0, kept: 1 });
    expect((await getExecution(store, id))!.interventions).toMatchObject([{ action: 'replay', count: 1 }]);

    await setTimeout(50);
    expect(await pruneHistory(store, { olderThan: 0 })).toMatchObject({ executions: 1, kept: 0 });
    expect(await store.state.scanKeys({ from: 'intervention/', to: 'intervention0' }, 1)).toEqual([]);
    expect(await run()).toMatchObject({ status: 'completed', completedBefore: true });
    expect(sink.rows).toEqual([1, 3, 5, 20, 4]);
  });
});

test('status prints them in their order', async () => {
  const { store } = folder();
  const { id, named } = await seenTo(store);
  const { stdout } = await cli(['status', id, '--store', store]);
  const [first, second, third] = named.map((letter) => `    ${letter.id}  ${letter.place}`);
  const lines = stdout
    .split('\n\n')
    .find((text) => text.startsWith('Done to'))!
    .split('\n');
  expect(lines.map((line) => line.replace(/^ {2}\d.*? {2}/, ''))).toEqual([
    'Done to its dead letters:',
    'correct  1 letter of load',
    first,
    '    from: 2',
    '    to:   20',
    'discard  1 letter of load',
    third,
    'replay  2 letters of load (1 replayed, 1 failed)',
    first,
    second,
  ]);
});
