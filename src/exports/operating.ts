export { type ExecutionStatus, listDeadLetters, listExecutions } from '../jobs/inspect.ts';
export { JobError, runJob, type RunOptions, startJob } from '../jobs/run-job.ts';
