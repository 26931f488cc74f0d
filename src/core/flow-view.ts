import type { Counts } from './counts.ts';
import type { FlowEdge, FlowNode } from './describe-flow.ts';

/**
 * - `source`: it has nothing new, or gives it more slowly than the flow could take it.
 * - `rate-limit`: calls wait for a quota.
 * - `consumers`: the calls behind a queue are all busy. `stage`: so is any other stage.
 * - `sink`: its commits, with the store's part in them. `store`: those of a lane that ends in a queue.
 * - `outage`: something is down. `unhealthy`: too many messages in a row have failed, so the flow has paused.
 * - `delay`: messages are not due yet.
 */
export type WaitKind =
  'source' | 'rate-limit' | 'consumers' | 'stage' | 'sink' | 'store' | 'outage' | 'delay' | 'unhealthy';

export interface Wait {
  kind: WaitKind;
  /** The id of the stage, source or sink at which the flow waits. An outage of a whole lane has none. */
  stage?: string;
  /** For people, such as `the consumers of addresses, at transform-1`. Secrets are masked. */
  text: string;
  /** For an outage or a pause: when it began, and when the next try is due. */
  since?: number;
  retryAt?: number;
}

export interface StageView {
  id: string;
  /** What this execution has committed. */
  counts: Counts;
  /** How many messages wait in its state, from this execution or earlier ones. */
  holds: number;
  /** For what share of the last few seconds it has had work under way, from 0 to 1. */
  busy: number;
  /** What it waits for itself. Several stages may wait, while only one holds the flow back. */
  waitingFor?: WaitKind;
}

export interface QueueView {
  /** The id of its stage, or the name of a shared queue. */
  name: string;
  depth: number;
  capacity: number;
  /** For how many milliseconds its oldest message has waited. It is 0 for an empty queue. */
  oldestAge: number;
  consumers: number;
  /** Set if the consumers scale. */
  scaling?: { min: number; max: number; growAbove: number; shrinkBelow: number };
  /** Set for a shared queue: the id of the source or sink by which the flow uses it. */
  sharedAt?: string;
}

export interface QuotaView {
  /** `used` of `limit` are spent in the last `window` milliseconds, by all processes that share the quota. */
  window: number;
  limit: number;
  used: number;
  /** Set if the limit is each key's own. `used` is then that of the busiest key. */
  isPerKey?: boolean;
  /** Set if none was declared, and this one was learned from the provider's refusals. */
  isLearned?: boolean;
}

export interface LimiterView {
  /** An API's origin or `quota`, or the job and stage of a throttle. Secrets are masked. */
  name: string;
  /** The ids of the stages that have used it. */
  stages: string[];
  quotas: QuotaView[];
  /** Calls that wait for it now. */
  waiting: number;
  /** Of this flow in this execution: attempts let through, those of them that waited, their wait in all, and refusals. */
  permits: number;
  waits: number;
  waitedMs: number;
  refusals: number;
  /** Set while the provider has asked for a pause. */
  pausedUntil?: number;
}

/** Says which flow of which execution it is. */
export interface FlowName {
  job: string;
  execution?: string | undefined;
  step?: string | undefined;
  partition?: string | undefined;
  /** Set if it is one shard, which runs apart from the rest of its flow. */
  shard?: string | undefined;
}

/** A running flow at one instant, as plain data. Times are milliseconds since 1970. Rates follow from two views. */
export interface FlowView extends FlowName {
  at: number;
  /** What this execution has committed. */
  read: number;
  written: number;
  deadLetters: number;
  /** Each comes after those that lead to it. */
  stages: (FlowNode & StageView)[];
  edges: FlowEdge[];
  /** What holds the flow back. Absent while it starts or ends. */
  waitingFor?: Wait;
  queues: QueueView[];
  /** Each appears when it is first used. */
  limiters: LimiterView[];
}
