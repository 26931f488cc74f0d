import { parseRetryAfter } from '../retry-after.ts';
import type { Reading, ReplyHeaders } from './readings.ts';

export interface LimitedReply {
  status: number;
  /** By names in lower case. */
  headers: ReplyHeaders;
  /** The start of the body of a reply that is no success. */
  body?: string | undefined;
}

export interface Refusal {
  /** The milliseconds that its Retry-After asks for. */
  asked: number | undefined;
  /** The milliseconds until the quotas that it shows as spent are reset, or 0. */
  resetIn: number;
  /** GitHub's limit on bursts, after which it asks for a minute's rest or more. */
  isSecondary: boolean;
}

export function askedWait({ headers }: LimitedReply, date: number): number | undefined {
  return parseRetryAfter(headers['retry-after']?.toString(), headers.date?.toString(), date);
}

/** What a reply says, if it refuses a call for its rate. A 403 does so only with some sign of that. */
export function refusalOf(reply: LimitedReply, readings: Reading[], date: number): Refusal | undefined {
  const { status, body = '' } = reply;
  if (status !== 429 && status !== 403) return undefined;
  const asked = askedWait(reply, date);
  const spent = readings.filter(({ remaining }) => remaining === 0);
  const isSecondary = /secondary rate limit|abuse detection/i.test(body);
  const hasSign = asked !== undefined || spent.length > 0 || isSecondary || /rate ?limit ?exceeded/i.test(body);
  if (status === 403 && !hasSign) return undefined;
  return { asked, resetIn: Math.max(0, ...spent.map(({ resetIn = 0 }) => resetIn)), isSecondary };
}
