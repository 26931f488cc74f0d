import { availableParallelism } from 'node:os';
import { read } from 'millrace';
import { expect, onTestFinished, test, vi } from 'vitest';
import { listSource } from '../support/flows.ts';
import { runHere, sinkByPartition } from './support.ts';

test.each([
  ['no limit on memory', 0, availableParallelism()],
  ['room for one', 399, 1],
  ['room for none', 128, 1],
  ['room for two', 400, Math.min(2, availableParallelism())],
])('with %s, a step has as many threads as fit', async (_, mebibytes, threads) => {
  const limit = vi.spyOn(process, 'constrainedMemory').mockReturnValue(mebibytes * 2 ** 20);
  onTestFinished(() => limit.mockRestore());
  const partition = vi.fn<(count, context) => Promise<{ data: number }[]>>(async () => [{ data: 0 }]);
  await runHere(() => read({ ...listSource([1]), partition }, { partitions: true }).write(sinkByPartition()));
  expect(partition.mock.calls[0]![1].threads).toBe(threads);
});
