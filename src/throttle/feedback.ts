import { backoffDelay } from '../core/backoff.ts';
import type { Rate } from './rate.ts';
import { parseRetryAfter } from './retry-after.ts';

const COOL_DOWN = { initial: 1000, max: 60_000 };

export interface LimitedReply {
  status: number;
  headers: Record<string, string | string[] | undefined>;
  /** The start of the body of a reply that is no success. */
  body?: string | undefined;
}

/** One attempt, as it was let go. */
export interface Ticket {
  readonly at: number;
  readonly cost: number;
}

export interface Verdict {
  /** Whether the provider refused the call for its rate, so that it should be repeated. */
  isRefused: boolean;
  /** For how many milliseconds all who share the quota should wait. */
  pause: number;
}

/** What one provider's replies say about how fast it may be called. Times are milliseconds of a steady clock. */
export class Feedback {
  #pausedUntil = -Infinity;
  #refusalsInARow = 0;

  /** `paced` is the declared rate by which calls are spaced, if there is one. */
  constructor(_paced: Rate | undefined) {}

  /** The earliest time for the next attempt. `isAlone` says that no other is under way or waiting. */
  due(_now: number, _cost: number, _isAlone: boolean): number {
    return -Infinity;
  }

  /** About how many milliseconds apart it keeps attempts of cost 1, or 0. */
  get spacing(): number {
    return 0;
  }

  take(at: number, cost: number): Ticket {
    return { at, cost };
  }

  judge(_ticket: Ticket, now: number, { status, headers }: LimitedReply): Verdict {
    const asked =
      status === 429 || status === 503
        ? parseRetryAfter(headers['retry-after']?.toString(), headers.date?.toString(), Date.now())
        : undefined;
    // Calls that were already on their way are refused together, and count as one refusal.
    if (now >= this.#pausedUntil) this.#refusalsInARow = status === 429 ? this.#refusalsInARow + 1 : 0;
    // An outage is probed now and then whatever it announces, so that a job's outageLimit holds.
    const pause =
      status === 429 ? asked || backoffDelay(this.#refusalsInARow, COOL_DOWN) : Math.min(asked ?? 0, COOL_DOWN.max);
    this.#pausedUntil = Math.max(this.#pausedUntil, now + pause);
    return { isRefused: status === 429, pause };
  }
}
