import type { Component } from './component.ts';
import { depthOf, type Origin } from './origin.ts';
import type { StageKey } from './partition.ts';
import { bucketOf, textOfKey } from './partition-key.ts';
import { type FlowPlan, isPolling, type LanePlan, type Output } from './plan.ts';

export const MAX_SHARDS = 256;

/** How a queue shares out its messages. With no key, the parts that an aggregate waits for stay together. */
export interface Sharding {
  readonly count: number;
  readonly key: StageKey | undefined;
}

/** What the start of a sharded queue tells the planner. */
export interface ShardedQueue extends Sharding {
  /** A queue with the same capacity and consumers, which shares the messages out anew. */
  regroup(sharding: Sharding): { enqueue: Component; dequeue: Component };
}

/** One of the copies in which a lane behind a sharded queue runs. */
export interface Shard extends Sharding {
  /** From 0. */
  readonly index: number;
  /** Such as `orders#3`. Lanes that have the same are owned together. */
  readonly name: string;
}

/** The shards of a polling flow, each of which may run in a process of its own. */
export function shardsOf(flow: FlowPlan): string[] {
  return isPolling(flow) ? [...new Set(withShards(flow).lanes.flatMap(({ shard }) => shard?.name ?? []))] : [];
}

/** The plan as it runs: with a lane for each shard. Their stages keep their ids, so counts add up. */
export function withShards(flow: FlowPlan): FlowPlan {
  if (!flow.lanes.some(({ shards }) => shards)) return flow;
  const copies = new Map<string, LanePlan[]>();
  for (const { shards, ...lane } of flow.lanes) {
    const after = lane.after.flatMap((feeder) => copies.get(feeder)!.map(({ name }) => name));
    const copy = (index: number): LanePlan => ({
      ...lane,
      after,
      name: `${lane.name}#${index + 1}`,
      shard: { index, count: shards!.count, key: shards!.key, name: `${shards!.queue}#${index + 1}` },
      output: lane.output && asPartition(lane.output, index),
    });
    copies.set(lane.name, shards ? Array.from({ length: shards.count }, (_, at) => copy(at)) : [{ ...lane, after }]);
  }
  return { ...flow, lanes: [...copies.values()].flat() };
}

function asPartition({ sink, ...output }: Output, index: number): Output {
  const partition = { id: String(index + 1), index };
  return { ...output, sink: { ...sink, openWriter: (context) => sink.openWriter({ ...context, partition }) } };
}

/** What a shard's stages and sink keep their state under. The first has that of the flow without shards. */
export function instanceOfShard(instance: string, index: number = 0): string {
  return index === 0 ? instance : `${instance}/shard/${index}`;
}

/** An instance and its marker, as the lane's sink knows them. */
export function homeOf<Unit extends { instance: string; markerName: string }>(unit: Unit, { shard }: LanePlan): Unit {
  if (!shard?.index) return unit;
  const { index } = shard;
  return { ...unit, instance: instanceOfShard(unit.instance, index), markerName: `${unit.markerName}/${index}` };
}

/** Undefined if the message lacks the key. It throws what a key's function throws. */
export function shardByKey({ parts }: StageKey, count: number): (message: unknown) => number | undefined {
  const key = { fields: parts.map(({ field }) => field) };
  return (message) => {
    const text = textOfKey(key, message);
    return text === undefined ? undefined : bucketOf(text, count);
  };
}

/** The shard of the outermost group that an aggregate waits for, if the entry is in one. */
export function shardByGroup(
  origin: Origin,
  count: number,
  isAggregated: (depth: number) => boolean,
): number | undefined {
  if (typeof origin !== 'object') return undefined;
  const outer = shardByGroup(origin.of, count, isAggregated);
  return outer ?? (isAggregated(depthOf(origin)) ? origin.group % count : undefined);
}
