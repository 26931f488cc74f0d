import type { QueueGauge } from '../../core/component.ts';
import type { FlowPlan } from '../../core/plan.ts';
import type { FlowAddress } from '../../core/stage-work.ts';
import type { Change } from '../../engine/delivery.ts';
import type { Job } from '../job.ts';
import type { GivenParams } from '../params.ts';
import type { Tally } from '../summary.ts';
import type { Withdraw } from './placement.ts';
import type { Earlier, Step, TaskContext } from './plan.ts';
import type { FlowEnd, Host, Unit } from './run-flow.ts';

/**
 * A kind of step. To add one, implement this and give it to `defineStep`, which adds all that steps share: passing over
 * completed ones, limits, locks, timeouts, hooks, failure handlers and history.
 */
export interface StepWork<Value = unknown> {
  /** As history and diagrams show it, such as `flow` or `command`. */
  readonly kind: string;
  /** Set if it runs a flow. It does no I/O, and is called again on threads. */
  flow?(earlier: Earlier): FlowPlan;
  /** Words for what it does, for a diagram and a dry run. */
  readonly description?: string;
  /** Set if it runs another job. */
  readonly child?: { job: Job; params(earlier: Earlier): GivenParams };
  /** True if it may change anything at all, such as a file that a later step reads. A dry run leaves it out. */
  readonly hasEffects?: boolean;
  /**
   * Does the work, or what a failure or a crash has left of it. It may be called again after it has resolved. When
   * `host.stopping` cuts it short, it rejects with that signal's reason.
   */
  run(context: StepContext): Promise<StepResult<Value>>;
}

export interface StepResult<Value = unknown> extends Partial<FlowEnd> {
  value: Value;
}

export interface StepContext extends TaskContext {
  /** Its logger and its signals are the step's own. */
  readonly host: Host;
  /** The same in each execution, until an `always` step has completed. Keep state under `keys.work(unit.instance)`. */
  readonly unit: Unit;
  /** Set in a dry run or a test, whose flows can only be built on this thread. */
  readonly isTrial: boolean;
  /** The step's flow, ready to run. */
  flow(): FlowPlan;
  /** The same from a new call of the job's `build`, so that it shares no component with any other. */
  freshFlow(): FlowPlan;
  /** Where another thread finds the same flow. It throws a `RefusedError` if none can. */
  address(): FlowAddress;
  /** Invites other processes to take the flow's partitions, if there are any. See `Placement`. */
  offer(count: number): Promise<Withdraw | undefined>;
  /** As the function `runFlow`, on the step's host with these changes, such as another `log`. What the flow commits counts as the step's. */
  runFlow(unit: Unit, plan: FlowPlan, changed?: Partial<Host>): Promise<FlowEnd>;
  /** Adds to the step's counts, for work that doesn't go through `runFlow`. */
  measure(meter: Meter): void;
  /** Durably, under the execution's lease. */
  commit(changes: readonly Change[]): Promise<void>;
  /** Runs another job as this step. */
  runJob(job: Job, params: GivenParams): Promise<void>;
}

/** How a running job is doing. The counts are what this execution has committed. */
export interface Progress extends Tally {
  /** How much of the input has committed, now and when this execution began, where its size is known. */
  fraction: number | undefined;
  fractionAtStart: number;
  queues: QueueGauge[];
  /** Set during an outage, while the flow is paused as unhealthy, and while another job has its lock. */
  waitingFor?: string | undefined;
}

export interface Meter {
  progress(): Progress;
  /** What has committed over all executions. */
  totals(): Tally;
}

export const NO_CHOICE = Symbol('no choice');

/** What a dry run or a test changes about a job. A step of a job that runs as a step has the path `OUTER/INNER`. No trial pauses. */
export interface Trial {
  rewrite(flow: FlowPlan, path: string): FlowPlan;
  /** Takes the place of `step.work.run`, and may call it. */
  run?(step: Step, context: StepContext, path: string): Promise<StepResult>;
  /** Takes the place of a call of a hook or a decider. For a decider, `NO_CHOICE` passes over the branch. */
  call?(what: 'before' | 'after' | 'decider', path: string, call: () => unknown): unknown;
  /** Called before an outcome is handed out. It throws if the step was left out. */
  beforeOutcome?(path: string): void;
}
