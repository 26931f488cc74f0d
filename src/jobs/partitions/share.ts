import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { clockOfStore } from '../../core/clock.ts';
import { kindOf, RefusedError } from '../../core/errors.ts';
import { reportOf } from '../../core/fault.ts';
import type { FlowPlan } from '../../core/plan.ts';
import { sharedOn } from '../../core/shared.ts';
import type { Store } from '../../core/store.ts';
import { Outages } from '../../engine/outages.ts';
import { requireRecord } from '../history/executions.ts';
import { LogPost } from '../history/log-post.ts';
import { type Instance, latestInstance, unitOf } from '../instance.ts';
import type { Job } from '../job.ts';
import { type GivenParams, validateParams } from '../params.ts';
import { JobPlan, type Outcomes } from '../plan/job-plan.ts';
import { loadPartStates, outcomeOf, unitOfStep } from '../plan/part-state.ts';
import type { Offer } from '../plan/placement.ts';
import type { Unit } from '../plan/run-flow.ts';
import { resultsElsewhere, routeResults } from '../route-results.ts';
import type { Stopper } from '../stopper.ts';
import { versionOf } from '../version.ts';
import { arrange } from './arrange.ts';
import { Crew } from './crew.ts';
import { makePlan, threadsOf } from './make-plan.ts';
import type { PartitionEnd, PartitionHost } from './run-partition.ts';
import { loadPlan, loadUndone, type PlannedPartition } from './stored-plan.ts';

export interface ShareSettings extends Pick<Stopper, 'stopping' | 'signal'> {
  store: Store;
  job: Job;
  offer: Offer;
  log: Logger;
  grace: number;
  /** Default: those that history has of the execution. */
  params?: GivenParams;
}

/** A step's partitions, for a process that doesn't run the job's execution. It needs no word from the one that does. */
export interface Share {
  readonly unit: Unit;
  /** How many to run at once. */
  readonly threads: number;
  readonly log: Logger;
  undone(): Promise<PlannedPartition[]>;
  /** As `runPartition`. */
  run(partition: PlannedPartition): Promise<PartitionEnd>;
}

/** Does `work` with an offered step. It throws a `RefusedError` if this process has another flow or another input. */
export async function withShare<T>(
  settings: ShareSettings,
  work: (share: Share) => Promise<T>,
): Promise<T | undefined> {
  const { store, job, offer, log } = settings;
  const post = new LogPost(store, log, job.name, async () => offer.execution);
  try {
    return await workOnShare(settings, post, work);
  } finally {
    await post.close();
  }
}

async function workOnShare<T>(
  settings: ShareSettings,
  post: LogPost,
  work: (share: Share) => Promise<T>,
): Promise<T | undefined> {
  const { store, job, offer, grace, stopping, signal } = settings;
  const { records, state } = store;
  const { execution, step } = offer;
  const log = post.log.child({ execution, ...(step && { step }) });
  const clock = clockOfStore(records);
  const outages = new Outages(job.outageLimit, clock, log);
  const ask = <Answer>(question: () => Promise<Answer>): Promise<Answer> => outages.outlast(question, stopping);

  const record = await ask(() => requireRecord(store, execution));
  if (record.withheld && !settings.params)
    throw new RefusedError(`the store doesn't have its parameter ${record.withheld.join(', ')}`);
  const loadInstance = async (): Promise<Instance> => {
    const latest = await ask(() => latestInstance(state, record.subject));
    if (latest?.id === record.instance && !latest.abandoned) return latest;
    throw new RefusedError('its instance has been abandoned, reset or replaced');
  };
  const instance = await loadInstance();
  if (instance.completed) return undefined;
  const states = await ask(() => loadPartStates(state, instance.id));
  const unit = unitOfStep(unitOf(instance), states.get(step) ?? { name: step, round: 0 });
  const outcomes: Outcomes = (name) => outcomeOf(states.get(name));
  const params = await validateParams(job, settings.params ?? { ...record.params, ...record.values });
  const build = (): JobPlan => new JobPlan(job, params, record.scheduledAt);
  const freshFlow = (): FlowPlan => build().flowOf(step, outcomes);
  const flow = freshFlow();
  if (versionOf([flow], resultsElsewhere(store)) !== offer.version)
    throw new RefusedError(
      'this module has other stages, sources or sinks than the one that planned the partitions, or its results go elsewhere',
    );

  const shared = sharedOn(store, { clock, outageLimit: job.outageLimit });
  const shownAs = { execution, ...(step && { step }) };
  const host: PartitionHost = {
    job: job.name,
    store,
    shared,
    outages,
    log,
    clock,
    shownAs,
    drain: false,
    grace,
    stopping,
    signal,
  };
  const crew = new Crew({ unit, isTrial: false, freshFlow, address: () => build().addressOf(step, outcomes) }, host);
  try {
    const plan = await ask(() => loadPlan(state, unit));
    if (!plan) return undefined;
    const undone = (): Promise<PlannedPartition[]> => ask(() => loadUndone(state, unit, plan.partitions));
    const arrangement = arrange(flow);
    if ((await undone()).length > 0) {
      // The same path may be another file on this machine.
      const context = { polling: false, log, shared, signal: stopping };
      const here = await ask(() => makePlan(routeResults(flow, store.results), arrangement, plan, context));
      if (plan.partitions.some(({ part, index }) => !isDeepStrictEqual(part?.data, here.partitions[index]?.part?.data)))
        throw new RefusedError('its input, as this process finds it, is not the one that was planned');
    }
    return await work({
      unit,
      threads: threadsOf(arrangement),
      log,
      undone,
      async run({ index, id }) {
        await loadInstance();
        const end = await crew
          .run(index, () => {})
          .catch((error: unknown) => {
            if (kindOf(error) !== 'interrupted')
              post.noteError(reportOf(error), { ...(step && { step }), partition: id });
            throw error;
          });
        if (end === 'completed') log.info({ partition: id }, `partition ${id} has completed`);
        return end;
      },
    });
  } finally {
    await crew.end();
    await shared.end();
  }
}
