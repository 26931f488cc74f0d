import type { Store } from '../../core/store.ts';
import { type DeadLetter, unpackingChanges } from '../../engine/dead-letter.ts';
import type { Change } from '../../engine/delivery.ts';
import { packNameOf } from '../../engine/letter-pack.ts';
import { lettersById } from './stored-letters.ts';
import { inTurn } from './turn.ts';

/** How many letters one commit changes, and how many packs it may have to undo for them. */
export const BATCH = 1000;
const PACKS = 50;

/** Reads the letters that are still there, some at a time, and commits what `changesFor` makes of them. */
export async function changeLetters(
  store: Store,
  job: string,
  ids: readonly string[],
  changesFor: (letters: DeadLetter[]) => Promise<Change[]> | Change[],
): Promise<void> {
  for (const batch of batchesOf(ids)) {
    await inTurn(store, job, async (commit) => {
      const { letters, packs } = await lettersById(store.state, job, batch);
      const changes = await changesFor(letters);
      if (changes.length > 0) await commit([...new Map([...packs.flatMap(unpackingChanges), ...changes])]);
    });
  }
}

function* batchesOf(ids: readonly string[]): Generator<string[]> {
  let batch: string[] = [];
  const packs = new Set<string>();
  for (const id of ids) {
    if (batch.length === BATCH || (packs.size === PACKS && !packs.has(packNameOf(id)))) {
      yield batch;
      batch = [];
      packs.clear();
    }
    batch.push(id);
    packs.add(packNameOf(id));
  }
  if (batch.length > 0) yield batch;
}
