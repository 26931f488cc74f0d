import { readFileSync, statSync } from 'node:fs';
import { isAbsolute, posix, relative, resolve, sep } from 'node:path';
import { watchEnv } from '../../core/env.ts';
import { RefusedError } from '../../core/errors.ts';
import type { FlowPlan } from '../../core/plan.ts';
import type { Job } from '../../jobs/job.ts';
import { loadJob } from '../../jobs/load-job.ts';
import { type GivenParams, missingParams, validateParams, withScheduled } from '../../jobs/params.ts';
import { type PlanTree, treeOf } from '../../jobs/plan/children.ts';
import { JobPlan } from '../../jobs/plan/job-plan.ts';
import { nextRuns } from '../../jobs/schedule/schedule.ts';
import { withStandIns } from '../../jobs/trial/stand-ins.ts';
import { loadCatalog } from '../../service/catalog.ts';

/** What manifests need to know of a module, or of a folder of them. */
export interface Survey {
  /** As the image has it. */
  path: string;
  isFolder: boolean;
  jobs: SurveyedJob[];
  /** The variables that are read, and whether each is needed. */
  variables: Map<string, boolean>;
  /** What stood in for those that are not set here. */
  standIns: string[];
}

export interface SurveyedJob {
  plan: JobPlan;
  /** With those of the jobs that it runs as steps. */
  flows: FlowPlan[];
  /** The parameters that it needs, and that neither the command nor its schedule gives. */
  missing: string[];
}

/** Where deploy/Dockerfile puts the project. */
const PROJECT = '/app';

/** Finds the variables that are read only while a job runs. */
const ENV_CALL = /\benv\(\s*['"`](\w+)['"`]/g;

/** Builds the jobs as `check` does. It opens no channel. */
export async function survey(given: string, params: GivenParams): Promise<Survey> {
  const path = relative('.', given);
  if (path.split(sep)[0] === '..' || isAbsolute(path))
    throw new RefusedError(`${given} is outside this folder. Run this in the folder that the image is built from`);
  const isFolder = statSync(given, { throwIfNoEntry: false })?.isDirectory() ?? false;
  const variables = new Map<string, boolean>();
  watchEnv((name, isNeeded) => variables.set(name, isNeeded || (variables.get(name) ?? false)));
  try {
    const loading = await withStandIns({}, async () => (isFolder ? loadFolder(given) : [await loadJob(given)]));
    const standIns = Object.values(loading.standIns.env);
    const jobs: SurveyedJob[] = [];
    for (const job of loading.result) {
      const built = await withStandIns(loading.standIns.env, (standIn) => build(job, params, standIn));
      jobs.push(built.result);
      standIns.push(...Object.values({ ...built.standIns.env, ...built.standIns.params }));
      for (const [, name] of readFileSync(resolve(job.module!), 'utf8').matchAll(ENV_CALL))
        if (!variables.has(name!)) variables.set(name!, false);
    }
    return { path: posix.join(PROJECT, ...path.split(sep)), isFolder, jobs, variables, standIns };
  } finally {
    watchEnv(undefined);
  }
}

async function loadFolder(folder: string): Promise<Job[]> {
  const { jobs, broken } = await loadCatalog([folder]);
  if (broken[0]) throw new RefusedError(broken[0].error.message);
  return [...jobs.values()];
}

async function build(job: Job, given: GivenParams, standIn: (name: string) => string): Promise<SurveyedJob> {
  const [scheduledAt] = nextRuns(job.schedule, Date.now(), 1);
  const known = withScheduled(job, given, scheduledAt);
  const missing = await missingParams(job, known);
  const params = await validateParams(job, {
    ...known,
    ...Object.fromEntries(missing.map((name) => [name, standIn(name)])),
  });
  const plan = new JobPlan(job, params, scheduledAt);
  return { plan, flows: flowsOf(await treeOf(plan)), missing };
}

function flowsOf({ plan, children }: PlanTree): FlowPlan[] {
  return [...plan.previews.values(), ...[...children.values()].flatMap(flowsOf)];
}
