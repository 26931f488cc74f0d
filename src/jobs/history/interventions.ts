import { decode, encode } from '../../core/codec.ts';
import { withPrefix } from '../../core/keyspace.ts';
import type { KeyRange, State } from '../../core/store.ts';
import type { DeadLetter, LetterSource } from '../../engine/dead-letter.ts';
import type { Change } from '../../engine/delivery.ts';
import { jobInstanceOf } from '../dead-letters/filter.ts';
import { idPrefixAt, newExecutionId } from '../execution-record.ts';

/** What an operator has done to dead letters of one flow, step or partition. */
export interface Intervention {
  action: 'replay' | 'correct' | 'discard';
  at: Date;
  step?: string;
  partition?: string;
  /** How many letters it took, and the first 100 of them. */
  count: number;
  letters: { id: string; place: string }[];
  /** For a correction: the message as text, cut at 2,000 characters. */
  before?: string;
  after?: string;
  /** For a replay, unless it is under way or was cut short. */
  outcome?: { replayed: number; failed: number; refused: number; pending: number; supplements: string[] };
}

const MOST_NAMED = 100;
const MOST_SHOWN = 100;

/** An intervention's entry in history. Its changes commit with those of the letters, so that neither is without the other. */
export class InterventionEntry {
  readonly #key: string;
  readonly #entry: Intervention;

  constructor(action: Intervention['action'], { instance, step, partition }: LetterSource) {
    const at = new Date();
    this.#key = prefixOf(jobInstanceOf(instance)) + newExecutionId(at.getTime());
    this.#entry = { action, at, ...(step && { step }), ...(partition && { partition }), count: 0, letters: [] };
  }

  add({ id, place }: DeadLetter): void {
    if (this.#entry.count++ < MOST_NAMED) this.#entry.letters.push({ id, place });
  }

  change(facts?: Pick<Intervention, 'before' | 'after' | 'outcome'>): Change {
    return [this.#key, encode({ ...this.#entry, ...facts })];
  }
}

/** An instance's latest, newest first. */
export async function interventionsIn(state: State, instance: string): Promise<Intervention[]> {
  const entries = await state.scan(withPrefix(prefixOf(instance)), MOST_SHOWN);
  return entries.map(({ value }) => decode(value) as Intervention);
}

/** The keys of an instance's interventions that began after a time, and of the others. */
export function interventionsAround(instance: string, time: Date): { newer: KeyRange; older: KeyRange } {
  const { from, to } = withPrefix(prefixOf(instance));
  const cut = from + idPrefixAt(time.getTime());
  return { newer: { from, to: cut }, older: { from: cut, to } };
}

function prefixOf(instance: string): string {
  return `intervention/${instance}/`;
}
