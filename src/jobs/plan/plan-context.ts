import type { Job } from '../job.ts';
import type { GivenParams } from '../params.ts';
import type { StepSummary } from '../summary.ts';
import type { JobPlan } from './job-plan.ts';
import type { Journal } from './journal.ts';
import type { PartState, PartStates } from './part-state.ts';
import type { Host, Unit } from './run-flow.ts';
import type { Meter, StepContext } from './step-work.ts';

/** What the parts of a running plan share. */
export interface PlanContext {
  readonly host: Host;
  readonly plan: JobPlan;
  readonly instance: Unit;
  /** The execution's id. */
  readonly execution: string;
  readonly journal: Journal;
  /** The latest of each part. They are stored by `save`. */
  readonly states: PartStates;
  /** The locks that the job has. */
  readonly locks: ReadonlySet<string>;
  /** Adds a part's state to the journal. */
  save(state: PartState): void;
  /** Adds to the journal what history keeps of a part, when it begins and when it ends. */
  report(step: StepSummary, state: PartState, startedAt: Date): void;
  /** Other processes are about to work for the execution. */
  collectPostedLogs(): void;
  /** The execution has lost a lease, and must give up at once. */
  onLost(error: unknown): void;
  runJob(job: Job, params: GivenParams, step: CallingStep): RunningJob;
}

export interface CallingStep {
  name: string;
  context: StepContext;
  locks: ReadonlySet<string>;
  /** True for an `always` step that has ended before. */
  isRepeated: boolean;
}

export interface RunningJob extends Meter {
  /** Rejects unless the job completes. */
  readonly ended: Promise<void>;
}
