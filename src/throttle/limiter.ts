import { CALL_LIMIT, type CallScope, currentCall, RATE_LIMIT, trackCalls } from '../core/call-scope.ts';
import type { Clock } from '../core/clock.ts';
import { formatDuration } from '../core/duration.ts';
import { RecordError } from '../core/errors.ts';
import type { Shared } from '../core/shared.ts';
import { show } from '../core/show.ts';
import type { LimiterUse } from '../core/waits.ts';
import type { LimitedReply } from './feedback.ts';
import { MemoryRecords } from './memory-records.ts';
import { Permits, type PermitSettings } from './permits.ts';
import type { Charge } from './quota.ts';
import { steadyClock, steadySystemClock } from './steady-clock.ts';

export interface PermitRequest {
  /** Such as a tenant. Each key has its own `perKey` limits, and a refusal pauses only that key. */
  key?: string | undefined;
  /** What the attempt counts as against each rate. Default 1. */
  cost?: number | undefined;
  /** Default: the signal of the flow's function in which it is asked for. */
  signal?: AbortSignal | undefined;
}

/** The right to one attempt. */
export interface Permit {
  /** Says that the request is leaving. Its windows count from then, so the time that connecting took is not lost on them. */
  sent(): void;
  /** Returns true if the provider refused the call for its rate. Everyone then waits, and the call should be repeated. */
  report(reply: LimitedReply): boolean;
  /** Ends the attempt. This or `cancel` must always be called, and only the first counts. */
  release(): void;
  /** Ends an attempt that was never made, which then costs nothing. */
  cancel(): void;
}

/** A store keeps real time, so those who run on a test's clock share their quotas here. */
const virtualRecords = new WeakMap<Clock, MemoryRecords>();

/**
 * Gives out permits within limits and what a provider says. Inside a flow, all limiters with one name share their quota
 * through the store.
 */
export class Limiter {
  readonly #settings: PermitSettings;
  /** By the execution that it is used in. */
  readonly #permits = new WeakMap<object, Permits>();

  constructor(settings: PermitSettings) {
    this.#settings = settings;
    trackCalls();
  }

  /** Resolves when one attempt may start. Inside a flow's function, the wait ends with the call. */
  async acquire(
    { key, cost = 1, signal }: PermitRequest = {},
    call: CallScope | undefined = currentCall(),
  ): Promise<Permit> {
    signal ??= call?.signal;
    signal?.throwIfAborted();
    this.#refuseTooCostly(key, cost);
    const permits = this.#permitsIn(call?.shared);
    const use = call?.waits?.useOf(permits);
    if (key !== undefined) call?.mayPark?.(key, permits.wait(key), RATE_LIMIT);
    if (key !== undefined && permits.isAtCap(key)) call?.mayPark?.(key, 0, CALL_LIMIT);
    let grant = permits.take(key, cost);
    if (grant) {
      use?.granted();
    } else {
      const permit = permits.enqueue(key, cost, signal);
      const turn = use?.awaited(permit) ?? permit;
      grant = await (call?.heldUp(turn) ?? turn);
    }
    return permitOf(grant, use, (message) => call?.log.warn(message));
  }

  #permitsIn(shared: Shared | undefined): Permits {
    const known = this.#permits.get(shared ?? this);
    if (known) return known;
    const clock = steadyClock(shared?.clock);
    if (clock !== steadySystemClock && !virtualRecords.has(clock)) virtualRecords.set(clock, new MemoryRecords(clock));
    const permits = new Permits(
      virtualRecords.get(clock) ?? shared?.records ?? new MemoryRecords(),
      clock,
      this.#settings,
    );
    this.#permits.set(shared ?? this, permits);
    shared?.atEnd(() => permits.close());
    return permits;
  }

  #refuseTooCostly(key: string | undefined, cost: number): void {
    const { rate, perKey } = this.#settings;
    const least = Math.min(...[...rate, ...(key === undefined ? [] : (perKey?.rate ?? []))].map(({ count }) => count));
    if (!Number.isSafeInteger(cost) || cost < 0 || cost > least)
      throw new RecordError(
        `a call's cost must be a whole number from 0 to what its rate allows (${least}), but it is ${show(cost)}`,
      );
  }
}

function permitOf(grant: Charge, use: LimiterUse | undefined, warn: (message: string) => void): Permit {
  let state: 'granted' | 'sent' | 'released' = 'granted';
  function sent(): void {
    if (state !== 'granted') return;
    state = 'sent';
    grant.sent();
  }
  function end(): void {
    if (state !== 'released') grant.release();
    state = 'released';
  }
  return {
    sent,
    report(reply) {
      const { isRefused, pause } = grant.judge(reply);
      if (isRefused) use?.refused();
      if (pause > 0)
        warn(
          `the provider ${reply.status < 400 ? 'has no quota left' : `answered ${reply.status}`}, so calls pause for ${formatDuration(pause)}`,
        );
      return isRefused;
    },
    release() {
      sent();
      end();
    },
    cancel: end,
  };
}
