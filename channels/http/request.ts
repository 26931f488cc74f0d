import { RecordError } from 'millrace';
import { option } from 'millrace/kit';
import type { Method } from './requester.ts';

export const IDEMPOTENCY_KEY = 'idempotency-key';

export interface Request {
  method: Method;
  url: URL;
  /** The request's own, by names in lower case. */
  headers: Record<string, string>;
  /** JSON. */
  body?: string | undefined;
  cost?: number | undefined;
  isSafe?: boolean | undefined;
  /** The body of a success is then not read, but given as a stream of any length. */
  isStreamed?: boolean | undefined;
  signal?: AbortSignal | undefined;
  /** The latest time, by the steady clock, at which an earlier run may have sent it. */
  sentBefore?: number | undefined;
}

export function onlyReads({ method, isSafe }: Request): boolean {
  return isSafe ?? (method === 'GET' || method === 'HEAD');
}

export function isRepeatable(request: Request): boolean {
  const { method, headers } = request;
  return onlyReads(request) || method === 'PUT' || method === 'DELETE' || IDEMPOTENCY_KEY in headers;
}

/** Equal for requests that ask the same. */
export function signatureOf({ method, url, headers, body }: Request): string {
  return JSON.stringify([method, url.href, headers, body]);
}

function headerValue(value: unknown, label: string): string {
  // The refusal leaves the value out, which may be a secret.
  if (typeof value === 'string' && /^[\t\x20-\x7e\x80-\xff]*$/.test(value)) return value;
  throw new RecordError(`${label} must be text that a header can carry: one line of Latin-1`);
}

const headerValues = option.recordOf(headerValue);

/** Gives the names in lower case. */
export function headersOption(value: unknown, label: string): Record<string, string> {
  if (value === undefined) return {};
  return Object.fromEntries(
    Object.entries(headerValues(value, label)).map(([name, text]) => [name.toLowerCase(), text]),
  );
}
