import { messageOf, RefusedError } from '../../core/errors.ts';
import type { ExecutionRecord } from '../execution-record.ts';
import type { Job } from '../job.ts';
import { loadJob } from '../load-job.ts';
import type { GivenParams } from '../params.ts';

export interface GivenAgain {
  /** Default: the job of the module that the execution ran from. */
  job?: Job | undefined;
  /** Those that history withholds. They may also replace non-identifying ones. */
  params?: GivenParams | undefined;
}

/** The job and the parameters that an execution was launched with. */
export async function launchOf(
  record: ExecutionRecord,
  { job, params = {} }: GivenAgain = {},
): Promise<{ job: Job; params: GivenParams }> {
  const missing = (record.withheld ?? []).filter((name) => params[name] === undefined);
  if (missing.length > 0)
    throw new RefusedError(
      `the store keeps no secrets, so the execution ${record.id} of ${record.job} must be given ${missing.map((name) => `${name}=VALUE`).join(' ')} again`,
    );
  job ??= await storedJob(record);
  if (job.name !== record.job)
    throw new RefusedError(
      `the execution ${record.id} is of ${record.job}, but ${job.module ?? 'the job'} is ${job.name}`,
    );
  return { job, params: { ...record.params, ...record.values, ...params } };
}

async function storedJob({ id, job, module }: ExecutionRecord): Promise<Job> {
  const advice = 'Name its module with --module, or pass the job';
  if (module === undefined)
    throw new RefusedError(`the execution ${id} of ${job} was not started from a flow module. ${advice}`);
  return loadJob(module).catch((error: unknown) => {
    throw new RefusedError(`${messageOf(error)}. ${advice}`);
  });
}
