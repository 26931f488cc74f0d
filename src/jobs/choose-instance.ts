import type { ChannelContext } from '../core/channel.ts';
import { RefusedError } from '../core/errors.ts';
import { getValue, keys } from '../core/keyspace.ts';
import { type FlowPlan, inputsOf, isPartitioned } from '../core/plan.ts';
import { homeOf, withShards } from '../core/shards.ts';
import type { Store } from '../core/store.ts';
import { loadCheckpoints, refuseOtherDestination } from '../engine/checkpoint.ts';
import { disagreement, loadDelivered, markerOf } from '../engine/delivery.ts';
import type { Shape } from '../engine/shape/shape.ts';
import { createInstance, type Instance, unitOf } from './instance.ts';
import { combine, contentOf, endedFlows, type StepInput } from './plan/inputs.ts';
import { type JobPlan, WHOLE_JOB } from './plan/job-plan.ts';
import { loadPartStates, unitOfStep } from './plan/part-state.ts';
import type { Unit } from './plan/run-flow.ts';
import { routeResults } from './route-results.ts';

export interface InstanceOptions {
  /** Starts from the beginning, whatever became of earlier work with these parameters. */
  newInstance?: boolean;
  /** The id of the instance that is meant. The launch is refused unless that is the latest one with these parameters. */
  resumes?: string;
  /** If it says that the latest instance is this launch's own, no other is started, whatever `identity` says. */
  sameInstance?: (latest: Instance) => boolean;
}

export interface Launch extends InstanceOptions {
  plan: JobPlan;
  subject: string;
  store: Store;
  channelContext: ChannelContext;
}

const START_OVER = 'Pass --new-instance to start over';

/**
 * The instance that a launch is about, given the latest one of its subject. If it is completed, there is nothing to do.
 * The caller has the subject's lease.
 */
export async function chooseInstance(launch: Launch, latest: Instance | undefined): Promise<Instance> {
  const { plan, subject, store, resumes } = launch;
  const { identity } = plan.job;
  if (resumes !== undefined && resumes !== latest?.id)
    throw new RefusedError(
      `the instance ${resumes} is not the latest one with these parameters, so it can't be resumed`,
    );
  const isSame = latest !== undefined && (resumes !== undefined || launch.sameInstance?.(latest));
  if (launch.newInstance && !isSame) return { ...createInstance(subject, false), isAnew: true };
  if (!latest) return createInstance(subject, store.durable && identity !== 'run');

  const isOnce = isSame || plan.scheduledAt !== undefined || identity === 'params';
  if (!isOnce && identity === 'run' && (latest.completed || latest.abandoned)) return createInstance(subject, false);
  if (!latest.completed) return resumable(plan, latest);
  return isOnce ? latest : afterCompletion(launch, latest, latest.completed);
}

function resumable({ job, onlyFlow }: JobPlan, instance: Instance): Instance {
  if (instance.abandoned)
    throw new RefusedError(
      `the instance with these parameters was abandoned at ${instance.abandoned.at.toISOString()}. ${START_OVER}`,
    );
  if (instance.lastExecution === undefined) return instance;
  if (!job.restartable)
    throw new RefusedError(
      `the job has begun with these parameters and has not completed, and it has restartable: false. ${START_OVER}`,
    );
  if (Boolean(onlyFlow) !== Boolean(instance.steps)) return instance;
  const [was, is] = onlyFlow ? ['a plan of steps', 'one flow'] : ['one flow', 'a plan of steps'];
  throw new RefusedError(
    `the job has begun as ${was}, but is now ${is}. Change it back to resume, or pass --new-instance to start over`,
  );
}

