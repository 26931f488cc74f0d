export type { StepStatus } from '../jobs/execution-record.ts';
export { abandonExecution } from '../jobs/history/abandon.ts';
export {
  type ExecutionDetail,
  type ExecutionFilter,
  type ExecutionPage,
  type ExecutionStatus,
  listExecutions,
  findExecutions,
  getExecution,
  interruptedExecutions,
  latestExecutions,
} from '../jobs/history/executions.ts';
export type { Intervention } from '../jobs/history/interventions.ts';
export type { LogLine } from '../jobs/history/log-book.ts';
export { type Pruned, pruneHistory } from '../jobs/history/prune.ts';
export { followLogs, type LogPage, type LogQuery, readLogs } from '../jobs/history/read-logs.ts';
export { resumeExecution } from '../jobs/history/resume.ts';
export { getRetention, setRetention } from '../jobs/history/retention.ts';
export { stopExecution } from '../jobs/history/stop.ts';
export { SqliteLogSync } from '../store/sql/log-sync.ts';
