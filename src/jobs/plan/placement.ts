import type { JobPlan } from './job-plan.ts';
import type { Plan, Step } from './plan.ts';

/** How a job's execution shares its work with other processes. Without one, it does all by itself. */
export interface Placement {
  /** Whether a step that needs these labels may run here. If not, the execution stops before it. */
  admits(labels: string[]): boolean;
  /** Invites others to take a step's partitions. If it rejects with an `InterruptedError`, all are left to them. */
  offer(offer: Offer): Promise<Withdraw | undefined>;
}

/** Once it has resolved, others will soon stop the partitions that they have. */
export type Withdraw = () => Promise<void>;

/** With the store, all that another process needs to run a step's partitions. */
export interface Offer {
  job: string;
  execution: string;
  step: string;
  /** Of the step's flow. */
  version: string;
  /** How many partitions its plan has. A resume may add some. */
  count: number;
  label?: string | undefined;
}

export function labelOf({ job }: JobPlan, { settings }: Step): string | undefined {
  return settings.label ?? job.stepDefaults.label;
}

/** A job moves to another worker by being resumed there. So that worker must also fit all that a resume would run again. */
export function labelsFor(plan: JobPlan, step: Step): string[] {
  const isBound = (other: Step): boolean =>
    other === step ||
    !plan.job.restartable ||
    (other.settings.always === true && !plan.comesBefore(step.name, other.name));
  return [...new Set(plan.steps.filter(isBound).flatMap((other) => labelOf(plan, other) ?? []))];
}

/** Those that a new instance is sure to need before it can do anything. */
export function labelsAtStart(plan: JobPlan): string[] {
  let first: Plan | undefined = plan.root;
  while (first?.kind === 'sequence') first = first.parts[0];
  const step = plan.job.restartable ? first : plan.steps[0];
  return step?.kind === 'step' ? labelsFor(plan, step) : [];
}
