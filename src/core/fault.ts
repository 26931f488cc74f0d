import { whyUnstorable } from './codec.ts';
import { messageOf, MillraceError } from './errors.ts';
import type { Origin } from './origin.ts';
import { redact } from './secrets.ts';
import { show } from './show.ts';

export interface ErrorReport {
  name: string;
  message: string;
  /** Only for errors that Millrace didn't make: the others say all in their message. */
  stack?: string;
}

/** A message that failed, in a form that can be stored. */
export interface Fault {
  stage: string;
  /** Where the message came from, such as `payments.csv line 7`. */
  place: string;
  origin: Origin;
  /** What the stage was given. */
  message: unknown;
  error: ErrorReport;
  /** For a group: the parts that failed. */
  causes?: Fault[];
}

/** A failed message on its way to the stage that catches it. */
export class Caught<T = unknown> {
  readonly message: T;
  readonly error: unknown;
  /** Where it failed. */
  readonly stage: string;

  constructor(message: T, error: unknown, stage: string) {
    this.message = message;
    this.error = error;
    this.stage = stage;
  }
}

export function reportOf(error: unknown): ErrorReport {
  const report: ErrorReport = {
    name: error instanceof Error ? error.name : 'Error',
    message: redact(messageOf(error)),
  };
  if (error instanceof Error && !(error instanceof MillraceError) && error.stack) report.stack = redact(error.stack);
  return report;
}

/** A failed message that can't be stored as it is must still leave a dead letter, so it is kept as text. */
export function keepable(message: unknown): unknown {
  return whyUnstorable(message) === undefined ? message : show(message);
}
