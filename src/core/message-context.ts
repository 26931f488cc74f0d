import { hash } from 'node:crypto';
import type { Logger } from 'pino';

export interface Headers {
  /** Names the message. It is the same in every execution of an instance. */
  readonly id: string;
  /** Where it came from, such as `payments.csv line 7`. */
  readonly place: string;
  /** Its index in each split that is open, outermost first. */
  readonly path: readonly number[];
  /** For a message that was read from a file. */
  readonly file?: string;
  readonly line?: number;
}

/** The second argument of a flow's functions. Each field is made only when it is read. */
export interface MessageContext {
  readonly headers: Headers;
  /** A child logger that names the stage and the message. */
  readonly log: Logger;
  /** Fires when the call times out, or when the flow gives up the work in flight. */
  readonly signal: AbortSignal;
  /** The same for this message at this stage in every attempt and after any restart, and different for all others. */
  readonly idempotencyKey: string;
  /** Starts at 1. Waiting out an outage uses up no attempt. */
  readonly attempt: number;
  /** True while the job is only being tried out, so that a function can leave out its own writes. */
  readonly dryRun: boolean;
}

export function idempotencyKeyOf(stage: string, messageId: string): string {
  return hash('sha256', `${stage}\n${messageId}`).slice(0, 32);
}
