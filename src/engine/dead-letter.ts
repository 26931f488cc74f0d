import { hash, randomBytes } from 'node:crypto';
import { encode } from '../core/codec.ts';
import type { Fault, Phase } from '../core/fault.ts';
import { keys } from '../core/keyspace.ts';
import type { Change } from './delivery.ts';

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
  /** Followed by a kind's digest, a slash and a letter's id. */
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

const TIME_DIGITS = 9;

/** Keeps the letters of one process in order within a millisecond. */
let serial = 0;

/** How the ids of this millisecond begin. */
export function idPrefixAt(time: number): string {
  return Math.max(0, Math.floor(time)).toString(36).padStart(TIME_DIGITS, '0');
}

export function timeOfId(id: string): Date {
  return new Date(parseInt(id.slice(0, TIME_DIGITS), 36));
}

export function idMaker(now: number): () => string {
  const time = idPrefixAt(now);
  const salt = randomBytes(3).toString('hex');
  return () => `${time}${(serial++).toString(36).padStart(6, '0')}${salt}`;
}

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
  readonly #digests = new Map<string, string>();

  constructor(source: LetterSource, writer: string, before: LetterTally | undefined) {
    this.tally = { ...source, kinds: structuredClone(before?.kinds ?? {}), made: before?.made ?? 0 };
    this.#writer = writer;
  }

  get changes(): Change[] {
    const { job, instance } = this.tally;
    return [...this.#changes, [letterKeys.tallies(job, instance) + this.#writer, encode(this.tally)]];
  }

  add(letter: DeadLetter): void {
    this.#changes.set(...letterChange(letter));
    this.#count(letter, 1);
    if (letter.replays === 0) this.tally.made++;
  }

  remove(letter: DeadLetter): void {
    this.#changes.set(letterKeys.letter(letter.job, letter.id), undefined);
    this.#count(letter, -1);
  }

  #count({ id, job, instance, stage, error }: DeadLetter, change: 1 | -1): void {
    const name = `${stage} ${error.name}`;
    let digest = this.#digests.get(name);
    if (!digest) this.#digests.set(name, (digest = hash('sha256', name).slice(0, 10)));
    (this.tally.kinds[digest] ??= { stage, error: error.name, count: 0 }).count += change;
    this.#changes.set(`${letterKeys.index(job, instance)}${digest}/${id}`, change === 1 ? '1' : undefined);
  }
}
