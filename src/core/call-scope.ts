import { AsyncLocalStorage } from 'node:async_hooks';
import type { Logger } from 'pino';

/** The call of a user's function in which code is running, so that a client needs no context passed to it. */
export interface CallScope {
  readonly log: Logger;
  /** Fires when the call times out or its lane gives up. */
  readonly signal: AbortSignal;
  /** Marks a wait that is not the call's own doing. It stops the call's timeout, and more consumers wouldn't help. */
  heldUp<T>(wait: Promise<T>): Promise<T>;
}

let storage: AsyncLocalStorage<CallScope> | undefined;

/** Tracking slows every promise in the process, so it starts only when something will ask for the current call. */
export function trackCalls(): void {
  storage ??= new AsyncLocalStorage();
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
