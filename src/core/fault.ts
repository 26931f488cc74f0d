import { whyUnstorable } from './codec.ts';
import { isWrite } from './counts.ts';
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
  /** For a group: what its aggregate needs to open it again. */
  group?: GroupState;
  /** Set if the message is a record as its source found it. `isReplaced`: by the message that it should have become. */
  raw?: { hint?: unknown; isReplaced?: true };
  /** Set if the message couldn't be stored, and this is only text that shows it. */
  isText?: true;
  /** How many parts a split had given before it failed. */
  partsGiven?: number;
}

export interface GroupState {
  number: number;
  /** How many parts are in the message, and their indexes unless they are reduced. */
  count: number;
  indexes: number[];
  /** Set for a replay: how many parts are to come. */
  missing?: number;
}

/** The value of a `reopen` note. */
export interface Reopening extends GroupState {
  message: unknown;
}

export type Phase = 'read' | 'process' | 'write';

export function phaseOf({ raw, stage }: Fault): Phase {
  return raw ? 'read' : isWrite(stage) ? 'write' : 'process';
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
