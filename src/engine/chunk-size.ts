import { type Ledger, MAX_CHUNK_BYTES, MAX_CHUNK_MESSAGES } from '../core/chunk.ts';

/** How long a chunk should keep its lane busy, in milliseconds. */
const BUSY = { least: 100, most: 2000 };

/** A change of state, with its key and its encoded value, takes as much memory as this many messages. */
const CHANGE_WEIGHT = 2;

/** The messages of a chunk this small are mostly done with before the garbage collector has had to move them. */
const SMALL_BYTES = MAX_CHUNK_BYTES / 8;

/** No chunk is cut below this many messages for that gain, since a sink pays for each commit. */
const SMALL_COUNT = MAX_CHUNK_MESSAGES / 4;

/** Chooses chunk sizes from how long chunks take, so that slow flows commit often and bulk loads commit big. */
export class ChunkSize {
  readonly #max: number;
  #size: number;
  #fanOut = 1;
  #bytesEach = 0;
  #enoughBytes = MAX_CHUNK_BYTES;
  #busy = 0;
  #commitTime = 0;

  constructor(first: number, max: number) {
    this.#max = max;
    this.#size = Math.min(first, max);
  }

  get current(): number {
    const enough = Math.max(SMALL_COUNT, this.#enoughBytes / this.#bytesEach);
    return Math.max(
      1,
      Math.floor(Math.min(this.#size, MAX_CHUNK_MESSAGES / this.#fanOut, MAX_CHUNK_BYTES / this.#bytesEach, enough)),
    );
  }

  /** How many messages one that enters a chunk has lately become. */
  get fanOut(): number {
    return this.#fanOut;
  }

  /** The chunk kept the lane from starting another for this long. */
  noteBusy({ size, taken, bytes }: Ledger, busy: number): void {
    if (taken > 0) this.#bytesEach = Math.max(this.#bytesEach, bytes / taken);
    this.#busy = busy;
    if (busy > this.#target)
      this.#size = Math.min(this.#size, Math.max(1, Math.floor(size * Math.max(this.#target / busy, 1 / 4))));
  }

  /** Chunks shrink while the source is all that the lane waits for, since larger ones would gain it nothing. */
  noteWait(hadToWait: boolean): void {
    this.#enoughBytes = hadToWait
      ? Math.min(MAX_CHUNK_BYTES, this.#enoughBytes * 1.5)
      : Math.max(SMALL_BYTES, this.#enoughBytes * 0.9);
  }

  noteCommit(ledger: Ledger, commitTime: number): void {
    if (ledger.taken === 0) return;
    const wasFull = ledger.taken >= this.current;
    this.#commitTime = commitTime;
    this.#bytesEach = ledger.bytes / ledger.taken;
    const widest = Math.max(ledger.changes.size * CHANGE_WEIGHT, ...[...ledger.counts.values()].map(({ out }) => out));
    this.#fanOut = Math.max(1, widest / ledger.taken);
    // State is cheaper in large pieces, such as the runs of a sort.
    if (ledger.changes.size > 0) this.#enoughBytes = MAX_CHUNK_BYTES;
    if (wasFull && this.#busy * 2 <= this.#target) this.#size = Math.min(this.#max, this.current * 2);
  }

  /** Smaller chunks don't make a slow commit faster, so the work must outweigh it. */
  get #target(): number {
    return Math.min(BUSY.most, Math.max(BUSY.least, 3 * this.#commitTime));
  }
}
