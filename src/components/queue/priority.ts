import { RecordError } from '../../core/errors.ts';
import { show } from '../../core/show.ts';
import { deepCopy } from '../copy-message.ts';

/** A whole number from 0 to 9, of which the highest leaves first. `true` is 1, and `false` is 0. */
export type Priority<T> = (message: T) => number | boolean;

export const LEVELS = 10;

export function levelOf(priority: Priority<unknown>, message: unknown): number {
  const given: unknown = priority(deepCopy(message));
  const level = typeof given === 'boolean' ? Number(given) : given;
  if (typeof level === 'number' && Number.isInteger(level) && level >= 0 && level < LEVELS) return level;
  throw new RecordError(
    `its priority is ${show(given)}. Return a whole number from 0 to ${LEVELS - 1}, or true or false, and no promise`,
  );
}
