import { endsByItself } from '../../core/call-scope.ts';
import { InterruptedError } from '../../core/errors.ts';

/** Ends a call whose message is put aside. It never leaves its stage. */
export class ParkedError extends InterruptedError {
  override name = 'ParkedError';
  readonly key: string;
  readonly wait: number;
  readonly reason: string;

  constructor(key: string, wait: number, reason: string) {
    super(`the message is parked, and the function will be called for it again: ${reason}`);
    this.key = key;
    this.wait = wait;
    this.reason = reason;
  }

  /** A limit's wait ends by itself. Any other may not. */
  get isAnnounced(): boolean {
    return endsByItself(this.reason);
  }
}

/** Decides whether one message is parked, through all its attempts. */
export interface Attendant {
  /** Once it is set, the message is parked whatever its function makes of the error. */
  readonly parked: ParkedError | undefined;
  mayPark(key: string, wait: number, reason: string): void;
  /** Set if the call occupies no consumer, so that its waits are none of theirs. */
  noteHeldUp?(change: 1 | -1): void;
}
