import { z } from 'zod';
import { count, errorReport, named, outcome, pageOf, summary, tally, texts, time } from './common.ts';
import { flowView } from './flows.ts';

export const status = z.enum([...outcome.options, 'running', 'stopping', 'interrupted', 'abandoned']);

export const execution = named(
  'Execution',
  z.object({
    id: z.string(),
    job: z.string(),
    instance: z.string(),
    params: texts,
    withheld: z.array(z.string()).optional().describe('The parameters that a resume must be given again.'),
    module: z.string().optional(),
    folder: z.string().optional(),
    results: z.string().optional().describe('Where its results went, if not to the store.'),
    scheduledAt: time.optional(),
    startedBy: z.string().optional().describe("If it ran as a step of another job: that job's instance, and the step."),
    drain: z.boolean().optional(),
    status,
    stopRequested: z.boolean().optional(),
    pausedAt: z.string().optional().describe('The name of the `pause()` at which it has stopped.'),
    startedAt: time,
    endedAt: time.optional(),
    totals: tally.describe('What its instance has committed, over all executions.'),
    error: errorReport.optional(),
  }),
);

export const executionPage = pageOf(execution);

const partition = named(
  'Partition',
  z.object({
    name: z.string(),
    partition: z.string().optional(),
    kind: z.string(),
    description: z.string().optional(),
    status: z.enum([...outcome.options, 'running', 'interrupted', 'passed-over']),
    startedAt: time,
    endedAt: time.optional(),
    totals: tally,
    error: errorReport.optional(),
    partitions: z.array(z.unknown()).max(0),
  }),
);

export const step = named('Step', partition.extend({ partitions: z.array(partition) }));

const intervention = named(
  'Intervention',
  z.object({
    action: z.enum(['replay', 'correct', 'discard']),
    at: time,
    step: z.string().optional(),
    partition: z.string().optional(),
    count,
    letters: z.array(z.object({ id: z.string(), place: z.string() })).describe('The first 100.'),
    before: z.string().optional().describe('For a correction: the message as text, cut at 2,000 characters.'),
    after: z.string().optional(),
    outcome: z
      .object({ replayed: count, failed: count, refused: count, pending: count, supplements: z.array(z.string()) })
      .optional()
      .describe('For a replay, unless it is under way or was cut short.'),
  }),
);

export const executionDetail = execution.extend({
  steps: z.array(step).describe('None for a job that is one flow.'),
  interventions: z.array(intervention).describe("The last 100 changes to its instance's dead letters, newest first."),
});

export const logLine = named(
  'LogLine',
  z.object({
    number: count,
    time,
    level: z.string(),
    message: z.string(),
    step: z.string().optional(),
    partition: z.string().optional(),
    fields: z.record(z.string(), z.unknown()).optional(),
  }),
);

export const logPage = z.object({
  lines: z.array(logLine),
  next: count.describe('The `after` that gives the lines which follow.'),
  ended: z.boolean().describe('Whether none will follow.'),
});

export const liveView = z.object({ flows: z.array(flowView).describe('None unless it runs in this process.') });

export const launch = named(
  'Launch',
  z.discriminatedUnion('status', [
    z.object({ status: z.literal('started'), execution: z.string() }),
    z.object({ status: z.literal('queued'), reason: z.string() }),
    z.object({ status: z.literal('ended'), summary }),
  ]),
);
