// What the package exports of the service. Each loads its code on first use, which a flow module is then spared.
import type { Store } from '../core/store.ts';
import type { Job } from '../jobs/job.ts';
import type { Backfill, BackfillOptions } from '../jobs/schedule/backfill.ts';
import type { ShardOptions, ShardRun } from '../jobs/shard-run.ts';
import type { Served, ServeOptions } from './serve.ts';
import type { Service, WorkerStatus } from './service.ts';

/** Starts a replica of the service, and resolves once it is serving. It sets no handler on the process. */
export async function serve(served: Served, options?: ServeOptions): Promise<Service> {
  return (await import('./serve.ts')).startService(served, options);
}

/** Runs one shard of a polling job, such as `orders#3`, beside an execution that `leavesShards`. `serve` does so by itself. */
export async function startShard(job: Job, name: string, options: ShardOptions): Promise<ShardRun> {
  return (await import('../jobs/shard-run.ts')).startShard(job, name, options);
}

/** The live workers on a store, with their labels and lanes. */
export async function listWorkers(store: Store): Promise<WorkerStatus[]> {
  return (await import('./workers.ts')).listWorkers(store);
}

/** Runs a job for each of its schedule's times in a range, oldest first. Those that have completed are passed over. */
export async function backfill(job: Job, options: BackfillOptions): Promise<Backfill> {
  return (await import('../jobs/schedule/backfill.ts')).backfill(job, options);
}

/** Has all services on the store stop the job's executions cleanly, and start none, until `unpauseJob`. */
export async function pauseJob(store: Store, job: string): Promise<void> {
  return (await import('./pause.ts')).changePause(store, job, true);
}

/** Ends a pause, and any wait for a restart. */
export async function unpauseJob(store: Store, job: string): Promise<void> {
  return (await import('./pause.ts')).changePause(store, job, false);
}

/** The metrics of this process, in Prometheus's text format. A service adds what it and its store know of its jobs. */
export async function metricsText(service?: Service): Promise<string> {
  return (await import('./metrics/metrics.ts')).metricsText(service);
}
