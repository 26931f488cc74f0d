import { MAX_CHUNK_BYTES } from '../../core/chunk.ts';
import { option } from '../../core/options.ts';

export interface OrderedOptions {
  /** About how many bytes of stored messages are in memory at once. Default 32 MiB. */
  memory?: number;
  name?: string;
}

export const orderedOptions = {
  memory: option.withDefault(option.wholeNumber(1024), 32 * 1024 * 1024),
  name: option.optional(option.name),
};

/** A run is one chunk of up to 10,000 messages, so ten million are merged in one pass. */
export const MOST_RUNS = 1280;

const SMALLEST_BLOCK = 256;

/** In bytes. */
export interface Sizes {
  /** For the current blocks of all runs that are being merged. */
  readonly merge: number;
  readonly block: number;
  /** A page of one key's messages. */
  readonly page: number;
  /** For such pages, and for reading ahead. */
  readonly cache: number;
  /** How much is read for one commit. */
  readonly turn: number;
}

export function sizesFor(memory: number): Sizes {
  return {
    merge: memory,
    block: Math.max(SMALLEST_BLOCK, Math.floor(memory / MOST_RUNS)),
    page: memory / 1024,
    cache: memory / 8,
    turn: Math.min(MAX_CHUNK_BYTES, memory / 4),
  };
}
