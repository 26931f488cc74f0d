import { LONGEST_PACED, type Rate } from '../rate.ts';
import type { Reading } from './readings.ts';

/** Resets are told in whole seconds, so a window of one second can show a reset this far off. */
export const SHORT_RESET = 2100;

/** No reply makes calls wait for longer. A provider that meant it will say so again. */
export const LONGEST_WAIT = 86_400_000;

/** Our own calls, in cost. */
export interface Spending {
  sent: number;
  /** Those with no reply yet, which the provider may not have counted. */
  inFlight: number;
}

/** One quota that a provider tells of in its headers. */
export class Budget {
  /** The rate that it amounts to, once calls should be spaced by that. */
  pace: Rate | undefined;
  readonly #declared: Rate | undefined;
  #pacedSince = Infinity;
  #limit: number | undefined;
  #longestReset = 0;
  #remaining = Infinity;
  #resetAt = -Infinity;
  #readAt = -Infinity;
  #isKeptByPace = false;

  constructor(declared: Rate | undefined) {
    this.#declared = declared;
  }

  /** Until when nothing is left for anyone. */
  get spentUntil(): number {
    return this.#remaining < 1 && !this.#isKeptByPace ? this.#resetAt : -Infinity;
  }

  due(now: number, cost: number, inFlight: number): number {
    if (this.#isKeptByPace) return -Infinity;
    if (now < this.#resetAt) return inFlight + cost > this.#remaining ? this.#resetAt : -Infinity;
    // After a reset, no more than the limit leave before a reply tells what remains.
    return inFlight > 0 && inFlight + cost > (this.#limit ?? Infinity) ? Infinity : -Infinity;
  }

  /** Counts a call whose reply told nothing of this quota. */
  spend(cost: number): void {
    this.#remaining -= cost;
  }

  read(reading: Reading, sentAt: number, now: number, own: Spending): void {
    const { limit, remaining, resetIn } = reading;
    this.#limit = limit;
    this.#longestReset = Math.max(this.#longestReset, resetIn ?? 0);
    this.#adoptPace(reading, now, own);
    if (remaining === undefined || resetIn === undefined) return;
    // Replies overtake each other. The lowest count is the latest, unless this call left after that was read.
    if (remaining > this.#remaining && sentAt < this.#readAt && now < this.#resetAt) return;
    this.#remaining = remaining;
    this.#resetAt = now + Math.min(resetIn, LONGEST_WAIT);
    this.#readAt = now;
    const hasSettled = this.pace !== undefined && sentAt - this.#pacedSince >= this.pace.window;
    this.#isKeptByPace =
      this.#explains(this.#declared, reading, own) || (hasSettled && this.#explains(this.pace, reading, own));
  }

  /** A longer window's quota may be spent at any speed, until it has once run out. */
  #adoptPace({ limit, window: told, remaining, resetIn }: Reading, now: number, { inFlight }: Spending): void {
    const window = told || (this.#longestReset <= SHORT_RESET ? 1000 : Infinity);
    if (!limit || window > LONGEST_PACED) {
      this.pace = undefined;
      return;
    }
    const isTight = remaining === undefined || resetIn === undefined || remaining <= Math.min(inFlight, limit / 2);
    if (!this.pace && !isTight && !(told && told <= SHORT_RESET)) return;
    if (!this.pace) this.#pacedSince = now;
    this.pace = { count: limit, window };
  }

  /**
   * Whether calls at that pace fit the quota and account for what is used of it. Little then remains at any time, and
   * waiting for each reset would waste the rest.
   */
  #explains(pace: Rate | undefined, { limit, window, remaining = 0 }: Reading, { sent }: Spending): boolean {
    if (!pace) return false;
    const whole = limit ?? pace.count;
    const fits = pace.count <= whole && (window ?? this.#longestReset - (SHORT_RESET - 1000)) <= pace.window;
    return fits && whole - remaining <= (pace.window <= SHORT_RESET ? pace.count : Math.min(pace.count, sent));
  }
}
