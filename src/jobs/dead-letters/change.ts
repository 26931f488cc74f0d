import { sleep, systemClock } from '../../core/clock.ts';
import { decode, encode, whyUnstorable } from '../../core/codec.ts';
import { kindOf, RefusedError, RunningElsewhereError } from '../../core/errors.ts';
import type { Fault } from '../../core/fault.ts';
import { getValue } from '../../core/keyspace.ts';
import { option } from '../../core/options.ts';
import { show } from '../../core/show.ts';
import type { Store } from '../../core/store.ts';
import {
  type DeadLetter,
  letterChange,
  LetterChanges,
  letterKeys,
  type LetterTally,
  sourceOf,
} from '../../engine/dead-letter.ts';
import type { Change } from '../../engine/delivery.ts';
import { Lease } from '../../engine/lease.ts';
import { pagesUnder, removeUnder } from '../repair/removal.ts';
import { type DeadLetterFilter, idOption } from './filter.ts';
import { getDeadLetter, lettersById, listDeadLetters } from './list.ts';

/** How many letters one commit changes. */
const BATCH = 1000;

/** Others have the lease for one commit at a time, so only a stalled one makes anyone wait this long. */
const LONGEST_WAIT = 30_000;
const LOOK_EVERY = 20;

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

/** Lets one process at a time change a job's letters. */
async function inTurn<T>(
  store: Store,
  job: string,
  work: (commit: (changes: Change[]) => Promise<void>) => Promise<T>,
): Promise<T> {
  const lease = new Lease(store.lanes, `dead-letters:${job}`, () => {});
  const giveUpAt = Date.now() + LONGEST_WAIT;
  for (;;) {
    try {
      await lease.take(() => {}, new AbortController().signal);
      break;
    } catch (error) {
      if (kindOf(error) !== 'elsewhere') throw error;
      if (Date.now() > giveUpAt)
        throw new RunningElsewhereError(`another process is changing the dead letters of ${job}`);
      await sleep(systemClock, LOOK_EVERY);
    }
  }
  return work((changes) => store.lanes.commit(lease, { changes })).finally(() => lease.release());
}

/** Reads the letters that are still there, some at a time, and commits what `changesFor` makes of them. */
export async function changeLetters(
  store: Store,
  job: string,
  ids: readonly string[],
  changesFor: (letters: DeadLetter[]) => Promise<Change[]> | Change[],
): Promise<void> {
  for (let start = 0; start < ids.length; start += BATCH) {
    await inTurn(store, job, async (commit) => {
      const changes = await changesFor(await lettersById(store.state, job, ids.slice(start, start + BATCH)));
      if (changes.length > 0) await commit(changes);
    });
  }
}

/** Removes the letters that fit, for good. An empty filter fits all. */
export async function discardDeadLetters(store: Store, filter: DeadLetterFilter): Promise<Discarded> {
  option.define('an object', (value) => value ?? undefined)(filter, 'the filter');
  const result = { discarded: 0, replaying: 0 };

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
      byInstance.get(instance)!.remove(letter);
    }
    return [...byInstance.values()].flatMap(({ changes }) => changes);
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
  return inTurn(store, found.job, async (commit) => {
    const [stored] = await lettersById(store.state, found.job, [id]);
    if (!stored) throw noSuchLetter(id);
    if (stored.status === 'replaying')
      throw new RefusedError(`the dead letter ${id} is being replayed. Replay it again to see that through`);
    const { notReplayed: _, ...letter } = { ...stored, correctedAt: new Date() };
    replaceMessage(faultToCorrect(letter, part), message.value);
    await commit([letterChange(letter)]);
    return letter;
  });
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
