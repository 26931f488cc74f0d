import { RefusedError } from '../../core/errors.ts';
import type { Store } from '../../core/store.ts';
import type { Execution } from '../execution.ts';
import type { Job } from '../job.ts';
import { subjectOf, validateParams } from '../params.ts';
import { resultsToOpen } from '../route-results.ts';
import { type RunOptions, startJob } from '../run-job.ts';
import { requireRecord } from './executions.ts';
import { type GivenAgain, launchOf } from './launch.ts';
import { refuseWhileRunning, unfinishedInstance } from './unfinished.ts';

export type ResumeOptions = GivenAgain & Pick<RunOptions, 'grace' | 'log' | 'results'>;

/** What `startJob` takes to go on with the instance of an execution. It is refused if there is nothing to go on with. */
export async function resumption(
  store: Store,
  id: string,
  { job: givenJob, params: givenParams, ...settings }: ResumeOptions = {},
): Promise<{ job: Job; options: RunOptions }> {
  const named = await requireRecord(store, id);
  const instance = await unfinishedInstance(store, named);
  await refuseWhileRunning(store, named);
  const record = await requireRecord(store, instance.lastExecution ?? id);
  const { job, params } = await launchOf(record, { job: givenJob, params: givenParams });
  const { scheduledAt, drain = false } = record;
  if (subjectOf(job, await validateParams(job, params), scheduledAt) !== record.subject) {
    const given = Object.keys(givenParams ?? {}).join(' or ');
    throw new RefusedError(
      given
        ? `${given} is not what the execution ${record.id} had, and only non-identifying parameters may change`
        : `${job.name} no longer makes the same of its parameters as it did for the execution ${record.id}`,
    );
  }
  const results = settings.results ?? resultsToOpen(store, record.results);
  return { job, options: { ...settings, store, params, results, drain, scheduledAt, resumes: instance.id } };
}

/** Starts a new execution of the unfinished instance that an execution worked on, as it was last launched. */
export async function resumeExecution(store: Store, id: string, options?: ResumeOptions): Promise<Execution> {
  const resumed = await resumption(store, id, options);
  return startJob(resumed.job, resumed.options);
}
