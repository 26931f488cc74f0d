import { messageOf, RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import { refuseUnknowableContent } from '../choose-instance.ts';
import type { Job } from '../job.ts';
import { loadJob } from '../load-job.ts';
import { type GivenParams, missingParams, subjectOf, validateParams, withScheduled } from '../params.ts';
import { treeOf } from '../plan/children.ts';
import { JobPlan } from '../plan/job-plan.ts';
import { jobOption, paramsOption } from '../run-job.ts';
import { nextRuns } from '../schedule/schedule.ts';
import { describePlan, type PlanGraph } from './describe-plan.ts';
import { unsetNote, withStandIns } from './stand-ins.ts';

export interface CheckedJob extends PlanGraph {
  job: string;
  polling: boolean;
  /** Whether its nodes are steps, rather than the stages of one flow. */
  isPlan: boolean;
  schedule?: { description: string; timeZone: string; nextRuns: Date[] };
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
    const scheduledAt = nextRuns(loaded.schedule, Date.now(), 1)[0];
    const known = withScheduled(loaded, given, scheduledAt);
    const missing = (await missingParams(loaded, known)).map((name) => [name, standIn(name)] as const);
    const params = await validateParams(loaded, { ...known, ...Object.fromEntries(missing) });
    subjectOf(loaded, params);
    const plan = new JobPlan(loaded, params, scheduledAt);
    refuseUnknowableContent(plan);
    return { job: loaded.name, polling: plan.isPolling, isPlan: !plan.onlyFlow, ...describePlan(await treeOf(plan)) };
  }).catch((error: unknown) => {
    throw early.length === 0 ? error : new RefusedError(`${messageOf(error)}. ${unsetNote(early)}`);
  });
  const { schedule } = loaded;
  const times = schedule && {
    description: schedule.description,
    timeZone: schedule.timeZone,
    nextRuns: nextRuns(schedule, Date.now(), 5),
  };
  return {
    ...result,
    ...(times && { schedule: times }),
    unset: { env: [...early, ...Object.keys(standIns.env)], params: Object.keys(standIns.params) },
  };
}
