import type { Sink, Source } from '../../core/channel.ts';
import { RefusedError } from '../../core/errors.ts';
import type { FlowPlan, Input, LanePlan } from '../../core/plan.ts';
import { homeOf, withShards } from '../../core/shards.ts';
import { SKIP_ALL } from '../../core/skip.ts';
import type { Store } from '../../core/store.ts';
import { type Checkpoint, sourceMarkOf } from '../../engine/checkpoint.ts';
import type { LetterSource } from '../../engine/dead-letter.ts';
import { deliveryNameOf, loadDelivered } from '../../engine/delivery.ts';
import type { Unit } from '../plan/run-flow.ts';

/** A polling flow that takes its replays and what it holds, and reads nothing new. */
export function withoutPolling(flow: FlowPlan, checkpoints: readonly Checkpoint[]): FlowPlan {
  const lanes = flow.lanes.map((lane) =>
    lane.input?.polling ? { ...lane, input: ended(lane.input, checkpoints) } : lane,
  );
  return { ...flow, lanes };
}

/** A completed flow that reads nothing, and adds to its output. A message that fails again stays a dead letter. */
export function supplementOf(
  flow: FlowPlan,
  checkpoints: readonly Checkpoint[],
  { partition }: LetterSource,
  label: string,
): FlowPlan {
  const lanes = flow.lanes.map(({ input, output, ...lane }): LanePlan => ({
    ...lane,
    input: input && { ...ended(input, checkpoints), skipRules: [SKIP_ALL] },
    output: output && {
      ...output,
      sink: inPartition(output.sink.supplement?.(label) ?? neverComplete(output.sink), partition),
    },
  }));
  return { ...flow, lanes, supplement: label };
}

/** Whether a sink of `plan`, which is a supplement, writes to a place that is named for it. A table takes the rows itself. */
export function showsLabel({ lanes, supplement }: FlowPlan): boolean {
  return lanes.some(({ output }) => output?.sink.identity.includes(supplement!));
}

/** A sink that gave receipts shows its rows when it is complete. Unless it says how to add to them, that would replace them. */
export async function refuseClosedSinks(store: Store, { instance }: LetterSource, { lanes }: FlowPlan): Promise<void> {
  for (const { output, destination } of lanes) {
    if (!output || output.sink.supplement) continue;
    if ((await loadDelivered({ store, instance }, destination!.id)).receipt !== undefined)
      throw new RefusedError(
        `${destination!.identity} is complete, and its sink has no supplement() by which to add to it`,
      );
  }
}

/** Whether a sink of `flow` has been given rows under the label of `plan`, which is a supplement of it. */
export async function hasUsedLabel(store: Store, unit: Unit, flow: FlowPlan, plan: FlowPlan): Promise<boolean> {
  for (const lane of withShards(flow).lanes) {
    const { output, destination } = lane;
    if (!output?.sink.supplement) continue;
    const { instance } = homeOf(unit, lane);
    if ((await loadDelivered({ store, instance }, deliveryNameOf({ plan }, destination!.id))).sequence > 0) return true;
  }
  return false;
}

function ended(input: Input, checkpoints: readonly Checkpoint[]): Input {
  const { keyPrefix: _, ...members } = input.source;
  const source: Source<unknown> = {
    ...members,
    ...(input.source.place && { place: (key) => input.source.place!(key) }),
    identity: sourceMarkOf(checkpoints, input.id)?.identity ?? input.source.identity,
    openReader: async () => ({ read: async () => 'end', close() {} }),
  };
  return { ...input, source };
}

function neverComplete(sink: Sink<unknown>): Sink<unknown> {
  return {
    identity: sink.identity,
    async openWriter(context) {
      const writer = await sink.openWriter(context);
      const close = writer.close.bind(writer);
      return Object.assign(writer, { close: () => close(false) });
    },
  };
}

function inPartition(sink: Sink<unknown>, id: string | undefined): Sink<unknown> {
  if (id === undefined) return sink;
  return { ...sink, openWriter: (context) => sink.openWriter({ ...context, partition: { id, index: 0 } }) };
}
