import { z } from 'zod';
import { count, counts, named } from './common.ts';

const epochTime = z.number().describe('Milliseconds since 1970.');

export const flowNode = named('FlowNode', z.object({ id: z.string(), kind: z.string(), place: z.string().optional() }));

export const flowEdge = named('FlowEdge', z.object({ from: z.string(), to: z.string(), label: z.string().optional() }));

const waitKind = z.enum([
  'source',
  'rate-limit',
  'consumers',
  'stage',
  'sink',
  'store',
  'outage',
  'delay',
  'unhealthy',
]);

const wait = z.object({
  kind: waitKind,
  stage: z.string().optional(),
  text: z.string(),
  since: epochTime.optional(),
  retryAt: epochTime.optional(),
});

const queue = z.object({
  name: z.string(),
  depth: count,
  capacity: count,
  oldestAge: z.number(),
  consumers: count,
  scaling: z.object({ min: count, max: count, growAbove: count, shrinkBelow: count }).optional(),
  sharedAt: z.string().optional(),
});

const quota = z.object({
  window: z.number(),
  limit: count,
  used: count,
  isPerKey: z.boolean().optional(),
  isLearned: z.boolean().optional(),
});

const limiter = z.object({
  name: z.string(),
  stages: z.array(z.string()),
  quotas: z.array(quota),
  waiting: count,
  permits: count,
  waits: count,
  waitedMs: z.number(),
  refusals: count,
  pausedUntil: epochTime.optional(),
});

export const flowSample = named(
  'FlowSample',
  z.object({
    at: epochTime,
    stages: z.array(z.object({ id: z.string(), counts: z.object({ out: count }) })),
    queues: z.array(queue.pick({ name: true, depth: true, consumers: true })),
    limiters: z.array(limiter.pick({ name: true, quotas: true })),
  }),
);

export const flowBrief = named(
  'FlowBrief',
  z.object({
    job: z.string(),
    execution: z.string().optional(),
    step: z.string().optional(),
    partition: z.string().optional(),
    shard: z.string().optional().describe('Set for a shard of a queue, which runs apart from the rest of its flow.'),
    at: epochTime,
    read: count,
    written: count,
    deadLetters: count,
    waitingFor: wait.optional().describe('What holds the flow back.'),
  }),
);

export const flowView = named(
  'FlowView',
  flowBrief.extend({
    stages: z.array(flowNode.extend({ counts, holds: count, busy: z.number(), waitingFor: waitKind.optional() })),
    edges: z.array(flowEdge),
    queues: z.array(queue),
    limiters: z.array(limiter),
    past: z.array(flowSample).optional().describe('With `since`: its later samples of the last five minutes.'),
  }),
);
