import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { ChannelContext } from '../../core/channel.ts';
import { encode } from '../../core/codec.ts';
import { RefusedError } from '../../core/errors.ts';
import { keys } from '../../core/keyspace.ts';
import { type FlowPlan, inputsOf } from '../../core/plan.ts';
import type { State } from '../../core/store.ts';
import {
  type Checkpoint,
  firstCheckpoint,
  inPartitions,
  loadCheckpoints,
  sourceMarkOf,
} from '../../engine/checkpoint.ts';
import type { Change } from '../../engine/delivery.ts';
import { shapeOf } from '../../engine/shape/shape.ts';
import type { Unit } from '../plan/run-flow.ts';
import type { Sifted } from './partition-flow.ts';
import { checkShares, emptyShare } from './shares.ts';
import type { Standing } from './standing.ts';
import type { StoredPlan } from './stored-plan.ts';

/** Partitions would do again what the flow has done as a whole. */
export async function refuseIfBegunWhole(state: State, step: Unit, { lanes }: FlowPlan): Promise<void> {
  const prepared = lanes.flatMap(({ destination }) =>
    destination ? keys.prepared(step.instance, destination.id) : [],
  );
  const hasPrepared = (await state.get(prepared)).some(Boolean);
  if (hasPrepared || (await loadCheckpoints(state, step.instance)).length > 0)
    throw new RefusedError(
      'it was begun without partitions. Take that option away to resume, or pass --new-instance to start over',
    );
}

/**
 * The other way round: a checkpoint for the step itself, from which the flow as a whole refuses to go on. With the shape,
 * it also tells a later launch where the output went.
 */
export function begunInPartitions(step: Unit, flow: FlowPlan): Change[] {
  const { id, source } = inputsOf(flow)[0]!;
  const sinks = flow.lanes.flatMap(({ destination }) => destination ?? []);
  const checkpoint: Checkpoint = {
    ...firstCheckpoint(id),
    source: {
      identity: inPartitions(source.identity),
      position: undefined,
      fingerprint: undefined,
      fraction: undefined,
    },
    destinations: Object.fromEntries(sinks.map((sink) => [sink.id, sink.identity])),
  };
  return [
    [keys.checkpoints(step.instance) + id, encode(checkpoint)],
    [keys.shape(step.instance), encode(shapeOf(flow))],
  ];
}

/** A reader checks what it has committed when it resumes. For a partition that will read no more, this does. */
export async function refuseChangedInput(
  flow: FlowPlan,
  plans: { stored: StoredPlan; now: StoredPlan },
  standings: readonly Standing[],
  context: ChannelContext,
): Promise<void> {
  for (const { id, source } of inputsOf(flow)) {
    let ofWhole: string | undefined;
    for (const { index, id: name, part: before } of plans.stored.partitions) {
      const { done, checkpoints } = standings[index]!;
      const checkpoint = checkpoints.find(({ lane }) => lane === id);
      const read = done || checkpoint?.hasEnded ? checkpoint?.source?.fingerprint : undefined;
      const { part } = plans.now.partitions[index]!;
      if (read === undefined || !source.fingerprint || (part && isDeepStrictEqual(part.data, before!.data))) continue;
      const found = part
        ? await source.fingerprint({ ...context, part: part.data })
        : (ofWhole ??= await source.fingerprint(context));
      if (found !== read)
        throw new RefusedError(
          `${source.identity} has changed in what partition ${name} has read to its end. Put that back to resume, or pass --new-instance to start over`,
        );
    }
  }
}

/** A digest of each source's whole input, where the partitions' digests give one. */
export function fingerprintsOf(
  flow: FlowPlan,
  { partitions }: StoredPlan,
  standings: readonly Standing[],
): Record<string, string> {
  const parts = partitions.flatMap(({ part }) => part ?? []);
  const entries = inputsOf(flow).flatMap(({ id, source }) => {
    const each = standings.map(({ done }) => done!.fingerprints[id]);
    if (parts.length === 0 && new Set(each).size > 1)
      throw new RefusedError(
        `${source.identity} has changed while its partitions were reading it. Pass --new-instance to start over`,
      );
    const whole = parts.length > 0 && source.partition ? source.fingerprintOfParts?.(parts, each) : each[0];
    return whole === undefined ? [] : [[id, whole] as const];
  });
  return Object.fromEntries(entries);
}

/** For partitions that have each read all, and kept their own records. */
export function refuseUnevenShares(flow: FlowPlan, standings: readonly Standing[], log: Logger): void {
  for (const { id, source } of inputsOf(flow)) {
    const ends = standings.map(({ checkpoints }) => sourceMarkOf(checkpoints, id)?.position as Sifted | undefined);
    const shares = ends.map((end) => end?.share ?? emptyShare());
    checkShares(source.identity, shares, log);
  }
}
