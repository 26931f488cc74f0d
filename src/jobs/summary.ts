import { addCounts, isWrite, type StageCounts, totalOf } from '../core/counts.ts';
import type { ErrorReport } from '../core/fault.ts';
import type { Checkpoint } from '../engine/checkpoint.ts';

/**
 * - `completed`: the instance is done, by this execution or an earlier one.
 * - `drained`: a polling job has nothing left to read, queued or delayed.
 * - `stopped`: it was asked to stop before the end. `failed`: it can't go on. A rerun resumes both.
 * - `refused`: it won't run as asked. `running-elsewhere`: another process has it.
 */
export type Outcome = 'completed' | 'drained' | 'stopped' | 'failed' | 'refused' | 'running-elsewhere';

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

/** The counts are those of this execution. */
export interface Summary extends Tally {
  status: Outcome;
  job: string;
  instance?: string;
  execution?: string;
  /** True if an earlier execution had done the work, so that nothing was run. */
  completedBefore: boolean;
  durationMs: number;
  error?: ErrorReport;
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
