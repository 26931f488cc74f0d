import { expect, test } from 'vitest';
import { Ledger } from '../../src/core/chunk.ts';
import { ChunkSize } from '../../src/engine/chunk-size.ts';

/** The size after many quick chunks. */
function settled(size: ChunkSize, { bytesEach, hasWaited = false, changesState = false }) {
  for (let round = 0; round < 50; round++) {
    const ledger = new Ledger(size.current);
    ledger.taken = ledger.size;
    ledger.bytes = ledger.size * bytesEach;
    if (changesState) ledger.changes.set('key', 'value');
    size.noteBusy(ledger, 1);
    size.noteWait(hasWaited);
    size.noteCommit(ledger, 1);
  }
  return size.current;
}

test.each([
  [{ bytesEach: 0 }, 10_000],
  [{ bytesEach: 32 }, 10_000],
  [{ bytesEach: 128 }, 4096],
  [{ bytesEach: 1024 }, 2500],
  [{ bytesEach: 4096 }, 1024],
  [{ bytesEach: 128, hasWaited: true }, 10_000],
  [{ bytesEach: 128, changesState: true }, 10_000],
])('chunks of %j settle at %i messages', (flow, expected) => {
  expect(settled(new ChunkSize(1024, 10_000), flow)).toBe(expected);
});

test('chunks grow again when the sink falls behind', () => {
  const size = new ChunkSize(1024, 10_000);
  expect([false, true].map((hasWaited) => settled(size, { bytesEach: 256, hasWaited }))).toEqual([2500, 10_000]);
});
