// Writing flows
export type { AggregateOptions, Group, ReducedGroup } from './components/aggregate.ts';
export type { CallOptions, MessageFunction } from './components/caller.ts';
export type { Delay, DelayOptions } from './components/delay.ts';
export type { Enriched, LookupOptions } from './components/enrich/enrich.ts';
export { lookup } from './components/enrich/lookup.ts';
export type { FailedMessage } from './components/fan-out/on-error.ts';
export type { RouteKey } from './components/fan-out/route.ts';
export { type CursorOptions, from, type FromOptions } from './components/from/from.ts';
export type { Messages } from './components/from/stream.ts';
export type { KeyOf } from './components/key-of.ts';
export type { Key, KeyValue, SortKey } from './components/key-rule.ts';
export type { AggregateByOptions, KeyedGroup, Windowed, WindowOptions } from './components/keyed/aggregate-by.ts';
export type { BatchOptions } from './components/keyed/batch.ts';
export type { DedupeOptions } from './components/keyed/dedupe.ts';
export type { ReleaseReason } from './components/keyed/gatherer.ts';
export type { ReduceOptions } from './components/keyed/reducer.ts';
export type { ResequenceOptions } from './components/keyed/resequence.ts';
export type { TimeWindow } from './components/keyed/windows.ts';
export type { ConcurrentOptions, MapOptions, StageOptions } from './components/map-messages.ts';
export { nowhere } from './components/nowhere.ts';
export type { Joined, JoinOptions, JoinType } from './components/ordered/join.ts';
export type { Match, MatchOptions } from './components/ordered/match/match.ts';
export type { OrderedOptions } from './components/ordered/sizes.ts';
export type { Priority } from './components/queue/priority.ts';
export type { ConsumerOptions, QueueOptions } from './components/queue/queue.ts';
export { results, type ResultsOptions, type StoreSink } from './components/results.ts';
export type { Gathered, ScatterOptions } from './components/scatter-gather.ts';
export { type SharedQueue, sharedQueue, type SharedQueueOptions } from './components/shared-queue/shared-queue.ts';
export type { ThrottleOptions } from './components/throttle.ts';
export { ValidationError, type ValidationIssue } from './components/validation-error.ts';
export type { Ready, WaitOptions } from './components/wait-until.ts';
export { type BsonType, BsonValue } from './core/bson-value.ts';
export type { Duration } from './core/duration.ts';
export { env } from './core/env.ts';
export type { ErrorMatch } from './core/error-match.ts';
export { FatalError, InDoubtError, OutageError, RecordError } from './core/errors.ts';
export type { Caught } from './core/fault.ts';
export type { Headers, MessageContext } from './core/message-context.ts';
export type { FlowPlan } from './core/plan.ts';
export { PreciseDate } from './core/precise-date.ts';
export type { RetryOptions } from './core/retry.ts';
export { keepSecret } from './core/secrets.ts';
export type { SkipOptions } from './core/skip.ts';
export type { RouteBranch, SubFlow } from './flow/branches.ts';
export type { ChunkOptions } from './flow/chunk-option.ts';
export type { WriteOptions } from './flow/draft.ts';
export type { FanOutOptions, RouteOptions } from './flow/fan-outs.ts';
export type { Flow } from './flow/flow.ts';
export type { Partitions } from './flow/partitions-option.ts';
export { poll, type PollOptions, read, type ReadOptions } from './flow/sources.ts';
export { type BuildContext, type Identity, type Job, job, type JobDefinition } from './jobs/job.ts';
export { eachOf } from './jobs/partitions/each-of.ts';
export type { CommandOptions, CommandResult } from './jobs/plan/command-work.ts';
export { branch, parallel, pause, sequence } from './jobs/plan/compose.ts';
export type { Earlier, Plan, Step, StepOutcome, TaskContext } from './jobs/plan/plan.ts';
export type { StepDefaults, StepOptions } from './jobs/plan/step-options.ts';
export { type JobStepOptions, step } from './jobs/plan/step.ts';
export { type FunctionOptions, type StatementOptions, task } from './jobs/plan/task.ts';
export type { CalendarOptions } from './jobs/schedule/calendar.ts';
export type { Notice, NotifyOptions } from './jobs/schedule/notify.ts';
export type { ScheduledRun, ScheduleOptions } from './jobs/schedule/schedule.ts';
export type { ShardEnd, ShardOptions, ShardRun } from './jobs/shard-run.ts';
export {
  type Counter,
  type Gauge,
  type Histogram,
  type HistogramOptions,
  metric,
  type MetricOptions,
} from './telemetry/user-metrics.ts';

