import { hash } from 'node:crypto';
import { encode } from '../core/codec.ts';
import type { Fault, Phase } from '../core/fault.ts';
import { keys } from '../core/keyspace.ts';
import type { Change } from './delivery.ts';
import { packNameOf, packOf } from './letter-pack.ts';

/** The run of a flow that a letter came from: a job's, a step's or a partition's. */
export interface LetterSource {
  job: string;
  subject: string;
  instance: string;
  step?: string;
  partition?: string;
  /** Set if the flow has no end. */
  isPolling?: true;
}

/** A message that failed for good. It commits with its chunk. */
export interface DeadLetter extends Fault, LetterSource {
  /** Sorts as `failedAt` does. */
  id: string;
  /** When it first failed. */
  failedAt: Date;
  phase: Phase;
  /** The lane that it failed in, which tells the inputs of a stage apart. */
  lane: string;
  /**
   * Says who may change it. `dead`: whoever has the lease on its job's letters. `replaying`: only the lane that it is to
   * enter, whose commit removes it.
   */
  status: 'dead' | 'replaying';
  /** How often it has been replayed and has failed again, and when it last did. */
  replays: number;
  failedAgainAt?: Date;
  /** The letter whose replay has made this one, where that could not keep its id. */
  replayOf?: string;
  /** Set if its message has been changed since it last failed. */
  correctedAt?: Date;
  /** Why its flow turned the last replay down. */
  notReplayed?: string;
}

/** What tallies and the index go by. */
export interface LetterKind {
  stage: string;
  /** The error's name. */
  error: string;
}

/** The letters of one instance that one writer has added, less those that it has removed. */
export interface LetterTally extends LetterSource {
  kinds: Record<string, LetterKind & { count: number }>;
  /** How many it has ever added, but for those that failed again in a replay. */
  made: number;
}

export const letterKeys = {
  letter: (job: string, id: string): string => keys.deadLetters(job) + id,
  /** Followed by a kind's digest, a slash, and a letter's id or a pack's name. */
  index: (job: string, instance: string): string => `dead-kind/${job}/${instance}/`,
  /** Followed by the name of the lane that writes it, or by `-` for what was discarded. */
  tallies: (job?: string, instance?: string): string =>
    `dead-tally/${[job, instance].map((name) => (name === undefined ? '' : `${name}/`)).join('')}`,
  /** The sum of `made` in the job's tallies that have been removed. */
  madeBefore: (job: string): string => `dead-made/${job}`,
  /** What is kept while letters are replayed into an instance that has completed lies under this. */
  rounds: (instance?: string): string => (instance === undefined ? 'replay-round/' : `replay-round/${instance}/`),
  /** Followed by a letter's id, and the number of one of its requests. */
  replays: (instance?: string): string => (instance === undefined ? 'replay/' : `replay/${instance}/`),
};

/** In characters. Letters that would make a larger pack are stored one by one. */
const LARGEST_PACK = 256 * 1024;

export function sourceOf({
  job,
  subject,
  instance,
  step,
  partition,
  isPolling,
}: Pick<LetterSource, 'job' | 'subject' | 'instance'> & {
  step?: string | undefined;
  partition?: string | undefined;
  isPolling?: boolean;
}): LetterSource {
  return {
    job,
    subject,
    instance,
    ...(step !== undefined && { step }),
    ...(partition !== undefined && { partition }),
    ...(isPolling && { isPolling }),
  };
}

export function letterChange(letter: DeadLetter): Change {
  return [letterKeys.letter(letter.job, letter.id), encode(letter)];
}

/** Adds and removes letters of one instance, with their index and a tally, for one commit. */
export class LetterChanges {
  readonly tally: LetterTally;
  readonly #writer: string;
  readonly #changes = new Map<string, string | undefined>();
  /** The new letters, by the name of their pack. */
  readonly #packs = new Map<string, DeadLetter[]>();

  constructor(source: LetterSource, writer: string, before: LetterTally | undefined) {
    this.tally = { ...source, kinds: structuredClone(before?.kinds ?? {}), made: before?.made ?? 0 };
    this.#writer = writer;
  }

  get changes(): Change[] {
    const { job, instance } = this.tally;
    const packs = [...this.#packs].flatMap(([name, letters]) => packChanges(name, letters));
    return [...this.#changes, ...packs, [letterKeys.tallies(job, instance) + this.#writer, encode(this.tally)]];
  }

  add(letter: DeadLetter): void {
    const name = packNameOf(letter.id);
    // One that has been replayed may have its id from a pack that is gone.
    if (letter.replays > 0) for (const change of ownChanges(letter)) this.#changes.set(...change);
    else if (this.#packs.has(name)) this.#packs.get(name)!.push(letter);
    else this.#packs.set(name, [letter]);
    this.#count(letter, 1);
    if (letter.replays === 0) this.tally.made++;
  }

  remove(letter: DeadLetter): void {
    this.#changes.set(letterKeys.letter(letter.job, letter.id), undefined);
    this.#changes.set(indexKeyOf(letter, letter.id), undefined);
    this.#count(letter, -1);
  }

  #count(letter: DeadLetter, change: 1 | -1): void {
    const { stage, error } = letter;
    (this.tally.kinds[digestOf(letter)] ??= { stage, error: error.name, count: 0 }).count += change;
  }
}

/** Puts a row for each of a pack's letters in its place. */
export function unpackingChanges(letters: readonly DeadLetter[]): Change[] {
  const [{ job, id }] = letters as [DeadLetter];
  const name = packNameOf(id);
  const removals = [letterKeys.letter(job, name), ...indexKeysOf(letters, name)].map((key): Change => [key, undefined]);
  return [...removals, ...letters.flatMap(ownChanges)];
}

function packChanges(name: string, letters: readonly DeadLetter[]): Change[] {
  const text = letters.length > 1 ? encode(packOf(letters)) : undefined;
  if (text === undefined || text.length > LARGEST_PACK) return letters.flatMap(ownChanges);
  return [
    [letterKeys.letter(letters[0]!.job, name), text],
    ...indexKeysOf(letters, name).map((key): Change => [key, '']),
  ];
}

function ownChanges(letter: DeadLetter): Change[] {
  return [letterChange(letter), [indexKeyOf(letter, letter.id), '']];
}

function indexKeysOf(letters: readonly DeadLetter[], name: string): string[] {
  const kinds = new Map(letters.map((letter) => [digestOf(letter), letter]));
  return [...kinds.values()].map((letter) => indexKeyOf(letter, name));
}

function indexKeyOf(letter: DeadLetter, name: string): string {
  return `${letterKeys.index(letter.job, letter.instance)}${digestOf(letter)}/${name}`;
}

/** Letters mostly come in runs of one kind. */
let lastKind = { stage: '', error: '', digest: '' };

function digestOf({ stage, error: { name } }: DeadLetter): string {
  if (stage !== lastKind.stage || name !== lastKind.error)
    lastKind = { stage, error: name, digest: hash('sha256', `${stage} ${name}`).slice(0, 10) };
  return lastKind.digest;
}
