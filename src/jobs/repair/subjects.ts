import { setImmediate } from 'node:timers/promises';
import { messageOf, RefusedError, RunningElsewhereError } from '../../core/errors.ts';
import { keys, scanValues } from '../../core/keyspace.ts';
import { option } from '../../core/options.ts';
import type { State, Store } from '../../core/store.ts';
import { type ExecutionRecord, loadRecord } from '../execution-record.ts';
import { jobInstanceOf } from '../dead-letters/filter.ts';
import { binsOf } from '../dead-letters/kinds.ts';
import { executionRecords, lastRecordOf } from '../history/executions.ts';
import { staysRunning } from '../inspect.ts';
import { type Instance, latestInstance } from '../instance.ts';
import { isJob, type Job } from '../job.ts';
import { loadJob } from '../load-job.ts';
import { displayParams, type GivenParams, subjectOf, validateParams, withScheduled } from '../params.ts';
import { JobPlan } from '../plan/job-plan.ts';

/** A job with one set of identifying parameters. */
export interface Subject {
  name: string;
  /** As history shows them. */
  params: Record<string, string>;
  /** The ids of the instance that ran last, and of those that have dead letters. */
  instances: Set<string>;
  /** Builds its plan, which takes the job's module and its variables. */
  plan(): Promise<JobPlan>;
}

export function nameOf(job: Job | string): string {
  return isJob(job) ? job.name : option.name(job, 'the job');
}

/**
 * The subjects with these parameters, whether any has run or not. With none given, all that the store has of the job.
 * Each is looked up when it is asked for, so the first few come quickly however long the job's history is.
 */
export async function* findSubjects(
  store: Store,
  job: Job | string,
  params: GivenParams | undefined,
): AsyncGenerator<Subject> {
  const { state } = store;
  const name = nameOf(job);
  let newest: ExecutionRecord | undefined;
  for await (newest of executionRecords(state, name)) break;
  const modules = new Map<string | undefined, Promise<Job>>();
  const load = (last: ExecutionRecord | undefined): Promise<Job> =>
    modules.get(last?.module) ?? modules.set(last?.module, jobOf(job, last)).get(last?.module)!;
  const lastRecord = lastRecords(state, name);
  const lettered = await letteredInstances(state, name);
  const subject = (key: string, last: ExecutionRecord | undefined): Subject => {
    const shown = params ? displayParams(params) : (last?.params ?? {});
    async function plan(): Promise<JobPlan> {
      const loaded = await load(last ?? newest);
      const validated = await validateParams(
        loaded,
        params ? asLaunched(loaded, params) : { ...shown, ...last?.values },
      );
      if (subjectOf(loaded, validated, last?.scheduledAt) !== key)
        throw new RefusedError(`history doesn't have the exact parameters of ${name}. Give them as name=value`);
      return new JobPlan(loaded, validated, last?.scheduledAt);
    }
    const instances = new Set([...(lettered.get(key) ?? []), ...(last ? [last.instance] : [])]);
    return { name: key, params: shown, instances, plan };
  };
  const all = scanValues<Instance>(state, keys.instance(`${name}/`));
  if (!params) {
    for await (const instance of all) yield subject(instance.subject, await lastRecord(instance));
    return;
  }

  const loaded = await load(newest);
  const validated = await validateParams(loaded, asLaunched(loaded, params));
  const unscheduled = subjectOf(loaded, validated);
  const own = await latestInstance(state, unscheduled);
  // Each time that a schedule has launched it for is a subject of its own.
  const isScheduled = loaded.schedule !== undefined || newest?.scheduledAt !== undefined;
  let isKnown = false;
  for await (const instance of isScheduled ? all : own ? [own] : []) {
    const last = await lastRecord(instance);
    if (instance.subject !== subjectOf(loaded, validated, last?.scheduledAt)) continue;
    isKnown = true;
    yield subject(instance.subject, last);
  }
  if (!isKnown) yield subject(unscheduled, undefined);
}

/** Parameters that differ from time to time must be named, since they say which times are meant. */
function asLaunched(job: Job, params: GivenParams): GivenParams {
  return job.schedule?.hasOwnParams ? params : withScheduled(job, params);
}

/** Takes no more than `most`. */
export async function firstSubjects(subjects: AsyncIterable<Subject>, most: number): Promise<Subject[]> {
  const first: Subject[] = [];
  for await (const subject of subjects) if (first.push(subject) >= most) break;
  return first;
}

export async function refuseRunning(store: Store, job: string, subjects: readonly Subject[]): Promise<void> {
  for (const { name } of subjects)
    if (await staysRunning(store, name))
      throw new RunningElsewhereError(`${job} is running. Stop it first, and then try again`);
}

/** A long history must not keep a service from its other work. */
const YIELD_EVERY = 200;

/** Gives the last execution of an instance's subject. Only for one that a reset has put there is history searched, and just once. */
function lastRecords(state: State, job: string): (instance: Instance) => Promise<ExecutionRecord | undefined> {
  const history = executionRecords(state, job);
  const passed = new Map<string, string>();
  let reads = 0;
  return async ({ subject, lastExecution }) => {
    for (;;) {
      if (++reads % YIELD_EVERY === 0) await setImmediate();
      const id = lastExecution ?? passed.get(subject);
      if (id !== undefined) return loadRecord(state, id);
      const next = await history.next();
      if (next.done) return undefined;
      if (!passed.has(next.value.subject)) passed.set(next.value.subject, next.value.id);
    }
  };
}

/** By subject, the instances that have dead letters. Pruning clears the other earlier ones away. */
async function letteredInstances(state: State, job: string): Promise<Map<string, string[]>> {
  const bySubject = new Map<string, string[]>();
  for (const instance of new Set((await binsOf(state, { job })).map((bin) => jobInstanceOf(bin.instance)))) {
    const subject = (await lastRecordOf(state, instance))?.subject;
    if (subject !== undefined) bySubject.set(subject, [...(bySubject.get(subject) ?? []), instance]);
  }
  return bySubject;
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
