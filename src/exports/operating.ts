export { type ExecutionStatus, listDeadLetters, listExecutions } from '../jobs/inspect.ts';
export type { RepairOptions } from '../jobs/repair/repair-options.ts';
export { type Reset, type ResetInstance, resetJob } from '../jobs/repair/reset.ts';
export { type Rewind, rewindJob, type RewindOptions } from '../jobs/repair/rewind.ts';
export { JobError, runJob, type RunOptions, startJob } from '../jobs/run-job.ts';
export { type CheckedJob, checkJob } from '../jobs/trial/check.ts';
export type { FlowEdge, FlowGraph, FlowNode } from '../jobs/trial/describe-flow.ts';
export { type DryRunEvent, type DryRunOptions, startDryRun } from '../jobs/trial/dry-run.ts';
export { toMermaid } from '../jobs/trial/mermaid.ts';
