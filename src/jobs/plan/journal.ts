import type { Change } from '../../engine/delivery.ts';

/**
 * What an execution has to store of itself and its steps. Changes wait until something depends on them, so one step's end
 * and the next one's start share a commit, and so do the starts of steps that run side by side.
 */
export class Journal {
  readonly #commit: (changes: Iterable<Change>, until: AbortSignal) => Promise<void>;
  #waiting: Change[] = [];
  #last: Promise<unknown> = Promise.resolve();

  constructor(commit: (changes: Iterable<Change>, until: AbortSignal) => Promise<void>) {
    this.#commit = commit;
  }

  add(changes: readonly Change[]): void {
    this.#waiting.push(...changes);
  }

  /** Resolves when all that has been added has committed. After a failure it is tried again with the next call. */
  flush(until: AbortSignal): Promise<void> {
    const flushed = this.#last.then(async () => {
      const changes = this.#waiting.splice(0);
      if (changes.length === 0) return;
      try {
        await this.#commit(new Map(changes), until);
      } catch (error) {
        this.#waiting.unshift(...changes);
        throw error;
      }
    });
    this.#last = flushed.catch(() => {});
    return flushed;
  }
}
