import { z } from 'zod';
import { count, errorReport, named, pageOf, time, value } from './common.ts';

const fault = z.object({ stage: z.string(), place: z.string(), error: errorReport });

export const deadLetterBrief = named(
  'DeadLetterBrief',
  fault.extend({
    id: z.string(),
    job: z.string(),
    instance: z.string(),
    step: z.string().optional(),
    partition: z.string().optional(),
    failedAt: time,
    correctedAt: time.optional(),
    preview: z.string().describe('The start of the message, as JSON.'),
  }),
);

export const deadLetter = named(
  'DeadLetter',
  deadLetterBrief.omit({ preview: true }).extend({
    message: value,
    causes: z
      .array(fault.extend({ message: value }))
      .optional()
      .describe('For a group: the parts that failed.'),
  }),
);

export const deadLetterPage = pageOf(deadLetterBrief);

export const replayed = z.object({ letters: count });

export const discarded = z.object({ letters: count });
