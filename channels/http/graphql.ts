import { show } from 'millrace/kit';
import type { RawReply } from './reply.ts';
import type { Request } from './request.ts';

/** A refusal is short, so no page of records is parsed for this. */
const LONGEST_REFUSAL = 4096;

/** The first error of a GraphQL reply. GitHub names its kind in `type`, and most others in `extensions.code`. */
export function firstErrorOf(body: unknown): { message: unknown; code: string } | undefined {
  const errors = (body as { errors?: unknown } | null)?.errors;
  if (!Array.isArray(errors) || errors.length === 0) return undefined;
  const { message, type, extensions } = Object(errors[0]) as { message?: unknown; type?: unknown; extensions?: object };
  return { message, code: show(type ?? (extensions as { code?: unknown } | undefined)?.code) };
}

export function isRateLimit(code: string): boolean {
  return /RATE_?LIMIT|THROTTLED/i.test(code);
}

/** Whether a GraphQL provider refuses a call for its rate, whatever the status. With data, it may have taken effect. */
export function isThrottled({ body: sent }: Request, { body }: RawReply): boolean {
  if (body.length > LONGEST_REFUSAL || !sent?.includes('"query"') || !body.includes('"errors"')) return false;
  try {
    const parsed = JSON.parse(body.toString()) as { data?: unknown };
    return !parsed.data && isRateLimit(firstErrorOf(parsed)?.code ?? '');
  } catch {
    return false;
  }
}
