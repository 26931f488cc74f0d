import { decode, encode, whyUnstorable } from '../../core/codec.ts';
import { RefusedError } from '../../core/errors.ts';
import type { Fault } from '../../core/fault.ts';
import { option } from '../../core/options.ts';
import { redact } from '../../core/secrets.ts';
import { show } from '../../core/show.ts';
import type { Store } from '../../core/store.ts';
import { type DeadLetter, letterChange } from '../../engine/dead-letter.ts';
import { InterventionEntry } from '../history/interventions.ts';
import { changeLetters } from './change.ts';
import { idOption, textOf } from './filter.ts';
import { getDeadLetter } from './list.ts';

/** How much of a corrected message history keeps. */
const LONGEST_KEPT = 2000;

export interface Correction {
  /** What the stage is to get. For a record that didn't parse, its text. */
  message: unknown;
  /** For a group: which of its failed parts, from 1. It may be left out if there is one. */
  part?: number | undefined;
  job?: string | undefined;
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
