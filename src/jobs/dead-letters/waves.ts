import { sleep, systemClock } from '../../core/clock.ts';
import { Pulse } from '../../core/pulse.ts';
import type { State } from '../../core/store.ts';
import { letterKeys } from '../../engine/dead-letter.ts';
import type { LetterIds } from './letter-ids.ts';

export const WAVE = 2000;

const LOOK_EVERY = 20;

/** A lane may be held up until another has ended, which that can't while waves are to come. So none is awaited for ever. */
const LONGEST_STALL = 5000;

/**
 * Hands letters over some at a time. A letter with its own row and its request takes many times the room that it has in a
 * pack, so only two waves are in the store at once.
 */
export class Waves {
  readonly #state: State;
  readonly #prefix: string;
  readonly #request: (ids: string[]) => Promise<void>;
  readonly #lists: Iterator<string[], undefined>;
  readonly #stored = new Pulse();
  #next: string[] | undefined;
  readonly #firstId: string | undefined;
  /** The last ids of the latest wave, and of the one before. */
  #lastIds: string[] = [];

  constructor(state: State, instance: string, ids: LetterIds, request: (ids: string[]) => Promise<void>) {
    this.#state = state;
    this.#prefix = letterKeys.replays(instance);
    this.#request = request;
    this.#lists = ids.lists(WAVE);
    this.#next = this.#lists.next().value;
    this.#firstId = this.#next?.[0];
  }

  get hasMore(): boolean {
    return this.#next !== undefined;
  }

  async storeNext(): Promise<void> {
    if (!this.#next) return;
    await this.#request(this.#next);
    this.#lastIds = [this.#next.at(-1)!, ...this.#lastIds.slice(0, 1)];
    this.#next = this.#lists.next().value;
    this.#stored.notify();
  }

  async storeRest(): Promise<void> {
    while (this.hasMore) await this.storeNext();
  }

  async storeWhileDue(): Promise<void> {
    while (this.hasMore && (await this.#oldestUpTo(this.#lastIds[1])) === undefined) await this.storeNext();
  }

  async areTaken(): Promise<boolean> {
    return !this.hasMore && (await this.#oldestUpTo(this.#lastIds[0])) === undefined;
  }

  /** Keeps a flow of this process supplied while it runs. If a wave can't be stored, the flow ends with what it has. */
  async feed(run: (nextWave: () => Promise<void> | undefined) => Promise<unknown>): Promise<void> {
    let isFeeding = this.hasMore;
    let failure: { error: unknown } | undefined;
    const feeding = this.#storeWhile(() => isFeeding)
      .catch((error: unknown) => void (failure = { error }))
      .then(() => {
        isFeeding = false;
        return this.#stored.notify();
      });
    try {
      await run(() => (isFeeding ? this.#stored.wait() : undefined));
    } finally {
      isFeeding = false;
      await feeding;
    }
    if (failure) throw failure.error;
  }

  async #storeWhile(isWanted: () => boolean): Promise<void> {
    let seen = { key: '', at: 0 };
    while (this.hasMore && isWanted()) {
      const key = await this.#oldestUpTo(this.#lastIds[1]);
      if (key !== undefined && key !== seen.key) seen = { key, at: Date.now() };
      if (key === undefined || Date.now() - seen.at > LONGEST_STALL) {
        await this.storeNext();
        seen.at = Date.now();
      } else await sleep(systemClock, LOOK_EVERY);
    }
  }

  async #oldestUpTo(id: string | undefined): Promise<string | undefined> {
    if (id === undefined) return undefined;
    const [key] = await this.#state.scanKeys(
      { from: this.#prefix + this.#firstId!, to: `${this.#prefix}${id}\x7f` },
      1,
    );
    return key;
  }
}
