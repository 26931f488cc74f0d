import { z } from 'zod';
import { count, errorReport, named, pageOf, time, value } from './common.ts';

const fault = z.object({ stage: z.string(), place: z.string(), error: errorReport });

export const letterStatus = z.enum(['dead', 'replaying']);

export const letterFacts = fault.extend({
  id: z.string(),
  job: z.string(),
  instance: z.string(),
  step: z.string().optional(),
  partition: z.string().optional(),
  failedAt: time,
  status: letterStatus,
  replays: count.describe('How often it has been replayed and has failed again.'),
  failedAgainAt: time.optional(),
  correctedAt: time.optional(),
  notReplayed: z.string().optional().describe('Why its flow turned the last replay down.'),
});

export const deadLetterBrief = named(
  'DeadLetterBrief',
  letterFacts.extend({ preview: z.string().describe('The start of the message, as text.') }),
);

export const deadLetter = named(
  'DeadLetter',
  letterFacts.extend({
    message: value,
    causes: z
      .array(fault.extend({ message: value }))
      .optional()
      .describe('For a group: the parts that failed. A correction names one by its place here, from 1.'),
  }),
);

export const deadLetterPage = pageOf(deadLetterBrief);

export const deadLetterGroups = z.object({
  items: z.array(
    z.object({ job: z.string(), step: z.string().optional(), stage: z.string(), error: z.string(), count }),
  ),
});

export const replayed = z.object({
  replayed: count.describe('Back in their flow, and no longer letters.'),
  failed: count.describe('Letters still, with their new errors.'),
  refused: count.describe("Letters still, since their flow can't take them."),
  pending: count.describe('Handed to a polling job that has yet to take them.'),
  problems: z
    .array(z.object({ id: z.string(), place: z.string(), outcome: z.enum(['failed', 'refused']), reason: z.string() }))
    .describe('The first of those that failed or were refused.'),
  supplements: z.array(z.string()).describe("The labels in the names of files written beside a completed job's own."),
});

export const discarded = z.object({
  discarded: count,
  replaying: count.describe('Those that were left, because they are being replayed.'),
});
