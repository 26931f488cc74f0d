import { read, results } from 'millrace';
import { expect, test } from 'vitest';
import { listSource, range, run, storedResults, testStore } from '../support/flows.ts';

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
