import type { Logger } from 'pino';
import type { ErrorReport } from '../../core/fault.ts';
import type { FlowPlan } from '../../core/plan.ts';
import type { Tally } from '../summary.ts';
import type { StepWork } from './step-work.ts';

/** Steps, and the order in which they run. It is only a description. */
export type Plan = Step | Sequence | Parallel | Branch | Pause;

export interface Step<Value = unknown> {
  readonly kind: 'step';
  /** Names its state, so it is unique in its plan. It is empty for a job that is one flow. */
  readonly name: string;
  readonly work: StepWork<Value>;
  readonly settings: StepSettings;
}

export interface Sequence {
  readonly kind: 'sequence';
  readonly parts: readonly Plan[];
}

export interface Parallel {
  readonly kind: 'parallel';
  readonly parts: readonly Plan[];
}

export interface Branch {
  readonly kind: 'branch';
  readonly name: string;
  readonly on: Step | ((context: TaskContext) => unknown);
  readonly targets: Readonly<Record<string, Plan>>;
}

export interface Pause {
  readonly kind: 'pause';
  readonly name: string;
}

/** The options of a step, checked. Those that it leaves out come from the job's `stepDefaults`. */
export interface StepSettings {
  readonly always?: boolean | undefined;
  readonly startLimit?: number | undefined;
  readonly timeout?: number | undefined;
  readonly label?: string | undefined;
  readonly lock?: readonly string[] | undefined;
  readonly before?: ((context: TaskContext) => unknown) | undefined;
  readonly after?: ((result: StepOutcome, context: TaskContext) => unknown) | undefined;
  readonly onFailure?: Plan | undefined;
}

/** How a step has ended. The counts are all that it has committed, over all executions. */
export interface StepOutcome<Value = unknown> extends Tally {
  status: 'completed' | 'failed';
  /** What a task returned. */
  value: Value;
  error?: ErrorReport;
}

/** What has become of the steps that come before this place in the plan. */
export interface Earlier {
  /** Throws unless the step comes earlier and has run. */
  readonly outcome: <Value = unknown>(step: Step<Value> | string) => StepOutcome<Value>;
  /** False for an earlier step that lies in a branch which was not taken. */
  readonly hasRun: (step: Step | string) => boolean;
}

/** The argument of a task, a hook and a decider. */
export interface TaskContext extends Earlier {
  /** The name of the step. */
  readonly step: string;
  readonly log: Logger;
  /** Fires when the step times out, or the job is asked to stop. */
  readonly signal: AbortSignal;
  /** The same whenever this step of this instance is tried again, and different for all others. */
  readonly idempotencyKey: string;
  /** Starts at 1, and grows after each failure or crash. */
  readonly attempt: number;
  readonly dryRun: boolean;
}

const KINDS: readonly unknown[] = ['step', 'sequence', 'parallel', 'branch', 'pause'] satisfies Plan['kind'][];

export function isPlan(value: unknown): value is Plan {
  return KINDS.includes((value as Partial<Plan> | null | undefined)?.kind);
}

export function isFlow(value: unknown): value is FlowPlan {
  return (value as Partial<FlowPlan> | null | undefined)?.kind === 'flow';
}
