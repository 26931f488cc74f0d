import { z } from 'zod';
import { named } from './common.ts';

export const STATUSES = {
  invalid: 400,
  unauthorized: 401,
  forbidden: 403,
  'not-found': 404,
  'wrong-method': 405,
  'running-elsewhere': 409,
  'too-large': 413,
  'wrong-type': 415,
  refused: 422,
  busy: 429,
  failed: 500,
  unavailable: 503,
} as const;

export type ProblemCode = keyof typeof STATUSES;

export const issue = z.object({ path: z.string(), message: z.string() });

export const problemReply = named(
  'Problem',
  z.object({
    error: z.object({
      code: z.enum(Object.keys(STATUSES) as ProblemCode[]),
      message: z.string(),
      issues: z.array(issue).optional().describe('What is wrong with each part of the request.'),
    }),
  }),
);
