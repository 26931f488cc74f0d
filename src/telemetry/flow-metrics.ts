import type { FlowName, FlowView, QueueView, StageView } from '../core/flow-view.ts';
import { kept, type Momentary } from './built-in.ts';

/** The part of a view that counters are made of. */
export interface FlowCounts extends Pick<FlowView, 'read' | 'written' | 'deadLetters' | 'limiters'> {
  stages: Pick<StageView, 'id' | 'counts'>[];
}

const OUTCOMES = ['in', 'out', 'filtered', 'dead'] as const;

/** Adds what a flow has done since it was last counted. Partitions add up in their step's series. */
export function countProgress({ job, step = '' }: FlowName, now: FlowCounts, earlier: FlowCounts | undefined): void {
  const flow = [job, step];
  for (const field of ['read', 'written', 'deadLetters'] as const)
    kept[field].add(flow, now[field] - (earlier?.[field] ?? 0));
  for (const { id, counts } of now.stages) {
    const before = earlier?.stages.find((stage) => stage.id === id)?.counts;
    for (const outcome of OUTCOMES) {
      const added = counts[outcome] - (before?.[outcome] ?? 0);
      if (added > 0) kept.messages.add([...flow, id, outcome], added);
    }
  }
  for (const { name, permits, waits, waitedMs, refusals } of now.limiters) {
    const before = earlier?.limiters.find((limiter) => limiter.name === name);
    const limiter = [job, name];
    kept.permits.add(limiter, permits - (before?.permits ?? 0));
    kept.waits.add(limiter, waits - (before?.waits ?? 0));
    kept.waitTime.add(limiter, (waitedMs - (before?.waitedMs ?? 0)) / 1000);
    kept.refusals.add(limiter, refusals - (before?.refusals ?? 0));
  }
}

/** Adds how a flow stands. */
export function gaugeFlow(now: Momentary, view: FlowView): void {
  const { job, step = '', shard, waitingFor, stages, queues, limiters } = view;
  if (waitingFor) now.waiting.add([job, step, waitingFor.kind], 1);
  for (const { id, holds, busy } of stages) {
    // The source's run reports what all shards hold.
    if (shard === undefined) now.held.add([job, step, id], holds);
    now.busy.raise([job, step, id], busy);
  }
  for (const queue of shard === undefined ? queues : []) gaugeQueue(now, [job, step, queue.name], queue);
  for (const { name, waiting, quotas } of limiters) {
    now.waitingCalls.add([job, name], waiting);
    for (const { window, limit, used, isPerKey } of quotas) {
      const quota = [job, name, String(window / 1000), isPerKey ? 'key' : 'all'];
      now.quotaUsed.raise(quota, used);
      now.quotaLimit.raise(quota, limit);
    }
  }
}

function gaugeQueue(now: Momentary, labels: string[], queue: QueueView): void {
  // Each partition has a queue of its own, but all see the same shared one.
  const combine = queue.sharedAt === undefined ? 'add' : 'raise';
  for (const field of ['depth', 'capacity', 'consumers'] as const) now[field][combine](labels, queue[field]);
  now.age.raise(labels, queue.oldestAge / 1000);
  if (!queue.scaling) return;
  now.growAbove.add(labels, queue.scaling.growAbove);
  now.shrinkBelow.add(labels, queue.scaling.shrinkBelow);
}
