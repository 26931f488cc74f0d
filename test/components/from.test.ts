import { from, read } from 'millrace';
import { expect, test } from 'vitest';
import { listSink, run } from '../support/flows.ts';

test('reads an array', async () => {
  const sink = listSink();
  await run(() => read(from([1, 2, 3])).write(sink));
  expect(sink.rows).toEqual([1, 2, 3]);
});
