import { openStore, read, RowsRefusedError, type Sink } from 'millrace';
import { expect, test } from 'vitest';
import { atEveryStep, runThroughCrashes } from '../support/crashes.ts';
import { deadLetters, listSink, listSource, range, run } from '../support/flows.ts';

const refusalsOf = (rows: number[], isBad) =>
  rows.flatMap((row, index) => (isBad(row) ? [{ index, error: new Error('refused') }] : []));

/** Leaves multiples of 3 out within its commit, and then refuses `late` by throwing. */
function leavingSink(late = 0) {
  const inner = listSink<number>();
  const offers: number[][] = [];
  const sink: Sink<number, void> = {
    identity: inner.identity,
    async openWriter(context) {
      const writer = await inner.openWriter(context);
      return {
        ...writer,
        async commit(rows, sequence, leaveOut) {
          offers.push(rows);
          const refused = refusalsOf(rows, (row) => row % 3 === 0);
          if (refused.length > 0) await leaveOut!(refused);
          if (rows.includes(late)) throw new RowsRefusedError(refusalsOf(rows, (row) => row === late));
          await writer.commit(
            rows.filter((row) => row % 3 !== 0),
            sequence,
          );
        },
      };
    },
  };
  return { sink, offers, rows: inner.rows };
}

test('a sink that leaves refused rows out is given each chunk once', async () => {
  const { sink, offers, rows } = leavingSink();
  const summary = await run(() => read(listSource(range(7)), { chunk: 3, skip: { limit: 2 } }).write(sink));
  expect(offers).toEqual([[1, 2, 3], [4, 5, 6], [7]]);
  expect(rows).toEqual([1, 2, 4, 5, 7]);
  expect(summary.stages.write).toMatchObject({ in: 7, out: 5, dead: 2 });
});

test('it commits nothing if that would pass the skip limit', async () => {
  const { sink, rows } = leavingSink();
  const { error } = await run(() => read(listSource(range(4))).write(sink));
  expect([rows, error?.message]).toEqual([[], expect.stringContaining('list record 3, at write: refused')]);
});

test('a crash at each step leaves each row in the sink or a dead letter, once', async () => {
  const steps = await atEveryStep(async (step) => {
    const store = await openStore('memory:');
    const { sink, rows } = leavingSink(7);
    const build = () => read(listSource(range(10)), { chunk: 4, skip: { limit: 4 } }).write(sink);
    const { crashes } = await runThroughCrashes({ build, identity: 'params' }, store, [step]);
    expect(rows).toEqual([1, 2, 4, 5, 8, 10]);
    expect((await deadLetters(store)).map(({ message }) => message)).toEqual([3, 6, 7, 9]);
    await store.close();
    return crashes;
  });
  expect(steps).toBeGreaterThan(16);
});
