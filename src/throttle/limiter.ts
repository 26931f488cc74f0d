import Bottleneck from 'bottleneck';
import { backoffDelay } from '../core/backoff.ts';
import { currentCall, trackCalls } from '../core/call-scope.ts';
import { systemClock } from '../core/clock.ts';
import { formatDuration } from '../core/duration.ts';
import { Pace } from './pace.ts';
import type { Rate } from './rate.ts';
import { parseRetryAfter } from './retry-after.ts';

/** bottleneck manages a few hundred jobs a second, so each job is a round that grants all the permits then due. */
const ROUND = 4;

const COOL_DOWN = { initial: 1000, max: 60_000 };

export interface LimitedReply {
  status: number;
  headers: Record<string, string | string[] | undefined>;
}

interface Waiter {
  grant(): void;
}

/** Gives out permits in the order they were asked for, within a rate and a provider's refusals. It runs on real time. */
export class Limiter {
  readonly #pace: Pace | undefined;
  readonly #rounds = new Bottleneck({ minTime: ROUND });
  readonly #waiters = new Set<Waiter>();
  /** Set while a round is on its way. */
  #cancelRound: (() => void) | undefined;
  #pausedUntil = -Infinity;
  #refusalsInARow = 0;

  constructor(rate: Rate | undefined) {
    this.#pace = rate && new Pace(rate);
    trackCalls();
  }

  /** Resolves when one attempt may start. Inside a flow's function, the wait ends with the call. */
  acquire({ signal }: { signal?: AbortSignal | undefined } = {}): Promise<void> {
    const call = currentCall();
    signal ??= call?.signal;
    if (signal?.aborted) return Promise.reject(signal.reason as Error);
    if (this.#waiters.size === 0 && this.#take()) return Promise.resolve();
    const permit = this.#enqueue(signal);
    return call ? call.heldUp(permit) : permit;
  }

  /** Returns true if the provider refused the call for its rate. Everyone then waits, and the call should be repeated. */
  report({ status, headers }: LimitedReply): boolean {
    const now = performance.now();
    const asked =
      status === 429 || status === 503
        ? parseRetryAfter(headers['retry-after']?.toString(), headers.date?.toString(), Date.now())
        : undefined;
    // Calls that were already on their way are refused together, and count as one refusal.
    const isNews = now >= this.#pausedUntil;
    if (isNews) this.#refusalsInARow = status === 429 ? this.#refusalsInARow + 1 : 0;
    // An outage is probed now and then whatever it announces, so that a job's outageLimit holds.
    const pause =
      status === 429 ? asked || backoffDelay(this.#refusalsInARow, COOL_DOWN) : Math.min(asked ?? 0, COOL_DOWN.max);
    if (pause > 0) {
      this.#pausedUntil = Math.max(this.#pausedUntil, now + pause);
      if (isNews)
        currentCall()?.log.warn(`the provider answered ${status}, so calls pause for ${formatDuration(pause)}`);
    }
    return status === 429;
  }

  get #due(): number {
    return Math.max(this.#pausedUntil, this.#pace?.due ?? -Infinity);
  }

  #take(): boolean {
    const now = performance.now();
    if (now < this.#due) return false;
    this.#pace?.take(now);
    return true;
  }

  #enqueue(signal: AbortSignal | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      const abort = (): void => {
        this.#waiters.delete(waiter);
        if (this.#waiters.size === 0) this.#cancelRound?.();
        reject(signal?.reason as Error);
      };
      const waiter = {
        grant(): void {
          signal?.removeEventListener('abort', abort);
          resolve();
        },
      };
      signal?.addEventListener('abort', abort, { once: true });
      this.#waiters.add(waiter);
      this.#planRound();
    });
  }

  #planRound(): void {
    if (this.#cancelRound || this.#waiters.size === 0) return;
    const cancelTimer = systemClock.setTimer(this.#due - performance.now() - ROUND / 2, () => {
      void this.#rounds.schedule(async () => this.#grantDue());
    });
    this.#cancelRound = () => {
      cancelTimer();
      this.#cancelRound = undefined;
    };
  }

  #grantDue(): void {
    this.#cancelRound?.();
    for (const waiter of this.#waiters) {
      if (!this.#take()) break;
      this.#waiters.delete(waiter);
      waiter.grant();
    }
    this.#planRound();
  }
}
