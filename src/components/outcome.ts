import { kindOf } from '../core/errors.ts';
import type { Origin } from '../core/origin.ts';
import type { StageOutput } from '../core/stage-output.ts';

/** Puts what a function gave for a message into the output. `handled` counts the messages before it in the chunk. */
export type Emit<In, Result> = (
  output: StageOutput,
  result: Result,
  message: In,
  origin: Origin,
  handled: number,
) => void;

/** The result takes the place of the message. */
export const replace: Emit<unknown, unknown> = (output, result, _message, origin) => output.push(result, origin);

/** An error of a user's function is the message's fault unless it is classed otherwise. */
export function isRecordError(error: unknown): boolean {
  return (kindOf(error) ?? 'record') === 'record';
}

/** Stands in for the result of a call that threw. */
export class Failed {
  readonly error: unknown;

  constructor(error: unknown) {
    this.error = error;
  }
}

/** Puts the outcomes of one chunk's calls into its output, in the order that they are given. */
export class Outcomes<In, Result> {
  readonly output: StageOutput;
  readonly #emit: Emit<In, Result>;
  count = 0;

  constructor(output: StageOutput, emit: Emit<In, Result>) {
    this.output = output;
    this.#emit = emit;
  }

  /** Whether each result just takes the place of its message. */
  get replaces(): boolean {
    return this.#emit === replace;
  }

  /** Takes over a whole chunk's results and notes, as its first outcomes. */
  addAll(values: unknown[], origins: readonly Origin[], count: number): void {
    this.output.values = values;
    this.output.origins = origins.slice();
    this.count = count;
  }

  add(result: Result | Failed, message: In, origin: Origin): void {
    if (typeof result !== 'object' || !(result instanceof Failed))
      this.#emit(this.output, result, message, origin, this.count);
    else if (isRecordError(result.error)) this.output.fail(message, origin, result.error, this.count);
    else throw result.error;
    this.count++;
  }
}
