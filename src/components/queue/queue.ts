import type { Component } from '../../core/component.ts';
import type { Duration } from '../../core/duration.ts';
import { RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import { MAX_SHARDS, type ShardedQueue, type Sharding } from '../../core/shards.ts';
import { Consumers } from '../../throttle/consumers.ts';
import type { ScalingRule } from '../../throttle/hysteresis.ts';
import { ratesOption } from '../../throttle/rate.ts';
import { type Key, keyOption } from '../key-rule.ts';
import type { QueueSettings } from '../map-messages.ts';
import { dequeue } from './dequeue.ts';
import { enqueue } from './enqueue.ts';
import type { Priority } from './priority.ts';
import { QueueEnds } from './queue-ends.ts';
import { sharing } from './sharing.ts';

export interface QueueOptions<T = unknown> {
  /** At this many messages, what feeds the queue waits. Default 10,000. */
  capacity?: number;
  /** How fast messages may be handled, retries included, such as `50/s`. */
  rate?: string | string[];
  /** How many calls each stage behind the queue may run at once: a number (default 1), or a range to scale in. */
  consumers?: number | ConsumerOptions;
  /** Lets urgent messages pass those that wait. Order is kept among messages of one priority. */
  priority?: Priority<T>;
  /** Runs the stages behind the queue as this many lanes, which workers share. Order is kept among messages of one key. */
  shards?: number | { count: number; by?: Key<T> };
}

export interface ConsumerOptions {
  /** Default 1. */
  min?: number;
  max: number;
  /** Consumers double while the queue holds more messages than this. Default: a tenth of the capacity, at most 200. */
  growAbove?: number;
  /** They halve while it holds fewer than this. Default: a tenth of `growAbove`. */
  shrinkBelow?: number;
  /** The least time between two changes. Default `250ms`. */
  cooldown?: Duration;
}

export interface Queue {
  /** The last stage of the lane before the queue, and the first of the lane behind it. */
  enqueue: Component;
  dequeue: Component;
  settings: QueueSettings;
}

const consumerRange = option.object({
  min: option.withDefault(option.wholeNumber(1), 1),
  max: option.wholeNumber(1),
  growAbove: option.optional(option.wholeNumber(0)),
  shrinkBelow: option.optional(option.wholeNumber(1)),
  cooldown: option.withDefault(option.positiveDuration, '250ms'),
});

export const capacityOption = option.withDefault(option.wholeNumber(1), 10_000);

const shardCount = option.define(`a whole number from 1 to ${MAX_SHARDS}`, (value) =>
  typeof value === 'number' && Number.isInteger(value) && value >= 1 && value <= MAX_SHARDS ? value : undefined,
);
const shardsByKey = option.object({ count: shardCount, by: option.optional(keyOption) });

function shardsOption(value: unknown = 1, label: string): Sharding {
  if (typeof value !== 'object') return { count: shardCount(value, label), key: undefined };
  const { count, by } = shardsByKey(value, label);
  return { count, key: by };
}

const queueOptions = option.object({
  capacity: capacityOption,
  priority: option.optional(option.function),
  rate: option.optional(ratesOption),
  shards: shardsOption,
  consumers: (value: unknown = 1, label: string) => {
    const count = typeof value === 'number' ? option.wholeNumber(1)(value, label) : undefined;
    return consumerRange(count === undefined ? value : { min: count, max: count }, label);
  },
});

export function queue<T>(name: string, options?: QueueOptions<T>): Queue {
  option.name(name, 'the first argument of queue()');
  const label = `queue('${name}')`;
  const { capacity, rate, priority, shards, consumers: range } = queueOptions(options, label);
  const consumers = new Consumers(scalingRule(range, capacity, label));

  /** `own` is set for the user's queue, as against one that the planner adds behind it. */
  function sharedOut(sharding: Sharding, own?: { name: string; priority: unknown }): Omit<Queue, 'settings'> {
    const ends = new QueueEnds(capacity, sharding.count);
    const sharded: ShardedQueue | undefined = sharding.count > 1 ? { ...sharding, regroup: sharedOut } : undefined;
    return {
      enqueue: enqueue(ends, {
        priority: own?.priority as Priority<unknown> | undefined,
        share: sharded && ((context) => sharing(sharded, context, !own)),
      }),
      dequeue: dequeue(ends, consumers, own?.name, sharded),
    };
  }

  return { ...sharedOut(shards, { name, priority }), settings: { consumers, maxConsumers: range.max, rate } };
}

/** The queue at the start of a branch. */
export function plainQueue(capacity: number): Queue {
  const { enqueueFor, dequeue: start } = joiningQueue(capacity);
  return { enqueue: enqueueFor(''), dequeue: start, settings: {} };
}

/** A queue that several lanes may feed. It ends when all of them have. */
export function joiningQueue(capacity: number): { enqueueFor: (feeder: string) => Component; dequeue: Component } {
  const ends = new QueueEnds(capacity);
  const consumers = new Consumers(scalingRule(queueOptions({}, 'queue()').consumers, capacity, 'queue()'));
  return { enqueueFor: (feeder) => enqueue(ends, { feeder }), dequeue: dequeue(ends, consumers) };
}

function scalingRule(range: ReturnType<typeof consumerRange>, capacity: number, label: string): ScalingRule {
  const { min, max, cooldown } = range;
  const growAbove = range.growAbove ?? Math.max((range.shrinkBelow ?? 1) * 2, Math.min(200, Math.floor(capacity / 10)));
  const shrinkBelow = range.shrinkBelow ?? Math.max(1, Math.floor(growAbove / 10));
  if (min > max) throw new RefusedError(`${label}: consumers.min (${min}) must not exceed consumers.max (${max})`);
  if (growAbove <= shrinkBelow)
    throw new RefusedError(
      `${label}: consumers.growAbove (${growAbove}) must exceed consumers.shrinkBelow (${shrinkBelow})`,
    );
  if (min < max && growAbove >= capacity) {
    throw new RefusedError(
      `${label}: consumers.growAbove (${growAbove}) must be below the capacity (${capacity}), or the consumers could never grow`,
    );
  }
  return { min, max, growAbove, shrinkBelow, cooldown };
}
