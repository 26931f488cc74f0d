import type { Fence, Store } from '../../core/store.ts';
import { letterChange, type LetterSource } from '../../engine/dead-letter.ts';
import type { Change } from '../../engine/delivery.ts';
import { requestChanges } from '../../engine/replay/request.ts';
import { hasCommitInDoubt } from '../inspect.ts';
import type { LetterIds } from './letter-ids.ts';
import { lettersById } from './stored-letters.ts';

const BATCH = 1000;

/**
 * Gives back the letters of which a refused flow has taken nothing, so that they can still be corrected or discarded.
 * `owner` is the lease of their job, whose flow has ended.
 */
export async function withdrawRequests(
  { state, lanes }: Store,
  owner: Fence,
  { job, instance }: LetterSource,
  ids: LetterIds,
  force: boolean,
  reason: string,
): Promise<void> {
  if (await hasCommitInDoubt(state, instance)) return;
  for (const batch of ids.lists(BATCH)) {
    const { letters } = await lettersById(state, job, batch);
    const changes: Change[] = [];
    for (const letter of letters.filter(({ status }) => status === 'replaying')) {
      const [, ...requests] = requestChanges(letter, force);
      const stored = await state.get(requests.map(([key]) => key));
      if (requests.some(([, value], at) => value !== stored[at])) continue;
      changes.push(letterChange({ ...letter, status: 'dead', notReplayed: reason }));
      for (const [key] of requests) changes.push([key, undefined]);
    }
    if (changes.length > 0) await lanes.commit(owner, { changes });
  }
}