async function afterCompletion(
  launch: Launch,
  latest: Instance,
  completed: NonNullable<Instance['completed']>,
): Promise<Instance> {
  const { plan, subject, store, channelContext } = launch;
  const refusal = (why: string): RefusedError =>
    new RefusedError(
      `the job completed with these parameters at ${completed.at.toISOString()}, and ${why} has changed since. Pass --new-instance to run it again, or say what a rerun means ` +
        "with job({ identity }): 'params' (done is done), 'content' (a new file under the old name is new work) or 'run' (each run is new work)",
    );
  const content = contentOf(plan);
  const isByContent = plan.job.identity === 'content';
  const opaque = content.find(({ source }) => !source.fingerprint)?.source.identity;
  const doubt = isByContent && (plan.onlyFlow || completed.fingerprint) ? opaque : (opaque ?? completed.doubt);
  if (doubt !== undefined) throw refusal(`nothing tells whether ${doubt}`);

  const fingerprintOf = ({ source }: Pick<StepInput, 'source'>): Promise<string | undefined> =>
    source.fingerprint?.(channelContext) ?? Promise.resolve(undefined);
  const fingerprints = await Promise.all(content.map(fingerprintOf));
  const fingerprint = combine(fingerprints);
  const states = await loadPartStates(store.state, latest.id);
  if (fingerprint !== completed.fingerprint) {
    const changed = content.filter(({ step, id }, at) => states.get(step)?.fingerprints?.[id] !== fingerprints[at]);
    const names = new Set(changed.map(({ source }) => source.identity));
    if (!isByContent) throw refusal([...names].join(' or ') || 'its input');
    return (
      (await getValue<Instance>(store.state, keys.completed(subject, fingerprint!))) ?? createInstance(subject, false)
    );
  }

  const flows = plan.onlyFlow ? plan.previews : endedFlows(plan, states);
  for (const { step, id, fingerprint: before } of isByContent ? [] : (completed.others ?? [])) {
    const flow = flows.get(step) ?? plan.previews.get(step);
    const input = flow && inputsOf(flow).find((each) => each.id === id);
    if (!input) throw refusal(`nothing tells whether the input of '${step}'`);
    if ((await fingerprintOf(input)) !== before) throw refusal(input.source.identity);
  }
  for (const [name, flow] of flows)
    if (name === WHOLE_JOB || states.get(name)!.status === 'completed')
      await checkSinksAgree(
        store,
        routeResults(flow, store.results),
        unitOfStep(unitOf(latest), states.get(name) ?? { name, round: 0 }),
        plan.steps.at(-1)!.name === name,
      );
  return latest;
}

export function refuseUnknowableContent(plan: JobPlan): void {
  if (plan.job.identity !== 'content') return;
  const content = contentOf(plan);
  const opaque = content.find(({ source }) => !source.fingerprint);
  if (!opaque && content.length > 0) return;
  const problem = opaque ? `${opaque.source.identity} is none` : 'no step that always runs has one';
  throw new RefusedError(
    `identity: 'content' needs a source whose content can be compared, such as a file, but ${problem}`,
  );
}

/**
 * "Completed before" would mislead if the rows went to another place than the one that the job now names. Markers are
 * compared only for the last step, since a later one may have dropped the table that an earlier one filled.
 */
async function checkSinksAgree(store: Store, plan: FlowPlan, unit: Unit, isLast: boolean): Promise<void> {
  const shape = await getValue<Shape>(store.state, keys.shape(unit.instance));
  // Its work has been pruned.
  if (!shape) return;
  refuseOtherDestination(await loadCheckpoints(store.state, unit.instance), plan);
  if (isLast && isPartitioned(plan))
    await (await import('./partitions/markers.ts')).checkPartitionMarkers(store, plan, unit);
  for (const lane of withShards(plan).lanes) {
    const { output, destination } = lane;
    const home = homeOf(unit, lane);
    if (destination && !shape.nodes.some(({ id }) => id === destination.id))
      throw new RefusedError(
        `the job has completed, but without its sink '${destination.id}' (${destination.identity}). Pass --new-instance to write everything again`,
      );
    if (!isLast || !destination || !output?.sink.readMarker) continue;
    const { sequence } = await loadDelivered({ store, instance: home.instance }, destination.id);
    const marker = await output.sink.readMarker(markerOf(home, destination.id).lane);
    if (marker !== sequence) throw disagreement(destination.identity, marker, store.location, sequence);
  }
}
