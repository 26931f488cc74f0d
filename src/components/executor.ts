import type { Observable } from 'rxjs';
import type { MessageFunction } from './caller.ts';

/** Where a stage's calls are carried out: in place, on threads, or many in one. Retries, timeouts and order are the stage's. */
export interface Executor<In, Result> {
  /** One attempt for one message. Its context is a `Call`. */
  readonly fn: MessageFunction<In, Result>;
  /** How many attempts it needs at once to stay busy. It replaces the stage's concurrency. */
  readonly width?: Observable<number>;
  /** Set if `fn` leaves the message as it is, and so needs no copy. */
  readonly onlyReads?: boolean;
  close?(): void;
}
