import type PQueue from 'p-queue';
import { keyText } from './key-of.ts';

/** Runs work in a pool so that the work of one key never overlaps, and keeps its order. Waiting for its turn takes no slot. */
export class Turns {
  /** How much work waits for an earlier one of its key. */
  blocked = 0;
  readonly #keyOf: (message: unknown) => unknown;
  readonly #pool: PQueue;
  /** The end of each busy key's last work. */
  readonly #last = new Map<string, Promise<void>>();

  constructor(keyOf: (message: unknown) => unknown, pool: PQueue) {
    this.#keyOf = keyOf;
    this.#pool = pool;
  }

  keyOf(message: unknown): string {
    return keyText(this.#keyOf(message), 'orderBy');
  }

  /** `work` must not reject. */
  add(key: string, work: () => Promise<void>): Promise<void> {
    const earlier = this.#last.get(key);
    if (earlier) this.blocked++;
    const started = earlier?.then(() => {
      this.blocked--;
      // It is older than what waits in the pool, and a busy key's chain is what its chunk's commit waits for.
      return this.#pool.add(work, { priority: 1 });
    });
    const ended = (started ?? this.#pool.add(work)).then(() => {
      if (this.#last.get(key) === ended) this.#last.delete(key);
    });
    this.#last.set(key, ended);
    return ended;
  }
}
