import { type Ledger, MAX_CHUNK_MESSAGES } from '../core/chunk.ts';

/** How long a chunk should keep its lane busy, in milliseconds. */
const BUSY = { least: 100, most: 2000 };

/** Chooses chunk sizes from how long chunks take, so that slow flows commit often and bulk loads commit big. */
export class ChunkSize {
  readonly #max: number;
  #size: number;
  #fanOut = 1;
  #busy = 0;
  #commitTime = 0;

  constructor(first: number, max: number) {
    this.#max = max;
    this.#size = Math.min(first, max);
  }

  get current(): number {
    return Math.max(1, Math.min(this.#size, Math.floor(MAX_CHUNK_MESSAGES / this.#fanOut)));
  }

  /** How many messages one that enters a chunk has lately become. */
  get fanOut(): number {
    return this.#fanOut;
  }

  /** A chunk of this size kept the lane from starting another for this long. */
  noteBusy(size: number, busy: number): void {
    this.#busy = busy;
    if (busy > this.#target)
      this.#size = Math.min(this.#size, Math.max(1, Math.floor(size * Math.max(this.#target / busy, 1 / 4))));
  }

  noteCommit(ledger: Ledger, commitTime: number): void {
    if (ledger.taken === 0) return;
    const wasFull = ledger.taken >= this.current;
    this.#commitTime = commitTime;
    this.#fanOut = Math.max(1, ...[...ledger.counts.values()].map((counts) => counts.out / ledger.taken));
    if (wasFull && this.#busy * 2 <= this.#target) this.#size = Math.min(this.#max, this.current * 2);
  }

  /** Smaller chunks don't make a slow commit faster, so the work must outweigh it. */
  get #target(): number {
    return Math.min(BUSY.most, Math.max(BUSY.least, 3 * this.#commitTime));
  }
}
