import { z } from 'zod';
import { count, errorReport, named, summary, texts, time, value } from './common.ts';
import { execution } from './executions.ts';
import { flowBrief, flowEdge, flowNode } from './flows.ts';

const cause = z.enum(['polling', 'schedule', 'launch', 'backfill', 'resume']);

const run = z.object({
  cause,
  scheduledAt: time.optional(),
  replica: z.string().optional(),
  waitingFor: z.string().optional().describe("Why it hasn't started."),
  failures: count.describe('In a row.'),
  error: errorReport.optional(),
  retryAt: time.optional(),
});

export const job = named(
  'Job',
  z.object({
    name: z.string(),
    module: z.string().optional(),
    kind: z.enum(['polling', 'scheduled', 'manual']),
    state: z.enum(['running', 'standby', 'waiting', 'backoff', 'paused', 'broken', 'idle']),
    reason: z.string().optional(),
    schedule: z.string().optional(),
    nextRuns: z.array(time),
    runs: z.array(run).describe('The first of those that are under way or owed, on all replicas.'),
    runCount: count,
    lastExecution: execution.optional(),
    deadLetters: count.describe('Those that are not resolved.'),
  }),
);

export const jobDetail = job.extend({
  params: z
    .record(z.string(), z.unknown())
    .optional()
    .describe('A JSON Schema, if its own schema can give one. Secrets are `writeOnly`.'),
  results: z.array(z.string()).describe('The collections that it is known to write.'),
  webhooks: z.array(z.string()),
});

export const session = z.object({ tokenRequired: z.boolean(), signedIn: z.boolean() });

export const overview = z.object({
  service: z.object({
    version: z.string(),
    startedAt: time,
    now: time,
    store: z.string(),
    ready: z.boolean(),
    reason: z.string().optional().describe('Why it is not ready.'),
  }),
  brokenModules: z.array(z.object({ module: z.string(), error: errorReport })),
  jobs: z.array(job),
  running: z.array(execution).describe('The newest of those that run now, in any process.'),
  flows: z.array(flowBrief).describe('Those that run in this process.'),
});

export interface PlanNode extends z.infer<typeof flowNode> {
  description?: string | undefined;
  inner?: { nodes: PlanNode[]; edges: z.infer<typeof flowEdge>[] } | undefined;
}

const planNode: z.ZodType<PlanNode, PlanNode> = named(
  'PlanNode',
  flowNode.extend({
    description: z.string().optional(),
    get inner() {
      return z
        .object({ nodes: z.array(planNode), edges: z.array(flowEdge) })
        .optional()
        .describe('The flow or the job that a step runs, unless that depends on an outcome.');
    },
  }),
);

export const checkedJob = named(
  'CheckedJob',
  z.object({
    job: z.string(),
    polling: z.boolean(),
    isPlan: z.boolean().describe('Whether its nodes are steps, rather than the stages of one flow.'),
    schedule: z.object({ description: z.string(), timeZone: z.string(), nextRuns: z.array(time) }).optional(),
    nodes: z.array(planNode),
    edges: z.array(flowEdge),
    unset: z.object({ env: z.array(z.string()), params: z.array(z.string()) }),
    mermaid: z.string(),
  }),
);

export const dryRunEvent = z.discriminatedUnion('type', [
  z.object({ type: z.literal('write'), sink: z.object({ id: z.string(), identity: z.string() }), value }),
  z.object({ type: z.literal('withheld'), action: z.string(), value: value.optional() }),
  z.object({ type: z.literal('dead-letter'), stage: z.string(), place: z.string(), error: errorReport, value }),
]);

export const dryRun = z.object({
  summary,
  events: z.array(dryRunEvent),
  omitted: count.describe('The events for which the reply had no room.'),
});

const done = z.boolean().describe('False without `confirm`: nothing was changed.');

export const reset = z.object({
  job: z.string(),
  instances: z.array(
    z.object({
      params: texts,
      completed: z.boolean(),
      read: count,
      written: count,
      held: count,
      deadLetters: count,
      markers: z.array(z.string()),
      markersStay: z.string().optional(),
    }),
  ),
  hasMore: z.literal(true).optional().describe('Set if it is about more instances than are listed.'),
  done,
});

export const rewind = z.object({
  job: z.string(),
  params: texts,
  source: z.string(),
  to: z.string(),
  sinks: z.array(z.string()),
  done,
});

export const backfill = z.object({ runs: z.array(time) });

export const cancelled = z.object({ cancelled: count });

export const pruned = z.object({ before: time, executions: count, instances: count, kept: count });
