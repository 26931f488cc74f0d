import { FatalError, kindOf, messageOf } from '../core/errors.ts';
import type { LanePlan } from '../core/plan.ts';
import { type Retry, retryDelay } from '../core/retry.ts';
import type { RunContext } from './run-context.ts';

/** A source's or a sink's error that its `retry` may take. */
export class RetriedError extends FatalError {
  readonly retry: Retry;

  private constructor(cause: unknown, retry: Retry) {
    super(messageOf(cause), { cause });
    this.retry = retry;
  }

  /** Outages, takeovers and stops have their own handling. */
  static wrap(error: unknown, retry: Retry | undefined): unknown {
    const kind = kindOf(error) ?? 'fatal';
    return retry && (kind === 'fatal' || kind === 'record') ? new RetriedError(error, retry) : error;
  }
}

/** Counts a lane's attempts at one chunk. Each starts from the last commit, so nothing of a failed one is left. */
export class Retries {
  readonly #run: RunContext;
  readonly #lane: LanePlan;
  #progress: string | undefined;
  #attempt = 0;

  constructor(run: RunContext, lane: LanePlan) {
    this.#run = run;
    this.#lane = lane;
  }

  /** Waits before the next attempt, or throws the cause if there is to be none. Another `progress` starts the count anew. */
  async waitAfter({ cause, retry, message }: RetriedError, progress: string): Promise<void> {
    const { gauge, log, outages, stopping } = this.#run;
    const attempt = (this.#attempt = progress === this.#progress ? this.#attempt + 1 : 1);
    this.#progress = progress;
    const wait = retryDelay(retry, attempt, cause);
    if (wait === undefined) throw cause;
    log.warn({ attempt, wait }, `will retry: ${message}`);
    await outages.pause(`waiting to try again: ${message}`, wait, stopping, gauge.laneOf(this.#lane).trouble);
  }
}