// Running and inspecting jobs
export { type Clock, systemClock } from './core/clock.ts';
export type { Counts } from './core/counts.ts';
export type { FlowEdge, FlowGraph, FlowNode } from './core/describe-flow.ts';
export type { Store } from './core/store.ts';
export type { DeadLetter } from './engine/dead-letter.ts';
export { initProject, type NewProject } from './init/init-project.ts';
export { discardDeadLetters, type Discarded } from './jobs/dead-letters/discard.ts';
export { correctDeadLetter, type Correction } from './jobs/dead-letters/correct.ts';
export { exportDeadLetters } from './jobs/dead-letters/export.ts';
export type { DeadLetterFilter } from './jobs/dead-letters/filter.ts';
export { type DeadLetterGroup, summarizeDeadLetters } from './jobs/dead-letters/kinds.ts';
export {
  countDeadLetters,
  type DeadLetterPage,
  getDeadLetter,
  listDeadLetters,
  pageOfDeadLetters,
} from './jobs/dead-letters/list.ts';
export { replayDeadLetters, type Replayed, type ReplayOptions } from './jobs/dead-letters/replay.ts';
export type { StepStatus } from './jobs/execution-record.ts';
export type { Execution, Progress } from './jobs/execution.ts';
export { abandonExecution } from './jobs/history/abandon.ts';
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
} from './jobs/history/executions.ts';
export type { Intervention } from './jobs/history/interventions.ts';
export type { LogLine } from './jobs/history/log-book.ts';
export { type Pruned, pruneHistory } from './jobs/history/prune.ts';
export { followLogs, type LogPage, type LogQuery, readLogs } from './jobs/history/read-logs.ts';
export { resumeExecution } from './jobs/history/resume.ts';
export { getRetention, setRetention } from './jobs/history/retention.ts';
export { stopExecution } from './jobs/history/stop.ts';
export { loadJob } from './jobs/load-job.ts';
export { listResults, observeResults, readResults, type ReadResultsOptions, type Result } from './jobs/read-results.ts';
export type { RepairOptions } from './jobs/repair/repair-options.ts';
export { type Reset, type ResetInstance, resetJob } from './jobs/repair/reset.ts';
export { type Rewind, rewindJob, type RewindOptions } from './jobs/repair/rewind.ts';
export { JobError, runJob, type RunOptions, startJob } from './jobs/run-job.ts';
export { openSender, QueueFullError, type Sender, type SenderOptions, type SendOptions } from './jobs/sender.ts';
export type { Outcome, StepSummary, Summary, Tally } from './jobs/summary.ts';
export { type CheckedJob, checkJob } from './jobs/trial/check.ts';
export { type DryRunEvent, type DryRunOptions, startDryRun } from './jobs/trial/dry-run.ts';
export { toMermaid } from './jobs/trial/mermaid.ts';
export { openResults, openStore, type ResultsPlace, type StoreOptions } from './store/open-store.ts';

// Serving and watching
export type { FlowView, LimiterView, QueueView, QuotaView, StageView, Wait, WaitKind } from './core/flow-view.ts';
export type { Backfill, BackfillOptions, BackfillRun } from './jobs/schedule/backfill.ts';
export { type Pusher, pusherTo } from './service/metrics/push.ts';
export { backfill, listWorkers, metricsText, pauseJob, serve, startShard, unpauseJob } from './service/on-demand.ts';
export type { ServeOptions } from './service/serve.ts';
export type {
  Health,
  Launch,
  ServedExecution,
  ServedJob,
  Service,
  WorkerLane,
  WorkerStatus,
} from './service/service.ts';
export { liveFlows } from './telemetry/live.ts';

// Writing channels and components. `millrace/kit` has helpers for them.
export {
  type ChunkContext,
  type ChunkHandler,
  chunkOperator,
  type OperatorState,
} from './components/chunk-operator.ts';
export type {
  BadRecord,
  ChannelContext,
  ColumnType,
  Page,
  Reader,
  Settled,
  Sink,
  SinkContext,
  Source,
  SourceChange,
  SourceContext,
  SourceState,
  StoredColumns,
  Writer,
} from './core/channel.ts';
export type { Chunk } from './core/chunk.ts';
export type { Component, StageContext } from './core/component.ts';
export { RefusedError, type RefusedRow, RowsRefusedError, RunningElsewhereError } from './core/errors.ts';
export type { Finder, Lookup } from './core/lookup.ts';
export type { FileLine, SourceKey } from './core/origin.ts';
export type { Part, Partition, PartitionContext } from './core/partition.ts';
