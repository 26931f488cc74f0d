import type { ChannelContext } from './channel.ts';

export const MAX_PARTITIONS = 1000;

/** Which of a flow's partitions is reading or writing. */
export interface Partition {
  /** Names it in logs, in the store and in the names of files. */
  readonly id: string;
  /** From 0. */
  readonly index: number;
}

/** One share of a source's records. It is stored, so it must be plain data. */
export interface Part {
  /** Default: its number, from 1. */
  id?: string | undefined;
  /** What a reader needs to give just these records. */
  data: unknown;
  /** Set if it is a stretch of some order. It must start where the one before ends. An absent end is open. */
  span?: { from?: unknown; to?: unknown };
  /** Set if it is some whole things, such as files. No other part may have one of them. */
  members?: string[];
  /** For people, such as `lines 2 to 5000`. */
  description?: string;
}

export interface PartitionContext extends ChannelContext {
  /** The field whose ranges the user has asked for. Records with equal values in it must then share a part. */
  readonly range: string | undefined;
  /** How many partitions will run at once. It is a good number of parts, where none is asked for. */
  readonly threads: number;
  /** On a rerun, the stored parts. Each must come back in its place, fitted to the input as it is now. More may follow. */
  readonly earlier: readonly Part[] | undefined;
}

/** A key, as far as it takes to tell which messages must meet. */
export interface StageKey {
  readonly parts: readonly { readonly field: string | ((message: unknown) => unknown); readonly as?: string }[];
}

/** What `read()` was asked for. With no `key`, the source cuts itself. */
export interface Partitioning {
  readonly count: number | undefined;
  readonly threads: number | undefined;
  readonly range: string | undefined;
  /** False if it doesn't matter which of several rows with one key is written last. */
  readonly ordered: boolean | undefined;
  /** Records go by the hash of this key, or else by the list of `values` that has it. */
  readonly key: StageKey | undefined;
  readonly values: Readonly<Record<string, readonly unknown[]>> | undefined;
}
