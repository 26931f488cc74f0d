import type { Context } from 'hono';
import type { Logger } from 'pino';
import type { z } from 'zod';
import { kindOf, messageOf, MillraceError } from '../../core/errors.ts';
import { reportOf } from '../../core/fault.ts';
import { NoSuchExecutionError } from '../../jobs/history/executions.ts';
import { redact } from '../../core/secrets.ts';
import { type issue, type ProblemCode, type problemReply, STATUSES } from './schemas/problem.ts';

interface Details {
  issues?: z.infer<typeof issue>[];
  headers?: Record<string, string>;
}

/** A request that is turned away. */
export class Problem extends Error {
  readonly code: ProblemCode;
  readonly details: Details;

  constructor(code: ProblemCode, message: string, details: Details = {}) {
    super(message);
    this.code = code;
    this.details = details;
  }
}

export function busy(message: string, seconds: number): Problem {
  return new Problem('busy', message, { headers: { 'Retry-After': String(seconds) } });
}

export function found<T>(value: T | undefined, what: string): T {
  if (value === undefined) throw new Problem('not-found', `there is no ${what}`);
  return value;
}

/** The library's kinds of error become statuses, as the command line makes them exit codes. */
export function problemOf(error: unknown, log: Logger): Problem {
  if (error instanceof Problem) return error;
  const kind = kindOf(error);
  const message = messageOf(error);
  if (error instanceof NoSuchExecutionError) return new Problem('not-found', message);
  if (kind === 'refused' || kind === 'record') return new Problem('refused', message);
  if (kind === 'elsewhere') return new Problem('running-elsewhere', message);
  if (kind === 'outage' || kind === 'interrupted')
    return new Problem('unavailable', message, { headers: { 'Retry-After': '5' } });
  log.error({ error: reportOf(error) }, 'a request has failed');
  return new Problem('failed', error instanceof MillraceError ? message : "it failed. The service's log says why");
}

function problemBody({ code, message, details: { issues } }: Problem): z.infer<typeof problemReply> {
  const shown = issues?.map(({ path, message: text }) => ({ path: redact(path), message: redact(text) }));
  return { error: { code, message: redact(message), ...(shown && { issues: shown }) } };
}

export function answerProblem(context: Context, problem: Problem): Response {
  return context.json(problemBody(problem), STATUSES[problem.code], problem.details.headers);
}
