import { whyUnstorable } from '../core/codec.ts';
import type { StageContext } from '../core/component.ts';
import { FatalError, kindOf, messageOf } from '../core/errors.ts';
import type { Origin } from '../core/origin.ts';
import type { StageOutput } from '../core/stage-output.ts';
import { isRecordError } from './outcome.ts';

/** Makes the message a bad record, unless the error is classed otherwise. `handled` counts the messages before it. */
export function failMessage(
  context: StageContext,
  output: StageOutput,
  { message, origin, handled }: { message: unknown; origin: Origin; handled: number },
  error: unknown,
): void {
  rethrowUnlessRecord(context, origin, error);
  output.fail(message, origin, error, handled);
}

export function rethrowUnlessRecord(context: StageContext, origin: Origin, error: unknown): void {
  if (kindOf(error) === 'fatal')
    throw new FatalError(`${context.placeOf(origin)}, at ${context.id}: ${messageOf(error)}`, { cause: error });
  if (!isRecordError(error)) throw error;
}

/** What the function called `name` returned, which must be no promise: one would pass for a truthy value. */
export function answerOf<T>(name: string, result: T): T {
  if (!(result instanceof Promise)) return result;
  result.catch(() => {});
  throw new FatalError(`${name} returned a promise, but must answer at once. Do async work in a transform before it`);
}

export function checkStorable(message: unknown): void {
  const error = whyUnstorable(message);
  if (error) throw error;
}
