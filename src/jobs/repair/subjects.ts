import { messageOf, RefusedError, RunningElsewhereError } from '../../core/errors.ts';
import { keys, scanValues } from '../../core/keyspace.ts';
import { option } from '../../core/options.ts';
import type { Store } from '../../core/store.ts';
import type { ExecutionRecord } from '../execution-record.ts';
import { executionRecords } from '../history/executions.ts';
import { staysRunning } from '../inspect.ts';
import type { Instance } from '../instance.ts';
import { isJob, type Job } from '../job.ts';
import { loadJob } from '../load-job.ts';
import { displayParams, type GivenParams, subjectOf, validateParams } from '../params.ts';
import { JobPlan } from '../plan/job-plan.ts';

/** A job with one set of identifying parameters. */
export interface Subject {
  name: string;
  /** As history shows them. */
  params: Record<string, string>;
  /** The ids of the instances that history knows. */
  instances: Set<string>;
  /** Builds its plan, which takes the job's module and its variables. */
  plan(): Promise<JobPlan>;
}

export function nameOf(job: Job | string): string {
  return isJob(job) ? job.name : option.name(job, 'the job');
}

/** The subjects with these parameters, whether any has run or not. With none given, all that the store has of the job. */
export async function findSubjects(
  store: Store,
  job: Job | string,
  params: GivenParams | undefined,
): Promise<Subject[]> {
  const name = nameOf(job);
  const { newest, histories } = await historyOf(store, name);
  const modules = new Map<string | undefined, Promise<Job>>();
  const load = (last: ExecutionRecord | undefined): Promise<Job> =>
    modules.get(last?.module) ?? modules.set(last?.module, jobOf(job, last)).get(last?.module)!;
  const subject = (key: string, given?: GivenParams): Subject => {
    const { latest = newest, instances = new Set<string>() } = histories.get(key) ?? {};
    const shown = given ? displayParams(given) : (histories.get(key)?.latest.params ?? {});
    const scheduledAt = histories.get(key)?.latest.scheduledAt;
    async function plan(): Promise<JobPlan> {
      const loaded = await load(latest);
      const validated = await validateParams(loaded, given ?? shown);
      if (subjectOf(loaded, validated, scheduledAt) !== key)
        throw new RefusedError(`history doesn't have the exact parameters of ${name}. Give them as name=value`);
      return new JobPlan(loaded, validated, scheduledAt);
    }
    return { name: key, params: shown, instances, plan };
  };
  if (params) {
    const loaded = await load(newest);
    const validated = await validateParams(loaded, params);
    // Each time that a schedule has launched it for is a subject of its own.
    const known = [...histories].filter(
      ([key, { latest }]) => key === subjectOf(loaded, validated, latest.scheduledAt),
    );
    return (known.length > 0 ? known.map(([key]) => key) : [subjectOf(loaded, validated)]).map((key) =>
      subject(key, params),
    );
  }
  const subjects: Subject[] = [];
  for await (const instance of scanValues<Instance>(store.state, keys.instance(`${name}/`)))
    subjects.push(subject(instance.subject));
  return subjects;
}

export async function refuseRunning(store: Store, job: string, subjects: readonly Subject[]): Promise<void> {
  for (const { name } of subjects)
    if (await staysRunning(store, name))
      throw new RunningElsewhereError(`${job} is running. Stop it first, and then try again`);
}

interface History {
  newest: ExecutionRecord | undefined;
  histories: Map<string, { latest: ExecutionRecord; instances: Set<string> }>;
}

async function historyOf(store: Store, job: string): Promise<History> {
  const history: History = { newest: undefined, histories: new Map() };
  for await (const record of executionRecords(store.state, job)) {
    history.newest ??= record;
    if (!history.histories.has(record.subject))
      history.histories.set(record.subject, { latest: record, instances: new Set() });
    history.histories.get(record.subject)!.instances.add(record.instance);
  }
  return history;
}

/** A job that is only named is loaded from the module that it last ran from. */
async function jobOf(job: Job | string, last: ExecutionRecord | undefined): Promise<Job> {
  if (isJob(job)) return job;
  const advice = "Give the path of its module in place of the job's name";
  if (!last?.module) throw new RefusedError(`the store doesn't know the module of a job named ${job}. ${advice}`);
  const loaded = await loadJob(last.module).catch((error: unknown) => {
    throw new RefusedError(`${messageOf(error)}. ${advice}`);
  });
  if (loaded.name === job) return loaded;
  throw new RefusedError(`${last.module} now holds the job ${loaded.name}, not ${job}. ${advice}`);
}
