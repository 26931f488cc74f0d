import { approximateSize } from './approximate-size.ts';
import { type Counts, noCounts } from './counts.ts';
import type { Fault } from './fault.ts';
import type { Origin } from './origin.ts';
import type { ResultsAppend } from './store.ts';

/** The most that a chunk of the engine's choosing carries. */
export const MAX_CHUNK_MESSAGES = 10_000;
export const MAX_CHUNK_BYTES = 4 * 1024 * 1024;

/** One in this many of a function's results is weighed. */
export const WEIGH_EVERY = 256;

/** Messages, with notes among them (see `Part.note`). `origins[i]` belongs to `values[i]`. */
export interface Batch<T = unknown> {
  readonly values: T[];
  readonly origins: Origin[];
}

export function slice({ values, origins }: Batch, start: number, end?: number): Batch {
  return { values: values.slice(start, end), origins: origins.slice(start, end) };
}

/** The messages that travel and commit together. Each stage emits one chunk for each that it gets, with the same ledger. */
export interface Chunk<T = unknown> extends Batch<T> {
  readonly ledger: Ledger;
}

/** `complete`: no message will ever follow. `drained`: none will in this run. */
export type Ending = 'complete' | 'drained';

export interface Failure {
  fault: Fault;
  /** What was thrown. */
  error?: unknown;
  /** The message's index among those that its stage handled in this chunk. */
  index: number;
}

/** The dead letters that a chunk takes back into its flow. */
export interface Replay {
  /** Its commit removes them. */
  readonly letters: Fault[];
  /** By stage: the messages that join the chunk before it, and those that join behind it. */
  readonly entering: Map<string, Batch>;
  readonly leaving: Map<string, Batch>;
}

/** All that a chunk changes on its way. It becomes durable at once, with the chunk's rows, or not at all. */
export class Ledger {
  /** How many messages a stage may bring into this chunk from its state. */
  readonly size: number;
  /** How many were brought in, by the source or from state, and about how large they are. */
  taken = 0;
  bytes = 0;
  /** Set once the input has ended. A stage that still has messages to give clears it, and asks for another chunk. */
  ending: Ending | undefined;
  /** Set while the lane has letters to replay, so that its first stage can't end it. */
  mustGoOn = false;
  replay: Replay | undefined;
  /** Where the source stands after this chunk. Absent if the chunk read nothing. */
  source: { position: unknown; fingerprint: string | undefined; fraction: number | undefined } | undefined;

  /** Encoded values by store key. `undefined` deletes. */
  readonly changes = new Map<string, string | undefined>();
  readonly results: ResultsAppend[] = [];
  readonly counts = new Map<string, Counts>();
  /** How many messages a stage has called its function for to the end, where that is not how many came in. */
  readonly handled = new Map<string, number>();
  /** Bad records, each of which counts against `skip`. */
  readonly failures: Failure[] = [];
  /** Groups that failed. `skip` has counted their parts, but a long run of them is as unhealthy as one of records. */
  readonly failedGroups: Failure[] = [];
  /** A failed part adds no dead letter of its own: its group does. */
  readonly deadLetters: Fault[] = [];
  /** What a fan-out has sent to each branch, by the id of its queue, until that has taken it. */
  readonly aside = new Map<string, Batch>();
  readonly onCommit: (() => void)[] = [];

  constructor(size: number) {
    this.size = size;
  }

  /** Notes that the chunk has `count` messages like this one, which a function may have made far larger than its input. */
  weigh(sample: unknown, count: number): void {
    this.bytes = Math.max(this.bytes, approximateSize(sample) * count);
  }

  countsOf(stage: string): Counts {
    let counts = this.counts.get(stage);
    if (!counts) this.counts.set(stage, (counts = noCounts()));
    return counts;
  }
}
