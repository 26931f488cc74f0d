import { decode, encode, whyUnstorable } from '../../core/codec.ts';
import { RefusedError } from '../../core/errors.ts';
import type { Fault } from '../../core/fault.ts';
import { getValue } from '../../core/keyspace.ts';
import { option } from '../../core/options.ts';
import { redact } from '../../core/secrets.ts';
import { show } from '../../core/show.ts';
import type { Store } from '../../core/store.ts';
import {
  type DeadLetter,
  letterChange,
  LetterChanges,
  letterKeys,
  type LetterTally,
  sourceOf,
  unpackingChanges,
} from '../../engine/dead-letter.ts';
import type { Change } from '../../engine/delivery.ts';
import { packNameOf } from '../../engine/letter-pack.ts';
import { InterventionEntry } from '../history/interventions.ts';
import { pagesUnder, removeUnder } from '../repair/removal.ts';
import { type DeadLetterFilter, idOption, textOf } from './filter.ts';
import { getDeadLetter, listDeadLetters } from './list.ts';
import { lettersById } from './stored-letters.ts';
import { inTurn } from './turn.ts';

/** How many letters one commit changes, and how many packs it may have to undo for them. */
const BATCH = 1000;
const PACKS = 50;

/** How much of a corrected message history keeps. */
const LONGEST_KEPT = 2000;

/** Names the tally of discarded letters. No lane has this name. */
const DISCARDS = '-';

export interface Correction {
  /** What the stage is to get. For a record that didn't parse, its text. */
  message: unknown;
  /** For a group: which of its failed parts, from 1. It may be left out if there is one. */
  part?: number | undefined;
  job?: string | undefined;
}

export interface Discarded {
  discarded: number;
  /** Those that are being replayed are left. */
  replaying: number;
}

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

const correctionOptions = option.object({
  message: option.define('the corrected message', (value) => (value === undefined ? undefined : { value })),
  part: option.optional(option.wholeNumber(1)),
  job: option.optional(option.name),
});

/** Replaces a letter's message. Nothing is replayed. */
export async function correctDeadLetter(store: Store, id: string, correction: Correction): Promise<DeadLetter> {
  const { message, part, job } = correctionOptions(correction, 'the correction');
  const unstorable = whyUnstorable(message.value);
  if (unstorable) throw new RefusedError(unstorable.message);
  const found = await getDeadLetter(store, idOption(id, 'the id'), { job });
  if (!found) throw noSuchLetter(id);
  let corrected = found;
  await changeLetters(store, found.job, [id], ([stored]) => {
    if (!stored) throw noSuchLetter(id);
    if (stored.status === 'replaying')
      throw new RefusedError(`the dead letter ${id} is being replayed. Replay it again to see that through`);
    // The letters of a pack share what they have in common.
    const { notReplayed: _, ...letter } = { ...(decode(encode(stored)) as DeadLetter), correctedAt: new Date() };
    const fault = faultToCorrect(letter, part);
    const kept = (value: unknown): string => redact(textOf(value)).slice(0, LONGEST_KEPT);
    const facts = { before: kept(fault.message), after: kept(message.value) };
    replaceMessage(fault, message.value);
    corrected = letter;
    const entry = new InterventionEntry('correct', letter);
    entry.add(letter);
    return [letterChange(letter), entry.change(facts)];
  });
  return corrected;
}

export function noSuchLetter(id: string): RefusedError {
  return new RefusedError(`there is no dead letter ${id}. It may have been replayed or discarded`);
}

/** The messages that failed: a group's parts, or else the letter's own. */
export function failedParts(fault: Fault): Fault[] {
  return fault.causes?.flatMap(failedParts) ?? [fault];
}

export function faultToCorrect(letter: DeadLetter, part: number | undefined): Fault {
  const parts = failedParts(letter);
  const fault = part === undefined && parts.length > 1 ? undefined : parts[(part ?? 1) - 1];
  if (fault) return fault;
  throw new RefusedError(
    letter.causes
      ? `the dead letter ${letter.id} is a group with ${parts.length} failed ${parts.length === 1 ? 'part' : 'parts'}. Say which to correct with --part, from 1 to ${parts.length}`
      : `the dead letter ${letter.id} is no group, so it has no part ${part}`,
  );
}

function replaceMessage(fault: Fault, message: unknown): void {
  const { raw, place } = fault;
  if (raw?.hint !== undefined && typeof fault.message === 'string' && typeof message !== 'string')
    throw new RefusedError(
      `the record of ${place} is parsed again, so its correction must be text, but it is ${show(message)}`,
    );
  if (raw && raw.hint === undefined) raw.isReplaced = true;
  fault.message = message;
  delete fault.isText;
}

/** Removes all that is kept of the letters of these instances, and of their steps and partitions. None may be running. */
export async function forgetDeadLetters(store: Store, job: string, instances: Iterable<string>): Promise<void> {
  const { state } = store;
  for (const instance of instances) {
    const tallies = letterKeys.tallies(job, instance);
    if ((await state.scan({ from: tallies, to: `${tallies}\x7f` }, 1)).length === 0) continue;
    await inTurn(store, job, async (commit) => {
      await removeUnder(state, letterKeys.replays(instance), commit);
      await removeUnder(state, letterKeys.rounds(instance), commit);
      await removeUnder(state, letterKeys.index(job, instance), (removals) =>
        commit(
          removals.flatMap((removal): Change[] => [
            removal,
            [letterKeys.letter(job, removal[0].split('/').at(-1)!), undefined],
          ]),
        ),
      );
      let made = (await getValue<number>(state, letterKeys.madeBefore(job))) ?? 0;
      for await (const page of pagesUnder(state, tallies)) {
        for (const { value } of page) made += (decode(value) as LetterTally).made;
        await commit([...page.map(({ key }): Change => [key, undefined]), [letterKeys.madeBefore(job), encode(made)]]);
      }
    });
  }
}
