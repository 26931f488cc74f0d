import { listResults, read, readResults, results } from 'millrace';
import { expect, test } from 'vitest';
import { deadLetters, listSource, range, run, storedResults, testStore, toArray } from '../support/flows.ts';

test('results keep the newest, up to their cap', async () => {
  const store = await testStore();
  await run(
    () =>
      read(listSource(range(2500)))
        .transform((n) => ({ n: BigInt(n) }))
        .write(results('kept', { max: 1200 })),
    { store },
  );
  expect(await storedResults(store, 'kept')).toEqual(range(1200, 1301).map((n) => ({ n: BigInt(n) })));
});

test('a result larger than the whole cap is a bad record, and pushes nothing out', async () => {
  const store = await testStore();
  await run(
    () => read(listSource(['a', 'x'.repeat(99), 'b']), { skip: { limit: 1 } }).write(results('kept', { maxBytes: 50 })),
    { store },
  );
  expect(await storedResults(store, 'kept')).toEqual(['a', 'b']);
  expect(await deadLetters(store)).toMatchObject([{ stage: 'write', place: 'list record 2' }]);
});

test('a follower gets new results, and is told how many the cap took from it', async () => {
  const store = await testStore();
  const stop = new AbortController();
  const write = (values) =>
    run(() => read(listSource(values)).write(results('kept', { max: 2 })), { store, newInstance: true });
  const follower = readResults(store, 'kept', { follow: true, signal: stop.signal });
  const first = follower.next();
  await write(['a']);
  expect((await first).value).toEqual({ sequence: 1, value: 'a', missed: 0 });
  await write(['b', 'c', 'd', 'e']);
  expect((await follower.next()).value).toEqual({ sequence: 4, value: 'd', missed: 2 });
  await follower.next();
  stop.abort();
  expect((await follower.next()).done).toBe(true);
});

test('a collection that got no results is known by its name', async () => {
  const store = await testStore();
  await run(() => read(listSource([])).write(results('none')), { store });
  expect(await toArray(listResults(store))).toEqual(['none']);
});
