import { randomBytes } from 'node:crypto';
import type { ChannelContext } from '../core/channel.ts';
import { encode } from '../core/codec.ts';
import { RefusedError } from '../core/errors.ts';
import { getValue, keys } from '../core/keyspace.ts';
import type { FlowPlan } from '../core/plan.ts';
import type { Store } from '../core/store.ts';
import { loadCheckpoints, refuseOtherDestination } from '../engine/checkpoint.ts';
import { type Change, disagreement, loadDelivered } from '../engine/delivery.ts';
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
  const { source } = plan.input;
  if (job.identity === 'content' && !source.fingerprint) {
    throw new RefusedError(
      `identity: 'content' needs a source whose content can be compared, such as a file, but ${source.identity} is none`,
    );
  }

  if (!latest || newInstance) return createInstance(subject, store.durable && !newInstance && job.identity !== 'run');
  if (!latest.completed || job.identity === 'params') return latest;
  if (job.identity === 'run') return createInstance(subject, false);

  const fingerprint = await source.fingerprint?.(launch.channelContext);
  if (fingerprint !== undefined && fingerprint === latest.completed.fingerprint) {
    await checkSinkAgrees(launch, latest);
    return latest;
  }
  if (job.identity === 'content')
    return (
      (await getValue<Instance>(store.state, keys.completed(subject, fingerprint!))) ?? createInstance(subject, false)
    );

  const why =
    fingerprint === undefined
      ? `nothing tells whether ${source.identity} has changed since`
      : `${source.identity} has changed since`;
  throw new RefusedError(
    `the job completed with these parameters at ${latest.completed.at.toISOString()}, and ${why}. Pass --new-instance to run it again, or say what a rerun means ` +
      "with job({ identity }): 'params' (done is done), 'content' (a new file under the old name is new work) or 'run' (each run is new work)",
  );
}

function createInstance(subject: string, isFirst: boolean): Instance {
  const id = randomBytes(8).toString('hex');
  return { id, subject, markerName: `${subject}/${isFirst ? 'first' : id}` };
}

/** "Completed before" would mislead if the rows went to another place than the one that the job now names. */
async function checkSinkAgrees({ plan, store }: Launch, { id, markerName }: Instance): Promise<void> {
  refuseOtherDestination(await loadCheckpoints(store.state, id), plan);
  const sink = plan.lanes.at(-1)!.output?.sink;
  if (!sink?.readMarker) return;
  const { sequence } = await loadDelivered({ store, instance: id });
  const marker = await sink.readMarker(markerName);
  if (marker !== sequence) throw disagreement(sink.identity, marker, store.location, sequence);
}

export function instanceChanges(instance: Instance): Change[] {
  const fingerprint = instance.completed?.fingerprint;
  const places = [
    keys.instance(instance.subject),
    ...(fingerprint === undefined ? [] : [keys.completed(instance.subject, fingerprint)]),
  ];
  return places.map((key) => [key, encode(instance)]);
}
