import type { Batch, Recall } from './dialect.ts';

/**
 * The rows of a commit that have been sent. Those that outlive the parsing of the next chunk cost the garbage collector
 * a quarter of a bulk load's time. So where what was sent says all about them, they are let go of, and made again only if
 * the transaction fails.
 */
export class SentRows {
  readonly #rows: unknown[];
  readonly #batches: { fields: string[]; recall: Recall }[] = [];
  #count = 0;
  #hasLetGo = false;

  constructor(rows: unknown[]) {
    this.#rows = rows;
  }

  add({ fields, count }: Batch, recall: Recall | void): void {
    if (!fields || !recall) return;
    this.#batches.push({ fields, recall });
    this.#count += count;
  }

  /** Does nothing unless each row can be made again. */
  letGo(): void {
    this.#hasLetGo = this.#count === this.#rows.length;
    if (this.#hasLetGo) this.#rows.fill(undefined);
  }

  restore(): void {
    if (!this.#hasLetGo) return;
    let index = 0;
    for (const { fields, recall } of this.#batches) {
      const values = recall();
      for (let first = 0; first < values.length; first += fields.length)
        this.#rows[index++] = Object.fromEntries(fields.map((field, at) => [field, values[first + at]]));
    }
  }
}
