import type { Batch, Chunk } from '../core/chunk.ts';
import { whyUnstorable } from '../core/codec.ts';
import type { StageContext } from '../core/component.ts';
import { isNote } from '../core/origin.ts';
import { StageOutput } from '../core/stage-output.ts';

/** The chunk's entries that can be stored. The others fail as bad records. */
export function storable(context: StageContext, { values, origins, ledger }: Chunk): Batch {
  if (areStorable(values)) return { values, origins };
  const kept = new StageOutput(context, ledger);
  let handled = 0;
  for (let index = 0; index < values.length; index++) {
    kept.pushStorable(values[index], origins[index]!, handled);
    if (!isNote(origins[index]!)) handled++;
  }
  return kept;
}

function areStorable(values: readonly unknown[]): boolean {
  for (let index = 0; index < values.length; index++) {
    const value = values[index];
    if (typeof value !== 'number' && value !== null && whyUnstorable(value)) return false;
  }
  return true;
}
