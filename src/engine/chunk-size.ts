import { type Ledger, MAX_CHUNK_BYTES, MAX_CHUNK_MESSAGES } from '../core/chunk.ts';

/** How long a chunk should keep its lane busy, in milliseconds. */
const BUSY = { least: 100, most: 2000 };

/** A change of state, with its key and its encoded value, takes as much memory as this many messages. */
const CHANGE_WEIGHT = 2;

/** Chooses chunk sizes from how long chunks take, so that slow flows commit often and bulk loads commit big. */
export class ChunkSize {
  readonly #max: number;
  #size: number;
  #fanOut = 1;
  #bytesEach = 0;
  #busy = 0;
  #commitTime = 0;

  constructor(first: number, max: number) {
    this.#max = max;
    this.#size = Math.min(first, max);
  }

  get current(): number {
    return Math.max(
      1,
      Math.floor(Math.min(this.#size, MAX_CHUNK_MESSAGES / this.#fanOut, MAX_CHUNK_BYTES / this.#bytesEach)),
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

  noteCommit(ledger: Ledger, commitTime: number): void {
    if (ledger.taken === 0) return;
    const wasFull = ledger.taken >= this.current;
    this.#commitTime = commitTime;
    this.#bytesEach = ledger.bytes / ledger.taken;
    const widest = Math.max(ledger.changes.size * CHANGE_WEIGHT, ...[...ledger.counts.values()].map(({ out }) => out));
    this.#fanOut = Math.max(1, widest / ledger.taken);
    if (wasFull && this.#busy * 2 <= this.#target) this.#size = Math.min(this.#max, this.current * 2);
  }

  /** Smaller chunks don't make a slow commit faster, so the work must outweigh it. */
  get #target(): number {
    return Math.min(BUSY.most, Math.max(BUSY.least, 3 * this.#commitTime));
  }
}
