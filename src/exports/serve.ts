import type { Store } from '../core/store.ts';
import type { Job } from '../jobs/job.ts';
import type { Backfill, BackfillOptions } from '../jobs/schedule/backfill.ts';
import type { ShardOptions, ShardRun } from '../jobs/shard-run.ts';
import type { Served, ServeOptions } from '../service/serve.ts';
import type { Service, WorkerStatus } from '../service/service.ts';

export type { Backfill, BackfillOptions, BackfillRun } from '../jobs/schedule/backfill.ts';
export type { CalendarOptions } from '../jobs/schedule/calendar.ts';
export type { Notice, NotifyOptions } from '../jobs/schedule/notify.ts';
export type { ScheduledRun, ScheduleOptions } from '../jobs/schedule/schedule.ts';
export type { ShardEnd, ShardOptions, ShardRun } from '../jobs/shard-run.ts';
export type { ServeOptions } from '../service/serve.ts';
export type {
  Health,
  Launch,
  ServedExecution,
  ServedJob,
  Service,
  WorkerLane,
  WorkerStatus,
} from '../service/service.ts';

// These load their code on first use, which a flow module that imports the package is then spared.

/** Starts a replica of the service, and resolves once it is serving. It sets no handler on the process. */
export async function serve(served: Served, options?: ServeOptions): Promise<Service> {
  return (await import('../service/serve.ts')).startService(served, options);
}

/** Runs one shard of a polling job, such as `orders#3`, beside an execution that `leavesShards`. `serve` does so by itself. */
export async function startShard(job: Job, name: string, options: ShardOptions): Promise<ShardRun> {
  return (await import('../jobs/shard-run.ts')).startShard(job, name, options);
}

/** The live workers on a store, with their labels and lanes. */
export async function listWorkers(store: Store): Promise<WorkerStatus[]> {
  return (await import('../service/workers.ts')).listWorkers(store);
}

/** Runs a job for each of its schedule's times in a range, oldest first. Those that have completed are passed over. */
export async function backfill(job: Job, options: BackfillOptions): Promise<Backfill> {
  return (await import('../jobs/schedule/backfill.ts')).backfill(job, options);
}

/** Has all services on the store stop the job's executions cleanly, and start none, until `unpauseJob`. */
export async function pauseJob(store: Store, job: string): Promise<void> {
  return (await import('../service/pause.ts')).changePause(store, job, true);
}

/** Ends a pause, and any wait for a restart. */
export async function unpauseJob(store: Store, job: string): Promise<void> {
  return (await import('../service/pause.ts')).changePause(store, job, false);
}
