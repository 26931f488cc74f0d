import { RefusedError } from '../../core/errors.ts';
import { getValue } from '../../core/keyspace.ts';
import type { Store } from '../../core/store.ts';
import { type DeadLetter, LetterChanges, letterKeys, type LetterTally, sourceOf } from '../../engine/dead-letter.ts';
import type { Change } from '../../engine/delivery.ts';
import { InterventionEntry } from '../history/interventions.ts';
import { BATCH, changeLetters } from './change.ts';
import type { DeadLetterFilter } from './filter.ts';
import { listDeadLetters } from './list.ts';

/** Names the tally of discarded letters. No lane has this name. */
const DISCARDS = '-';

export interface Discarded {
  discarded: number;
  /** Those that are being replayed are left. */
  replaying: number;
}

/** Removes the letters that fit, for good. An empty filter is refused unless it has `all`, as it may be an unset variable. */
export async function discardDeadLetters(
  store: Store,
  { all, ...filter }: DeadLetterFilter & { all?: boolean | undefined },
): Promise<Discarded> {
  if (all !== true && Object.values(filter).every((value) => value === undefined))
    throw new RefusedError('the filter is empty. To discard the dead letters of all jobs, give it all: true');
  const result = { discarded: 0, replaying: 0 };
  const entries = new Map<string, InterventionEntry>();

  async function removalsOf(letters: DeadLetter[]): Promise<Change[]> {
    const byInstance = new Map<string, LetterChanges>();
    for (const letter of letters) {
      const { job, instance, status } = letter;
      result[status === 'dead' ? 'discarded' : status]++;
      if (status !== 'dead') continue;
      if (!byInstance.has(instance)) {
        const tally = await getValue<LetterTally>(store.state, letterKeys.tallies(job, instance) + DISCARDS);
        byInstance.set(instance, new LetterChanges(sourceOf(letter), DISCARDS, tally));
      }
      if (!entries.has(instance)) entries.set(instance, new InterventionEntry('discard', letter));
      byInstance.get(instance)!.remove(letter);
      entries.get(instance)!.add(letter);
    }
    return [...byInstance].flatMap(([instance, { changes }]) => [...changes, entries.get(instance)!.change()]);
  }

  let batch = { job: '', ids: [] as string[] };
  for await (const { job, id } of listDeadLetters(store, filter)) {
    if (job !== batch.job || batch.ids.length === BATCH) {
      await changeLetters(store, batch.job, batch.ids, removalsOf);
      batch = { job, ids: [] };
    }
    batch.ids.push(id);
  }
  await changeLetters(store, batch.job, batch.ids, removalsOf);
  return result;
}
