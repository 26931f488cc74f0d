import { option } from '../core/options.ts';
import type { Store } from '../core/store.ts';
import { Execution, type ExecutionOptions } from './execution.ts';
import { isJob, type Job } from './job.ts';
import { storeFor } from './store-for.ts';
import type { Summary } from './summary.ts';

export interface RunOptions extends Omit<ExecutionOptions, 'parent' | 'dryRun'> {
  /** An open store, which stays open, or the URL of one. Default: see `openStore`. */
  store?: Store | string | undefined;
  /** The URL of a MongoDB server for results. Default: where the store keeps them; see `openStore`. */
  results?: string | undefined;
  /** The folder from which to look for the default store. */
  near?: string;
}

/** The job failed, was refused or is running elsewhere. */
export class JobError extends Error {
  override name = 'JobError';
  readonly summary: Summary;

  constructor(summary: Summary) {
    super(`${summary.job}: ${summary.error?.message}`);
    this.summary = summary;
  }
}

export const jobOption = option.define('a job, as job() returns it', (value) => (isJob(value) ? value : undefined));

/** For options that are checked where they are used. */
export const paramsOption = option.optional(option.recordOf(option.anything));

const flag = option.optional(option.boolean);
const runOptions = option.object({
  params: paramsOption,
  store: option.anything,
  results: option.optional(option.text),
  near: option.anything,
  drain: flag,
  leavesShards: flag,
  newInstance: flag,
  grace: option.anything,
  log: option.anything,
  clock: option.anything,
  scheduledAt: option.optional(
    option.define('a Date', (value) => (value instanceof Date && !Number.isNaN(+value) ? value : undefined)),
  ),
  sameInstance: option.optional(option.function),
  resumes: option.optional(option.text),
});

/** Launches a job, and returns a handle with which to watch it, stop it and await its summary. */
export function startJob(job: Job, options: RunOptions = {}): Execution {
  runOptions(options, 'startJob()');
  const { store, results, near } = options;
  return new Execution(jobOption(job, 'the job to run'), options, async () => storeFor(store, { near, results }));
}

/** Runs a job to its end. Rejects with a `JobError` unless it completed or drained. */
export async function runJob(job: Job, options?: RunOptions): Promise<Summary> {
  const summary = await startJob(job, options).finished;
  if (summary.error) throw new JobError(summary);
  return summary;
}
