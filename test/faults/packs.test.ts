import fc from 'fast-check';
import {
  correctDeadLetter,
  countDeadLetters,
  discardDeadLetters,
  getDeadLetter,
  pageOfDeadLetters,
  read,
  resetJob,
} from 'millrace';
import { expect, test } from 'vitest';
import { listSink, listSource, range } from '../support/flows.ts';
import { describeStores } from '../support/stores.ts';
import { jobBench } from './support.ts';

const skip = { limit: 10_000 };

/** While it is broken all fail: multiples of 7 with a TypeError, and the others with a RangeError. */
async function allBad(url: string, messages: { n: number }[]) {
  const [sink, state] = [listSink(), { isBroken: true }];
  const check = (message: { n: number }) => {
    if (state.isBroken) throw message.n % 7 === 0 ? new TypeError('seventh') : new RangeError(`bad ${message.n % 2}`);
    return message;
  };
  const bench = await jobBench(url, () =>
    read(listSource(messages), { skip, chunk: 300 }).transform(check).write(sink),
  );
  await bench.run();
  return { ...bench, sink, state };
}

const keysOf = (store) => store.state.scanKeys({ from: 'dead/', to: 'dead0' }, 10_000);

describeStores((newStore) => {
  test('letters that were stored together are listed, changed and replayed one by one', async () => {
    const messages = range(700).map((n) => ({ n, at: new Date(n), big: BigInt(n) }));
    const { store, letters, replay, sink, state } = await allBad(await newStore(), messages);
    const all = await letters();
    expect(await keysOf(store)).toHaveLength(5);
    expect(all.map(({ message, error, place }) => [message, error.message, place])).toEqual(
      messages.map((each) => [each, each.n % 7 === 0 ? 'seventh' : `bad ${each.n % 2}`, `list record ${each.n}`]),
    );

    const [discarded, corrected, retried] = [all[9]!, all[270]!, all[699]!];
    await discardDeadLetters(store, { ids: [discarded.id] });
    await correctDeadLetter(store, corrected.id, { message: { n: -1 } });
    expect(await replay({ ids: [retried.id] })).toMatchObject({ replayed: 0, failed: 1 });
    expect(await getDeadLetter(store, discarded.id)).toBeUndefined();
    expect(await getDeadLetter(store, all[400]!.id)).toEqual(all[400]);
    const left = all.toSpliced(9, 1);
    const untouched = (list) => list.filter(({ id }) => id !== corrected.id && id !== retried.id);
    expect(untouched(await letters())).toEqual(untouched(left));

    const kinds = fc.constantFrom(undefined, 'TypeError', 'RangeError');
    await fc.assert(
      fc.asyncProperty(kinds, fc.nat(699), fc.integer({ min: 1, max: 400 }), async (error, at, limit) => {
        const { id: last } = all[at]!;
        const page = await pageOfDeadLetters(store, { error, limit, after: `test/${last}` });
        const expected = left.filter((each) => each.id > last && (error ?? each.error.name) === each.error.name);
        expect(page.letters.map(({ id }) => id)).toEqual(expected.slice(0, limit).map(({ id }) => id));
      }),
      { seed: 3, numRuns: 30 },
    );

    state.isBroken = false;
    expect(await replay({ error: 'TypeError' })).toMatchObject({ replayed: 100 });
    expect(await countDeadLetters(store, { status: 'dead' })).toBe(599);
    expect(await replay()).toMatchObject({ replayed: 599 });
    expect((sink.rows as { n: number }[]).map(({ n }) => n).toSorted((a, b) => a - b)).toEqual([
      -1,
      ...range(700).filter((n) => n !== 10 && n !== 271),
    ]);
    expect(await store.state.scanKeys({ from: 'dead-kind/', to: 'dead-kind0' }, 1)).toEqual([]);
    expect(await keysOf(store)).toEqual([]);
  }, 60_000);
});

test('large letters have a row each, and a reset removes both kinds', async () => {
  const messages = range(304).map((n) => ({ n, text: n > 300 ? 'x'.repeat(100_000) : '' }));
  const { store, letters } = await allBad('memory:', messages);
  expect(await keysOf(store)).toHaveLength(2 + 4);
  expect((await letters()).map(({ message }) => message)).toEqual(messages);
  await resetJob(store, 'test');
  expect(await keysOf(store)).toEqual([]);
});

test('a page of a rare kind is whole, however many others are stored with its letters', async () => {
  const messages = range(9000).map((at) => ({ n: at % 300 === 0 ? 7 : 1 }));
  const { store } = await allBad('memory:', messages);
  const { letters, next } = await pageOfDeadLetters(store, { error: 'TypeError' });
  expect([letters.length, next]).toEqual([30, undefined]);
});
