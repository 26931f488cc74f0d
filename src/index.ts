// Writing flows
export type { AggregateOptions, Group } from './components/aggregate.ts';
export type { Headers, MessageContext } from './components/call.ts';
export type { CallOptions, MessageFunction, RetryOptions } from './components/caller.ts';
export type { Delay, DelayOptions } from './components/delay.ts';
export type { ConcurrentOptions, MapOptions } from './components/map-messages.ts';
export type { ConsumerOptions, QueueOptions } from './components/queue/queue.ts';
export { results, type ResultsOptions, type StoreSink } from './components/results.ts';
export type { ThrottleOptions } from './components/throttle.ts';
export type { Ready, WaitOptions } from './components/wait-until.ts';
export { type BsonType, BsonValue } from './core/bson-value.ts';
export type { Duration } from './core/duration.ts';
export { env } from './core/env.ts';
export { FatalError, OutageError, RecordError } from './core/errors.ts';
export type { FlowPlan } from './core/plan.ts';
export type { Flow } from './flow/flow.ts';
export { poll, type PollOptions, read, type ReadOptions } from './flow/sources.ts';
export { type Identity, type Job, job, type JobDefinition } from './jobs/job.ts';

// Running and inspecting jobs
export type { Clock } from './core/clock.ts';
export type { Counts } from './core/counts.ts';
export type { Store } from './core/store.ts';
export type { DeadLetter } from './engine/dead-letter.ts';
export type { Execution, Progress } from './jobs/execution.ts';
export { type ExecutionStatus, listDeadLetters, listExecutions } from './jobs/inspect.ts';
export { loadJob } from './jobs/load-job.ts';
export { listResults, readResults, type ReadResultsOptions, type Result } from './jobs/read-results.ts';
export { JobError, runJob, type RunOptions, startJob } from './jobs/run-job.ts';
export type { Outcome, Summary, Tally } from './jobs/summary.ts';
export { openResults, openStore, type ResultsPlace, type StoreOptions } from './store/open-store.ts';

// Writing channels
export { backoffDelay } from './core/backoff.ts';
export { currentCall, inChannel } from './core/call-scope.ts';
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
export { abortable, sleep, systemClock } from './core/clock.ts';
export { decode, encode } from './core/codec.ts';
export { formatDuration } from './core/duration.ts';
export {
  codeOf,
  kindOf,
  messageOf,
  RefusedError,
  type RefusedRow,
  RowsRefusedError,
  RunningElsewhereError,
} from './core/errors.ts';
export { parseJson, toJson } from './core/json.ts';
export { option } from './core/options.ts';
export type { SourceKey } from './core/origin.ts';
export { PreciseDate } from './core/precise-date.ts';
export { isSecretName, keepSecret, keepSecretInUse, redact } from './core/secrets.ts';
export { show } from './core/show.ts';
export { type MongoAddress, mongoAddress } from './mongo/address.ts';
export { loadMongo, type MongoDriver } from './mongo/load.ts';
export { Limiter, type Permit } from './throttle/limiter.ts';
export { type LimitOptions, limitOptions } from './throttle/rate.ts';
