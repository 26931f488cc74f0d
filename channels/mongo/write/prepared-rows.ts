import { type RefusedRow, RowsRefusedError } from 'millrace';
import { blame, refuseAny, type Writing } from './writing.ts';

/** Keeps a commit's prepared rows while it is repeated without refused ones, so that no function runs twice. */
export class PreparedRows<T, Prepared> {
  readonly #writing: Writing<T, Prepared>;
  #left: Prepared[] | undefined;
  #refusals = 0;

  constructor(writing: Writing<T, Prepared>) {
    this.#writing = writing;
  }

  /** `write` is told how often this commit has been refused. */
  async commit(rows: T[], write: (prepared: Prepared[], refusals: number) => Promise<void>): Promise<void> {
    const refused: RefusedRow[] = [];
    if (!this.#left) this.#refusals = 0;
    const prepared = this.#left ?? rows.map((row, index) => this.#prepare(row, index, refused)!);
    this.#left = undefined;
    try {
      refuseAny(refused);
      await write(prepared, this.#refusals++);
    } catch (error) {
      if (error instanceof RowsRefusedError) {
        const gone = new Set(error.rows.map(({ index }) => index));
        // With no row left the call is not repeated, and the next is for other rows.
        if (gone.size < prepared.length) this.#left = prepared.filter((_, index) => !gone.has(index));
      }
      throw error;
    }
  }

  #prepare(row: T, index: number, refused: RefusedRow[]): Prepared | undefined {
    try {
      return this.#writing.prepare(row);
    } catch (error) {
      blame(refused, index, error);
      return undefined;
    }
  }
}
