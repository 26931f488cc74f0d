import { option } from '../../core/options.ts';
import { isPolling } from '../../core/plan.ts';
import type { Job } from '../job.ts';
import { loadJob } from '../load-job.ts';
import { type GivenParams, missingParams, subjectOf, validateParams } from '../params.ts';
import { jobOption, paramsOption } from '../run-job.ts';
import { describeFlow, type FlowGraph } from './describe-flow.ts';
import { withStandIns } from './stand-ins.ts';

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
  const loaded = typeof job === 'string' ? undefined : jobOption(job, 'the job to check');
  const { result, standIns } = await withStandIns({}, async (standIn) => {
    const checked = loaded ?? (await loadJob(job as string));
    const missing = (await missingParams(checked, given)).map((name) => [name, standIn(name)] as const);
    const params = await validateParams(checked, { ...given, ...Object.fromEntries(missing) });
    subjectOf(checked, params);
    const plan = checked.plan(params);
    return { job: checked.name, polling: isPolling(plan), ...describeFlow(plan) };
  });
  return { ...result, unset: { env: Object.keys(standIns.env), params: Object.keys(standIns.params) } };
}
