import { setImmediate } from 'node:timers/promises';
import { messageOf, RefusedError, RunningElsewhereError } from '../../core/errors.ts';
import { getValue, keys, scanValues } from '../../core/keyspace.ts';
import { option } from '../../core/options.ts';
import type { Store } from '../../core/store.ts';
import type { ExecutionRecord } from '../execution-record.ts';
import { jobInstanceOf } from '../dead-letters/filter.ts';
import { binsOf } from '../dead-letters/kinds.ts';
import { executionRecords, lastRecordOf } from '../history/executions.ts';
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
  let newest: ExecutionRecord | undefined;
  for await (newest of executionRecords(store.state, name)) break;
  const modules = new Map<string | undefined, Promise<Job>>();
  const load = (last: ExecutionRecord | undefined): Promise<Job> =>
    modules.get(last?.module) ?? modules.set(last?.module, jobOf(job, last)).get(last?.module)!;
  const subject = (histories: Histories, key: string, given?: GivenParams): Subject => {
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
    const unscheduled = subjectOf(loaded, validated);
    const isScheduled = loaded.schedule !== undefined || newest?.scheduledAt !== undefined;
    const histories = await historiesOf(
      isScheduled ? executionRecords(store.state, name) : recordsThatMatter(store, name, unscheduled),
    );
    // Each time that a schedule has launched it for is a subject of its own.
    const known = [...histories].filter(
      ([key, { latest }]) => key === subjectOf(loaded, validated, latest.scheduledAt),
    );
    return (known.length > 0 ? known.map(([key]) => key) : [unscheduled]).map((key) => subject(histories, key, params));
  }
  const histories = await historiesOf(executionRecords(store.state, name));
  const subjects: Subject[] = [];
  for await (const instance of scanValues<Instance>(store.state, keys.instance(`${name}/`)))
    subjects.push(subject(histories, instance.subject));
  return subjects;
}

export async function refuseRunning(store: Store, job: string, subjects: readonly Subject[]): Promise<void> {
  for (const { name } of subjects)
    if (await staysRunning(store, name))
      throw new RunningElsewhereError(`${job} is running. Stop it first, and then try again`);
}

/** By subject. */
type Histories = Map<string, { latest: ExecutionRecord; instances: Set<string> }>;

/** A long history must not keep a service from its other work. */
const YIELD_EVERY = 200;

/** For each subject, its newest record must come first. */
async function historiesOf(records: AsyncIterable<ExecutionRecord>): Promise<Histories> {
  const histories: Histories = new Map();
  let count = 0;
  for await (const record of records) {
    if (!histories.has(record.subject)) histories.set(record.subject, { latest: record, instances: new Set() });
    histories.get(record.subject)!.instances.add(record.instance);
    if (++count % YIELD_EVERY === 0) await setImmediate();
  }
  return histories;
}

/** The last records of a subject's latest instance, and of those that have dead letters. Pruning clears the others away. */
async function* recordsThatMatter({ state }: Store, job: string, subject: string): AsyncGenerator<ExecutionRecord> {
  const latest = await getValue<Instance>(state, keys.instance(subject));
  const withLetters = (await binsOf(state, { job })).map(({ instance }) => jobInstanceOf(instance));
  for (const instance of new Set([...(latest ? [latest.id] : []), ...withLetters])) {
    const record = await lastRecordOf(state, instance);
    if (record?.subject === subject) yield record;
  }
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
