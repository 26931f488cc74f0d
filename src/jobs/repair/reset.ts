import type { Logger } from 'pino';
import type { Sink } from '../../core/channel.ts';
import { totalOf } from '../../core/counts.ts';
import { FatalError, messageOf, RefusedError } from '../../core/errors.ts';
import { keys, removalsUnder, removeUnder } from '../../core/keyspace.ts';
import { option } from '../../core/options.ts';
import type { Store } from '../../core/store.ts';
import { type Checkpoint, loadCheckpoints } from '../../engine/checkpoint.ts';
import { markerOf } from '../../engine/delivery.ts';
import { forgetDeadLetters } from '../dead-letters/forget.ts';
import { interruptionChanges } from '../execution-record.ts';
import { jobInstanceOf } from '../dead-letters/filter.ts';
import { binsOf } from '../dead-letters/kinds.ts';
import { createInstance, type Instance, instanceChange, latestInstance, unitOf } from '../instance.ts';
import type { Job } from '../job.ts';
import { loggerOf } from '../log.ts';
import { storedFlows } from '../plan/stored-flows.ts';
import { sumTallies, tallyOf } from '../summary.ts';
import { asOwner, withChannelContext } from './ownership.ts';
import { type RepairOptions, repairOptions } from './repair-options.ts';
import { findSubjects, firstSubjects, nameOf, refuseRunning, type Subject } from './subjects.ts';
import { loadUnits } from './units.ts';

/** What a reset forgets of a job with one set of parameters. */
export interface ResetInstance {
  params: Record<string, string>;
  completed: boolean;
  read: number;
  written: number;
  /** Messages that wait in its queues, delays and groups. */
  held: number;
  deadLetters: number;
  /** The sinks whose markers are forgotten. */
  markers: string[];
  /** Why its sinks can't be asked to, if so. Their markers then stay, and the next run uses new ones. */
  markersStay?: string;
}

export interface Reset {
  job: string;
  instances: ResetInstance[];
  /** Set if it forgets more than `listed` lets it list. */
  hasMore?: true;
}

export interface ResetOptions extends RepairOptions<Reset> {
  /** How many instances to describe. Default: all. */
  listed?: number | undefined;
}

interface Markers {
  sinks: { family: string; sink: Sink<unknown> }[];
  /** False if some sink may still have a marker afterwards. */
  areAll: boolean;
  problem?: string;
}

const resetOptions = option.object({ ...repairOptions, listed: option.optional(option.wholeNumber(1)) });

/**
 * Forgets a job's cursors, waiting messages, dead letters and markers, so that its next run starts from the beginning.
 * Its output and its history stay. Without `params`, it forgets the job for all parameters.
 */
export async function resetJob(
  store: Store,
  job: Job | string,
  options: ResetOptions = {},
): Promise<Reset & { done: boolean }> {
  resetOptions(options, 'resetJob()');
  const { params, listed = Infinity, confirm = () => true } = options;
  const log = loggerOf(options.log);
  const name = nameOf(job);
  let subjects = await firstSubjects(findSubjects(store, job, params), listed + 1);
  if (subjects.length === 0)
    throw new RefusedError(`the store ${store.location} has nothing of a job named ${name} to forget`);
  await refuseRunning(store, name, subjects);

  const letters = new Map<string, number>();
  for (const { instance, count } of await binsOf(store.state, { job: name }))
    letters.set(jobInstanceOf(instance), (letters.get(jobInstanceOf(instance)) ?? 0) + count);
  const reset: Reset = { job: name, instances: [], ...(subjects.length > listed && { hasMore: true }) };
  for (const subject of subjects.slice(0, listed)) reset.instances.push(await describe(store, subject, letters));
  if (!(await confirm(reset))) return { ...reset, done: false };

  if (reset.hasMore) subjects = await firstSubjects(findSubjects(store, job, params), Infinity);
  await refuseRunning(store, name, subjects);
  for (const subject of subjects) await forget(store, subject, { job: name, log });
  return { ...reset, done: true };
}

async function describe(store: Store, subject: Subject, letters: Map<string, number>): Promise<ResetInstance> {
  const latest = await latestInstance(store.state, subject.name);
  const checkpoints = await checkpointsOf(store, latest);
  const { read, written, stages } = sumTallies(checkpoints.map((ofUnit) => ['', tallyOf(ofUnit)]));
  const { sinks, problem } = await markersOf(store, subject, latest);
  return {
    params: subject.params,
    completed: latest?.completed !== undefined,
    read,
    written,
    held: totalOf(stages, 'held'),
    deadLetters: [...subject.instances].reduce((sum, id) => sum + (letters.get(id) ?? 0), 0),
    markers: [...new Set(sinks.map(({ sink }) => sink.identity))],
    ...(problem !== undefined && { markersStay: problem }),
  };
}

/** For each of its units. */
async function checkpointsOf({ state }: Store, instance: Instance | undefined): Promise<Checkpoint[][]> {
  const units = (await loadUnits(state, instance)).filter(({ role }) => role !== 'consolidation');
  return Promise.all(units.map((unit) => loadCheckpoints(state, unit.instance)));
}

async function markersOf(store: Store, subject: Subject, latest: Instance | undefined): Promise<Markers> {
  const markers: Markers = { sinks: [], areAll: true };
  const named = new Set<string>();
  const giveUp = (error: unknown): void => void Object.assign(markers, { areAll: false, problem: messageOf(error) });
  const flows = await subject
    .plan()
    .then((plan) => storedFlows(store, plan, unitOf(latest ?? createInstance(subject.name, false))), giveUp);
  for (const flow of flows ?? []) {
    try {
      for (const { output, destination } of flow.build().lanes) {
        if (destination) named.add(destination.identity);
        if (output?.sink.forget)
          markers.sinks.push({ family: markerOf(flow.unit, destination!.id).family, sink: output.sink });
        else if (output) markers.areAll = false;
      }
    } catch (error) {
      giveUp(error);
    }
  }
  const written = (await checkpointsOf(store, latest))
    .flat()
    .flatMap(({ destinations = {} }) => Object.values(destinations));
  return { ...markers, areAll: markers.areAll && written.every((identity) => named.has(identity)) };
}

/**
 * The first commit decides: it puts an instance that has done nothing, and has markers of its own, in the old one's place.
 * All that follows only tidies up, so a kill leaves the job either as it was or reset.
 */
function forget(store: Store, subject: Subject, { job, log }: { job: string; log: Logger }): Promise<void> {
  const { state } = store;
  return asOwner(store, subject.name, log, async ({ latest, token, commit }) => {
    const { sinks, areAll } = await markersOf(store, subject, latest);
    const fresh = createInstance(subject.name, false);
    await commit([
      ...(await interruptionChanges(state, latest?.lastExecution)),
      ...(await removalsUnder(state, keys.completed(subject.name, ''))),
      instanceChange(fresh),
    ]);

    const instances = new Set([...subject.instances, ...(latest ? [latest.id] : [])]);
    for (const instance of instances) await removeUnder(state, keys.work(instance), commit);
    await forgetDeadLetters(store, job, instances);
    for (const { family, sink } of sinks) {
      await withChannelContext(store, { log, polling: false }, (context) =>
        sink.forget!({ ...context, family, token }),
      ).catch((error: unknown) => {
        throw new FatalError(
          `the job is reset and can run, but its markers are still in ${sink.identity}: ${messageOf(error)}. Reset it again to remove them`,
        );
      });
    }
    // The next instance can then be a first one, whose markers also guard against the loss of the store.
    if (areAll) await commit([[keys.instance(subject.name), undefined]]);
  });
}
