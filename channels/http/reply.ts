import { RecordError } from 'millrace';
import { parseJson, redact, show } from 'millrace/kit';
import type { JsonReply } from './requester.ts';
import { HttpError } from './status.ts';
import { nameOf, type Target } from './url.ts';

export interface RawReply {
  status: number;
  headers: JsonReply['headers'];
  body: Buffer;
  /** Takes the place of the body, if the request asks for that. */
  stream?: AsyncIterable<Uint8Array>;
}

export interface Reply extends RawReply {
  /** Where it came from, after any redirects. */
  url: URL;
  /** Whether it came from beyond the base URL's origin, and so was asked for with no credentials. */
  isForeign: boolean;
}

const UTF_8 = new TextDecoder('utf-8', { fatal: true });

export function jsonOf(request: Target, reply: RawReply): unknown {
  if (reply.body.length === 0 && (reply.status === 204 || request.method !== 'GET')) return null;
  try {
    return parseJson(UTF_8.decode(reply.body));
  } catch {
    throw new RecordError(
      `${nameOf(request)} answered ${reply.status} with a body that is not JSON in UTF-8: ${excerptOf(reply)}`,
    );
  }
}

export function startOf({ body }: RawReply): string {
  return body.toString('utf8', 0, 16_384);
}

export function describe(request: Target, reply: RawReply): string {
  return `${nameOf(request)} answered ${reply.status}${reply.body.length > 0 ? `: ${excerptOf(reply)}` : ''}`;
}

export function httpErrorOf(request: Target, reply: RawReply, advice: string = ''): HttpError {
  return new HttpError(reply.status, describe(request, reply) + advice, reply.headers, redact(startOf(reply)));
}

function excerptOf(reply: RawReply): string {
  return show(startOf(reply).replaceAll(/\s+/g, ' ').trim());
}
