import { messageOf, RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import { isPolling } from '../../core/plan.ts';
import { refuseUnknowableContent } from '../choose-instance.ts';
import type { Job } from '../job.ts';
import { loadJob } from '../load-job.ts';
import { type GivenParams, missingParams, subjectOf, validateParams } from '../params.ts';
import { JobPlan } from '../plan/job-plan.ts';
import { jobOption, paramsOption } from '../run-job.ts';
import { describeFlow, type FlowGraph } from '../../core/describe-flow.ts';
import { unsetNote, withStandIns } from './stand-ins.ts';

export interface CheckedJob extends FlowGraph {
  job: string;
  polling: boolean;
  /** What a run would need, but is not set. Each was given a made-up value. */
  unset: { env: string[]; params: string[] };
}

const checkOptions = option.object({ params: paramsOption });

/** Builds a job's flow, or that of the module at a path, and describes it. It opens no channel and no store. */
export async function checkJob(job: Job | string, options: { params?: GivenParams } = {}): Promise<CheckedJob> {
  const { params: given = {} } = checkOptions(options, 'checkJob()');
  // A module is evaluated once, so what it reads while it loads can't be tried again with its flow.
  const { result: loaded, standIns: loading } = await withStandIns({}, async () =>
    typeof job === 'string' ? loadJob(job) : jobOption(job, 'the job to check'),
  );
  const early = Object.keys(loading.env);
  const { result, standIns } = await withStandIns(loading.env, async (standIn) => {
    const missing = (await missingParams(loaded, given)).map((name) => [name, standIn(name)] as const);
    const params = await validateParams(loaded, { ...given, ...Object.fromEntries(missing) });
    subjectOf(loaded, params);
    const built = new JobPlan(loaded, params);
    refuseUnknowableContent(built);
    const plan = built.onlyFlow!;
    return { job: loaded.name, polling: isPolling(plan), ...describeFlow(plan) };
  }).catch((error: unknown) => {
    throw early.length === 0 ? error : new RefusedError(`${messageOf(error)}. ${unsetNote(early)}`);
  });
  return { ...result, unset: { env: [...early, ...Object.keys(standIns.env)], params: Object.keys(standIns.params) } };
}
