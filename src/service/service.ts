import type { Logger } from 'pino';
import type { ErrorReport } from '../core/fault.ts';
import type { Store } from '../core/store.ts';
import type { Execution } from '../jobs/execution.ts';
import type { Job } from '../jobs/job.ts';
import type { GivenParams } from '../jobs/params.ts';
import type { Summary } from '../jobs/summary.ts';

/**
 * One replica of the service, as `serve()` returns it. What is asked of it is kept in the store, so all replicas follow
 * it. A job that isn't served here is refused with a `RefusedError`.
 */
export interface Service {
  readonly store: Store;
  readonly log: Logger;
  readonly startedAt: Date;
  /** The jobs that were loaded, by name. */
  readonly definitions: ReadonlyMap<string, Job>;
  /** The modules that gave no job. */
  readonly brokenModules: readonly BrokenModule[];
  /** Where the HTTP API listens, if it does. */
  readonly url: string | undefined;
  /** Resolves when it has drained. */
  readonly stopped: Promise<void>;
  /** By name. It doesn't ask the store: what other replicas do shows within a second. */
  jobs(): ServedJob[];
  /** The executions in this process. */
  running(): ServedExecution[];
  /** The listener gets each execution that starts in this process, until the returned function is called. */
  onStart(listener: (started: ServedExecution) => void): () => void;
  /** Throws a `RefusedError` for wrong parameters or a paused job, and a `RunningElsewhereError` if it is running. */
  launch(job: string, options?: LaunchOptions): Promise<Launch>;
  /** Launches the instance of a stopped, failed or interrupted execution again. */
  resumeExecution(id: string, options?: Pick<LaunchOptions, 'params'>): Promise<Launch>;
  /** Queues a run for each of the schedule's times from one day or time to another, both included, and returns those. */
  backfill(job: string, range: { from: string | Date; to: string | Date }): Promise<Date[]>;
  /** Drops the job's launches and backfills that aren't running, and returns how many there were. */
  cancel(job: string): Promise<number>;
  /** Stops the job's executions cleanly, on all replicas, and starts none until it is resumed. */
  pause(job: string): Promise<void>;
  /** Ends a pause, and any wait for a restart. */
  resume(job: string): Promise<void>;
  health(): Health;
  /** For an uncaught error: logs it, and fails the executions of the job whose module threw it, if its stack tells. */
  reportStray(error: unknown): void;
  /** Starts nothing more, and lets the work in flight commit. Another replica, or the next start, goes on with it. */
  stop(): Promise<void>;
}

export interface BrokenModule {
  module: string;
  error: ErrorReport;
}

export interface ServedJob {
  name: string;
  module: string | undefined;
  /** `manual`: it runs only when it is launched. */
  kind: 'polling' | 'scheduled' | 'manual';
  /**
   * - `standby`: another process runs it. `waiting`: a run is due, but may not start yet.
   * - `backoff`: it has failed, and will be started again. `broken`: this replica can't build it.
   */
  state: 'running' | 'standby' | 'waiting' | 'backoff' | 'paused' | 'broken' | 'idle';
  /** Why it is in that state, for a person. */
  reason: string | undefined;
  /** The schedule in words, such as `30 2 * * * in Europe/Berlin, on business days`. */
  schedule: string | undefined;
  /** The next five. */
  nextRuns: Date[];
  /** The first 20 of the runs that are under way or owed, on all replicas, and how many there are. */
  runs: ServedRun[];
  runCount: number;
}

export type RunCause = 'polling' | 'schedule' | 'launch' | 'backfill' | 'resume';

export interface ServedRun {
  cause: RunCause;
  scheduledAt: Date | undefined;
  /** The process that has it, such as `process 12 on web-1`. */
  replica: string | undefined;
  /** Why it hasn't started. */
  waitingFor: string | undefined;
  /** Failures in a row, the last of them, and when it will be started again. */
  failures: number;
  error: ErrorReport | undefined;
  retryAt: Date | undefined;
}

export interface ServedExecution {
  job: string;
  cause: RunCause;
  scheduledAt: Date | undefined;
  startedAt: Date;
  execution: Execution;
}

export interface LaunchOptions {
  params?: GivenParams | undefined;
  newInstance?: boolean | undefined;
  drain?: boolean | undefined;
}

/** `ended`: there was no execution, because it was refused, had completed before or is running elsewhere. */
export type Launch =
  | { status: 'started'; execution: string; finished: Promise<Summary> }
  | { status: 'queued'; reason: string }
  | { status: 'ended'; summary: Summary };

export interface Health {
  /** False only if the process should be restarted. An outage of the store, or a broken job, is no reason. */
  live: boolean;
  /** False while it starts or drains, and while the store is out of reach. */
  ready: boolean;
  reason: string | undefined;
}

/** One `millrace serve` process on a store. */
export interface WorkerStatus {
  id: string;
  /** Such as `process 12 on web-1`. */
  name: string;
  labels: string[];
  joinedAt: Date;
  isDraining: boolean;
  lanes: WorkerLane[];
  /** The jobs that it leaves to others, because its module or its input differs from theirs. */
  leaves: { job: string; reason: string }[];
}

export interface WorkerLane {
  job: string;
  /** `flow`: a polling flow, but for its shards. `execution`: a job that has an end. */
  kind: 'flow' | 'shard' | 'execution' | 'partition';
  /** Of a shard, such as `addresses#2`, or of a partition, such as `load/7`. */
  name?: string;
}
