import { closerOf } from '../../closer.ts';
import type { Reply, Watch } from './endpoint.ts';
import { inBackground } from './walk.ts';

/** Enough for 2,000 pages a second to go on while the oldest takes a few seconds. */
const MOST_PAGES = 8192;
const MOST_AT_ONCE = 2048;

/** Shorter lists are not worth a search for their end. */
const PAGES_BEFORE_PROBING = 4;

export interface NumberedPages {
  fetch(number: number, watch: Watch): Promise<Reply>;
  /** The highest number that the reply shows to be in the list, and whether the list ends there. */
  extent(number: number, reply: Reply): { last: number; isEnd: boolean };
}

/**
 * Fetches numbered pages before they are needed, but only those that are known to be in the list. Where no total says
 * so, single probes search for the end, so the calls that are wasted past it grow with the logarithm of its length.
 */
export class PagesAhead {
  readonly #pages: NumberedPages;
  readonly #closer: AbortController;
  readonly #limits: { bytes: number; concurrency: number };
  readonly #replies = new Map<number, Promise<Reply>>();
  /** The page that was last asked for, and the distance between pages. */
  #head = 0;
  #step = 0;
  /** The next page to fetch ahead. */
  #frontier = 0;
  #taken = 0;
  #known = -1;
  /** The lowest page above `#known` that seems to be past the end. It only steers the fetching, and ends nothing. */
  #ceiling = Infinity;
  #isProbing = false;
  #pageBytes = 1;
  #unanswered = 0;
  #held = 0;
  /** It grows until some requests wait for the limiter, which shows that the quota is full. */
  #atOnce = 4;

  constructor(pages: NumberedPages, signal: AbortSignal, bytes: number, concurrency = MOST_AT_ONCE) {
    this.#pages = pages;
    this.#closer = closerOf(signal);
    this.#limits = { bytes, concurrency };
  }

  /** Numbers must rise. `step` is the likely distance to the next, or 0 if that is not known. */
  take(number: number, step: number): Promise<Reply> {
    // A failure that is some time old gets a new try, since giving up would waste all the pages behind it.
    const reply = this.#replies.get(number)?.catch(() => this.#fetch(number)) ?? this.#fetch(number);
    this.#replies.delete(number);
    if (step !== this.#step) for (const early of this.#replies.keys()) if (early < number) this.#replies.delete(early);
    if (this.#frontier <= number) this.#frontier = number + step;
    this.#head = number;
    this.#step = step;
    this.#taken++;
    this.#fill();
    return reply;
  }

  /** The first page above `from`, and up to `to`, that has been fetched ahead, or else `to`. */
  firstBetween(from: number, to: number): number {
    for (let number = from + 1; number < to && this.#replies.size > 0; number++)
      if (this.#replies.has(number)) return number;
    return to;
  }

  close(): void {
    this.#closer.abort();
  }

  #fill(): void {
    const step = this.#step;
    if (step === 0 || this.#closer.signal.aborted || this.#limits.concurrency === 1) return;
    const most = Math.min(MOST_PAGES, this.#limits.bytes / this.#pageBytes, 8 * this.#atOnce);
    const hasRoom = (): boolean => this.#unanswered < Math.min(this.#atOnce, this.#limits.concurrency);
    if (hasRoom() && this.#known < this.#frontier + most * step) this.#probe(most);
    for (; this.#frontier <= this.#known && this.#replies.size < most && hasRoom(); this.#frontier += step)
      if (!this.#replies.has(this.#frontier)) this.#replies.set(this.#frontier, this.#fetch(this.#frontier));
  }

  #probe(near: number): void {
    if (this.#isProbing || this.#taken < PAGES_BEFORE_PROBING) return;
    const step = this.#step;
    const from = this.#frontier + Math.max(0, Math.ceil((this.#known + 1 - this.#frontier) / step)) * step;
    if (from >= this.#ceiling) return;
    const leap = 3 * (this.#taken + (from - this.#head) / step);
    const number = from + Math.floor(Math.min(leap, (this.#ceiling - from) / step / 2)) * step;
    if (this.#replies.has(number)) return;
    this.#isProbing = true;
    const reply = this.#fetch(number, () => (this.#isProbing = false));
    // One that is far ahead would be stale by its turn.
    if (number <= this.#head + near * step) this.#replies.set(number, reply);
  }

  #fetch(number: number, onAnswer?: () => void): Promise<Reply> {
    this.#unanswered++;
    const reply = inBackground(this.#pages.fetch(number, { signal: this.#closer.signal, heldUp: this.#heldUp }));
    void reply
      .then((answer) => this.#learn(number, answer))
      .catch(() => this.#suspectEnd(number))
      .finally(() => {
        this.#unanswered--;
        onAnswer?.();
        this.#fill();
      });
    return reply;
  }

  readonly #heldUp = <T>(wait: Promise<T>): Promise<T> => {
    this.#held++;
    return wait.finally(() => this.#held--);
  };

  #learn(number: number, reply: Reply): void {
    this.#pageBytes = Math.max(reply.bytes, this.#pageBytes * 0.99);
    const isQuotaFull = this.#held > 2 + this.#atOnce / 4;
    if (isQuotaFull) this.#atOnce = Math.max(4, this.#atOnce - 1);
    else if (this.#unanswered >= this.#atOnce / 2) this.#atOnce = Math.min(MOST_AT_ONCE, this.#atOnce + 3);
    const { last, isEnd } = this.#pages.extent(number, reply);
    this.#known = Math.max(this.#known, last);
    if (this.#known >= this.#ceiling) this.#ceiling = Infinity;
    if (isEnd) this.#suspectEnd(Math.max(number, last + 1));
  }

  #suspectEnd(number: number): void {
    if (number > this.#known) this.#ceiling = Math.min(this.#ceiling, number);
  }
}
