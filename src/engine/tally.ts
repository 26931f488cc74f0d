import { addCounts, isWrite, type StageCounts, totalOf } from '../core/counts.ts';
import type { Checkpoint } from './checkpoint.ts';

/** Committed counts, of one execution or of a whole instance. */
export interface Tally {
  /** Records read, from all sources. */
  read: number;
  /** Messages written, to all sinks. One that goes to two counts twice. */
  written: number;
  filtered: number;
  deadLetters: number;
  stages: StageCounts;
}

/** What the checkpoints count, less what `earlier` ones did. */
export function tallyOf(checkpoints: readonly Checkpoint[], earlier: readonly Checkpoint[] = []): Tally {
  const sumOf = (all: readonly Checkpoint[]): StageCounts =>
    all.reduce((sum, { counts }) => addCounts(sum, counts), {});
  const stages = addCounts(sumOf(checkpoints), sumOf(earlier), -1);
  const letters = (all: readonly Checkpoint[]): number => all.reduce((sum, { deadLetters }) => sum + deadLetters, 0);
  return {
    read: checkpoints.reduce((sum, { lane, source }) => sum + (source ? (stages[lane]?.in ?? 0) : 0), 0),
    written: Object.entries(stages).reduce((sum, [id, { out }]) => sum + (isWrite(id) ? out : 0), 0),
    filtered: totalOf(stages, 'filtered'),
    deadLetters: letters(checkpoints) - letters(earlier),
    stages,
  };
}
