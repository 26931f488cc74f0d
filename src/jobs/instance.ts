import { createHash, randomBytes } from 'node:crypto';
import type { ChannelContext } from '../core/channel.ts';
import { encode } from '../core/codec.ts';
import { RefusedError } from '../core/errors.ts';
import { getValue, keys } from '../core/keyspace.ts';
import { type FlowPlan, inputsOf } from '../core/plan.ts';
import type { Store } from '../core/store.ts';
import { type Checkpoint, loadCheckpoints, refuseOtherDestination, sourceMarkOf } from '../engine/checkpoint.ts';
import { type Change, disagreement, loadDelivered, markerOf } from '../engine/delivery.ts';
import type { Shape } from '../engine/shape/shape.ts';
import type { Job } from './job.ts';

/** One piece of work that a job is asked to do. */
export interface Instance {
  id: string;
  subject: string;
  /**
   * Names its marker in the sink. A store's first instance of a subject has a name that any store would give it, so
   * that a store which was lost and made anew finds the marker, and is refused, rather than writing all rows again.
   */
  markerName: string;
  lastExecution?: string;
  completed?: { at: Date; fingerprint: string | undefined };
}

export interface Launch {
  job: Job;
  plan: FlowPlan;
  subject: string;
  store: Store;
  newInstance: boolean;
  channelContext: ChannelContext;
}

/**
 * The instance that a launch is about, given the latest one of its subject. If it is completed, there is nothing to do.
 * The caller has the subject's lease.
 */
export async function chooseInstance(launch: Launch, latest: Instance | undefined): Promise<Instance> {
  const { job, plan, subject, store, newInstance } = launch;
  const sources = inputsOf(plan).map(({ source }) => source);
  const opaque = sources.find((source) => !source.fingerprint);
  refuseUnknowableContent(job, plan);

  if (!latest || newInstance) return createInstance(subject, store.durable && !newInstance && job.identity !== 'run');
  if (!latest.completed || job.identity === 'params') return latest;
  if (job.identity === 'run') return createInstance(subject, false);

  const fingerprint = opaque
    ? undefined
    : combine(await Promise.all(sources.map((source) => source.fingerprint!(launch.channelContext))));
  if (fingerprint !== undefined && fingerprint === latest.completed.fingerprint) {
    await checkSinksAgree(launch, latest);
    return latest;
  }
  if (job.identity === 'content')
    return (
      (await getValue<Instance>(store.state, keys.completed(subject, fingerprint!))) ?? createInstance(subject, false)
    );

  const why = opaque
    ? `nothing tells whether ${opaque.identity} has changed since`
    : `${sources.map(({ identity }) => identity).join(' or ')} has changed since`;
  throw new RefusedError(
    `the job completed with these parameters at ${latest.completed.at.toISOString()}, and ${why}. Pass --new-instance to run it again, or say what a rerun means ` +
      "with job({ identity }): 'params' (done is done), 'content' (a new file under the old name is new work) or 'run' (each run is new work)",
  );
}

export function refuseUnknowableContent({ identity }: Job, plan: FlowPlan): void {
  const opaque = inputsOf(plan).find(({ source }) => !source.fingerprint);
  if (identity !== 'content' || !opaque) return;
  throw new RefusedError(
    `identity: 'content' needs a source whose content can be compared, such as a file, but ${opaque.source.identity} is none`,
  );
}

/** A digest of all that the flow's sources have committed, if each gives one. */
export function fingerprintOf(plan: FlowPlan, checkpoints: readonly Checkpoint[]): string | undefined {
  const each = inputsOf(plan).map(({ id }) => sourceMarkOf(checkpoints, id)?.fingerprint);
  return each.every((fingerprint) => fingerprint !== undefined) ? combine(each) : undefined;
}

function combine(fingerprints: string[]): string {
  return fingerprints.length === 1 ? fingerprints[0]! : createHash('sha256').update(encode(fingerprints)).digest('hex');
}

export function createInstance(subject: string, isFirst: boolean): Instance {
  const id = randomBytes(8).toString('hex');
  return { id, subject, markerName: `${subject}/${isFirst ? 'first' : id}` };
}

/** "Completed before" would mislead if the rows went to another place than the one that the job now names. */
async function checkSinksAgree({ plan, store }: Launch, instance: Instance): Promise<void> {
  refuseOtherDestination(await loadCheckpoints(store.state, instance.id), plan);
  const shape = await getValue<Shape>(store.state, keys.shape(instance.id));
  for (const { output, destination } of plan.lanes) {
    if (destination && shape && !shape.nodes.some(({ id }) => id === destination.id))
      throw new RefusedError(
        `the job has completed, but without its sink '${destination.id}' (${destination.identity}). Pass --new-instance to write everything again`,
      );
    if (!destination || !output?.sink.readMarker) continue;
    const { sequence } = await loadDelivered({ store, instance: instance.id }, destination.id);
    const marker = await output.sink.readMarker(markerOf(instance, destination.id).lane);
    if (marker !== sequence) throw disagreement(destination.identity, marker, store.location, sequence);
  }
}

export function instanceChanges(instance: Instance): Change[] {
  const fingerprint = instance.completed?.fingerprint;
  const places = [
    keys.instance(instance.subject),
    ...(fingerprint === undefined ? [] : [keys.completed(instance.subject, fingerprint)]),
  ];
  return places.map((key) => [key, encode(instance)]);
}
