import { AsyncLocalStorage } from 'node:async_hooks';
import type { Logger } from 'pino';
import type { Shared } from './shared.ts';
import type { Waits } from './waits.ts';

/** The call of a user's function in which code is running, so that a client needs no context passed to it. */
export interface CallScope {
  readonly log: Logger;
  /** Fires when the call times out or its lane gives up. */
  readonly signal: AbortSignal;
  /** Marks a wait that is not the call's own doing. It stops the call's timeout, and more consumers wouldn't help. */
  heldUp<T>(wait: Promise<T>): Promise<T>;
  readonly shared: Shared;
  readonly waits?: Waits | undefined;
  /**
   * Says that what the call needs of this key is about `wait` milliseconds away. Rather than let it hold up other keys, a
   * stage may put its message aside: then this throws, and the function is called again later.
   */
  mayPark?(key: string, wait: number, reason: string): void;
}

/** The reason for a wait that ends by itself. One that may not counts against a job's `outageLimit`. */
export const RATE_LIMIT = 'its rate limit';

/** The key has as many calls under way as it may. That wait also ends by itself, but nobody knows when. */
export const CALL_LIMIT = 'its limit on concurrent calls';

export function endsByItself(reason: string): boolean {
  return reason === RATE_LIMIT || reason === CALL_LIMIT;
}

let storage: AsyncLocalStorage<CallScope> | undefined;

/** Tracking slows every promise in the process, so it starts only when something will ask for the current call. */
export function trackCalls(): void {
  storage ??= new AsyncLocalStorage();
}

export function tracksCalls(): boolean {
  return storage !== undefined;
}

export function currentCall(): CallScope | undefined {
  return storage?.getStore();
}

export function callInScope<Value, Scope extends CallScope, Result>(
  fn: (value: Value, scope: Scope) => Result,
  value: Value,
  scope: Scope,
): Result {
  return storage ? storage.run(scope, fn, value, scope) : fn(value, scope);
}

/** Runs a channel's own work as a call, so that clients and limiters find its flow. Inside a message's call, its waits are that call's too. */
export function inChannel<Result>(
  {
    log,
    signal,
    shared,
    waits,
    heldUp = (wait) => wait,
  }: Pick<CallScope, 'log' | 'signal' | 'shared'> & Partial<CallScope>,
  work: () => Result,
): Result {
  const outer = currentCall();
  return callInScope(work, undefined, {
    log,
    signal,
    shared,
    waits: outer?.waits ?? waits,
    heldUp: (wait) => (outer ? outer.heldUp(heldUp(wait)) : heldUp(wait)),
    mayPark: (key, wait, reason) => outer?.mayPark?.(key, wait, reason),
  });
}
