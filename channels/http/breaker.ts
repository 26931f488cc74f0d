import { AsyncResource } from 'node:async_hooks';
import { currentCall, steadyClock } from 'millrace/kit';

/** Failed attempts in a row that open it. Any answer closes it, so chance failures can't keep it open. */
const THRESHOLD = 6;

/** The gap between probes is a share of the time that it has been open, within these bounds. */
const GAP = { share: 1 / 30, least: 100, most: 10_000 };

/**
 * A call waits here for a multiple of the time that it has been open, and then leaves the waiting to its flow. The
 * flow's backoff is slow to see a recovery, but it is the flow that reports the outage and keeps the job's outageLimit.
 */
const PATIENCE = { factor: 2, most: 20_000 };

const TICK = 50;

interface Waiter {
  until: number;
  resolve(mayTry: boolean): void;
}

/** While a provider is down, lets one attempt at a time through to see whether it is back. */
export class Breaker {
  /** What the last failure said. */
  reason = '';
  #failures = 0;
  #openedAt: number | undefined;
  #probeAt = 0;
  #wakeAt = 0;
  /** The call that is probing. */
  #prober: object | undefined;
  readonly #waiters = new Set<Waiter>();
  /** Runs while there are waiters. */
  #stopTicking = (): void => {};

  get isOpen(): boolean {
    return this.#openedAt !== undefined;
  }

  /** For how many milliseconds it has been open. */
  get age(): number {
    return this.#openedAt === undefined ? 0 : steadyClock().now() - this.#openedAt;
  }

  /** For how long a call that starts now should wait for it to close. */
  get patience(): number {
    const { age } = this;
    const left = (currentCall()?.shared.outageLimit ?? Infinity) - age;
    return Math.max(0, Math.min(age * PATIENCE.factor, PATIENCE.most, left));
  }

  /** Whether an attempt would be let through now. */
  get isPassable(): boolean {
    return !this.isOpen || (!this.#prober && steadyClock().now() >= this.#probeAt);
  }

  /** Whether the call may send now. If it is open, that makes the call the probe, until it has left. */
  enter(call: object): boolean {
    if (this.#prober === call) return true;
    if (!this.isPassable) return false;
    if (this.isOpen) this.#prober = call;
    return true;
  }

  isProbing(call: object): boolean {
    return this.#prober === call;
  }

  leave(call: object): void {
    if (this.#prober !== call) return;
    this.#prober = undefined;
    this.#probeAt = steadyClock().now() + this.#gap();
  }

  answered(): void {
    this.#failures = 0;
    if (!this.isOpen) return;
    this.#openedAt = this.#prober = undefined;
    for (const waiter of this.#waiters) waiter.resolve(true);
  }

  failed(reason: string): void {
    this.reason = reason;
    if (++this.#failures !== THRESHOLD) return;
    this.#openedAt = steadyClock().now();
    this.#probeAt = this.#openedAt + this.#gap();
    currentCall()?.log.debug(`calls wait until the provider answers a probe: ${reason}`);
  }

  /** Resolves with true when it has closed or it is the caller's turn to probe, and with false at `until` or an abort. */
  turn(until: number, signal: AbortSignal | undefined): Promise<boolean> {
    return new Promise((resolve) => {
      const abort = (): void => waiter.resolve(false);
      const waiter: Waiter = {
        until,
        resolve: (mayTry) => {
          signal?.removeEventListener('abort', abort);
          this.#waiters.delete(waiter);
          if (this.#waiters.size === 0) this.#stopTicking();
          resolve(mayTry);
        },
      };
      if (this.#waiters.size === 0) this.#planTick();
      this.#waiters.add(waiter);
      signal?.addEventListener('abort', abort);
    });
  }

  #planTick(): void {
    // A test's clock doesn't keep the call's scope, by which that clock is found.
    const tick = AsyncResource.bind(() => this.#tick());
    this.#stopTicking = steadyClock().setTimer(TICK, tick);
  }

  #tick(): void {
    this.#planTick();
    const now = steadyClock().now();
    for (const waiter of this.#waiters) {
      if (now >= this.#wakeAt && this.isPassable) {
        this.#wakeAt = now + this.#gap();
        waiter.resolve(true);
      } else if (now >= waiter.until) {
        waiter.resolve(false);
      }
    }
  }

  #gap(): number {
    return Math.min(Math.max(this.age * GAP.share, GAP.least), GAP.most);
  }
}
