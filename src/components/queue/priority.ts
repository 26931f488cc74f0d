import type { Batch, Chunk } from '../../core/chunk.ts';
import type { StageContext } from '../../core/component.ts';
import { RecordError } from '../../core/errors.ts';
import { isNote } from '../../core/origin.ts';
import { show } from '../../core/show.ts';
import { StageOutput } from '../../core/stage-output.ts';
import { shallowCopy } from '../copy-message.ts';

/** A whole number from 0 to 9, of which the highest leaves first. `true` is 1, and `false` is 0. */
export type Priority<T> = (message: T) => number | boolean;

const HIGHEST = 9;

/** The chunk's entries that can be stored, by their priority. The others fail as bad records. Notes have the lowest. */
export function byPriority(
  context: StageContext,
  { values, origins, ledger }: Chunk,
  priority: Priority<unknown>,
): Map<number, Batch> {
  const levels = new Map<number, StageOutput>();
  function at(level: number): StageOutput {
    let output = levels.get(level);
    if (!output) levels.set(level, (output = new StageOutput(context, ledger)));
    return output;
  }
  for (let index = 0, handled = 0; index < values.length; index++) {
    const [value, origin] = [values[index], origins[index]!];
    try {
      at(isNote(origin) ? 0 : levelOf(priority(shallowCopy(value)))).pushStorable(value, origin, handled);
    } catch (error) {
      at(0).fail(value, origin, error, handled);
    }
    if (!isNote(origin)) handled++;
  }
  return levels;
}

function levelOf(given: unknown): number {
  const level = typeof given === 'boolean' ? Number(given) : given;
  if (typeof level === 'number' && Number.isInteger(level) && level >= 0 && level <= HIGHEST) return level;
  throw new RecordError(
    `its priority is ${show(given)}. Return a whole number from 0 to ${HIGHEST}, or true or false, and no promise`,
  );
}
