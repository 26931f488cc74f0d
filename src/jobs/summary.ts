import { addCounts } from '../core/counts.ts';
import type { ErrorKind } from '../core/errors.ts';
import type { ErrorReport } from '../core/fault.ts';
import type { Tally } from '../engine/tally.ts';
import type { Progress } from './plan/step-work.ts';

export { type Tally, tallyOf } from '../engine/tally.ts';

/**
 * - `completed`: the instance is done, by this execution or an earlier one.
 * - `drained`: a polling job has nothing left to read, queued or delayed.
 * - `stopped`: it was asked to stop before the end. `failed`: it can't go on. A rerun resumes both.
 * - `refused`: it won't run as asked. `running-elsewhere`: another process has it.
 */
export type Outcome = 'completed' | 'drained' | 'stopped' | 'failed' | 'refused' | 'running-elsewhere';

export function outcomeOfFailure(kind: ErrorKind | undefined): 'refused' | 'running-elsewhere' | 'failed' {
  return kind === 'refused' ? kind : kind === 'elsewhere' ? 'running-elsewhere' : 'failed';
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
  /** For a plan: the steps that this execution has reached, in that order. */
  steps?: StepSummary[];
  /** The name of the `pause()` at which it has stopped. */
  pausedAt?: string;
  error?: ErrorReport;
}

/** The counts are those of this execution. */
export interface StepSummary extends Tally {
  name: string;
  /** `flow`, `function`, `statement`, `command`, `job` or `branch`, among others. */
  kind: string;
  status: 'running' | 'completed' | 'stopped' | 'failed';
  /** True if an earlier execution had ended it, so that this one passed over it. */
  passedOver: boolean;
  /** Set if it has failed, and the plan goes on with its `onFailure`. */
  handled?: true;
  /** For a branch: the target that it has taken. */
  choice?: string;
  durationMs: number;
  error?: ErrorReport;
}

export function noTally(): Tally {
  return { read: 0, written: 0, filtered: 0, deadLetters: 0, stages: {} };
}

export function noProgress(): Progress {
  return { ...noTally(), fraction: undefined, fractionAtStart: 0, queues: [] };
}

/** The sum of several tallies. The stages of one with a name are listed as `NAME/STAGE`. */
export function sumTallies(tallies: Iterable<readonly [name: string, tally: Tally]>): Tally {
  const sum = noTally();
  for (const [name, { read, written, filtered, deadLetters, stages }] of tallies) {
    sum.read += read;
    sum.written += written;
    sum.filtered += filtered;
    sum.deadLetters += deadLetters;
    if (name === '') sum.stages = addCounts(sum.stages, stages);
    else for (const [id, each] of Object.entries(stages)) sum.stages[`${name}/${id}`] = each;
  }
  return sum;
}
