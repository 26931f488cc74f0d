import { backoffDelay } from '../core/backoff.ts';
import { type Clock, sleep } from '../core/clock.ts';
import { formatDuration } from '../core/duration.ts';
import { FatalError, kindOf, messageOf } from '../core/errors.ts';
import type { Wait } from '../core/flow-view.ts';
import type { Waits } from '../core/waits.ts';

const BACKOFF = { initial: 250, max: 10_000 };

/** Many calls wait out the same outage, and one line in this time says enough. */
const REPORT_EVERY = 5000;

/** Shows the wait in the live view. */
type Watcher = Pick<Waits, 'troubled'>;

export interface OutageLog {
  warn(fields: { downFor: number }, message: string): void;
}

/** Where a flow waits for what is down, and says so. */
export class Outages {
  readonly limit: number;
  readonly #clock: Clock;
  readonly #log: OutageLog;
  readonly #waits = new Set<{ reason: string }>();
  #reportedAt = -Infinity;

  constructor(limit: number, clock: Clock, log: OutageLog) {
    this.limit = limit;
    this.#clock = clock;
    this.#log = log;
  }

  /** What the flow is waiting for, if anything. */
  get reason(): string | undefined {
    return this.#waits.values().next().value?.reason;
  }

  /** Repeats `work` until no outage fails it. It may have taken effect although it failed. */
  async outlast<T>(work: () => Promise<T>, signal: AbortSignal, watcher?: Watcher): Promise<T> {
    let since: number | undefined;
    for (let tries = 1; ; tries++) {
      try {
        return await work();
      } catch (error) {
        if (kindOf(error) !== 'outage') throw error;
        await this.waitOut(error, (since ??= this.#clock.now()), tries, signal, watcher);
      }
    }
  }

  /** Waits before the next try, or throws if the outage that began at `since` has lasted too long. */
  async waitOut(error: unknown, since: number, tries: number, signal: AbortSignal, watcher?: Watcher): Promise<void> {
    const now = this.#clock.now();
    const left = since + this.limit - now;
    if (left <= 0)
      throw new FatalError(
        `${messageOf(error)}. It has been down for ${formatDuration(now - since)}, which is the job's outageLimit. Run again to resume`,
      );
    const reason = `waiting out an outage: ${messageOf(error)}`;
    if (now - this.#reportedAt >= REPORT_EVERY) {
      this.#reportedAt = now;
      this.#log.warn({ downFor: now - since }, reason);
    }
    await this.pause(reason, Math.min(left, backoffDelay(tries, BACKOFF)), signal, watcher, { since });
  }

  async pause(
    reason: string,
    length: number,
    signal: AbortSignal,
    watcher?: Watcher,
    shown?: Pick<Partial<Wait>, 'kind' | 'since'>,
  ): Promise<void> {
    const now = this.#clock.now();
    const trouble: Wait = { kind: 'outage', text: reason, since: now, retryAt: Math.round(now + length), ...shown };
    const wait = { reason };
    this.#waits.add(wait);
    try {
      const pause = sleep(this.#clock, length, signal);
      await (watcher?.troubled(trouble, pause) ?? pause);
    } finally {
      this.#waits.delete(wait);
    }
  }
}
