export type { BuildContext } from '../jobs/job.ts';
export { branch, parallel, pause, sequence } from '../jobs/plan/compose.ts';
export type { Earlier, Plan, Step, StepOutcome, TaskContext } from '../jobs/plan/plan.ts';
export type { StepDefaults, StepOptions } from '../jobs/plan/step-options.ts';
export { type JobStepOptions, step } from '../jobs/plan/step.ts';
export type { CommandOptions, CommandResult } from '../jobs/plan/command-work.ts';
export { type FunctionOptions, type StatementOptions, task } from '../jobs/plan/task.ts';
export type { StepSummary } from '../jobs/summary.ts';
