import type { IncomingHttpHeaders } from 'node:http';
import { type ChannelContext, FatalError, OutageError } from 'millrace';
import { basicAuthOf, kindOf, messageOf } from 'millrace/kit';
import type { Dispatcher } from 'undici';
import { isTransient } from '../../http/status.ts';
import { Transport } from '../../http/transport.ts';
import { explained } from './errors.ts';
import type { Bytes, Place, ResumePoint } from './place.ts';

const MAX_REDIRECTS = 10;

/** Only its connections are used, which know the environment's proxy. */
const transport = new Transport(60_000, Infinity);

/** The files of a URL's origin. Each request has its credentials and its query. */
export function httpPlace(url: URL): Place {
  // A redirect to another origin drops this header.
  const credentials = basicAuthOf(url);

  async function read(path: string, context: ChannelContext, from?: ResumePoint): Promise<Bytes | undefined> {
    const name = url.origin + path;
    const explain = (error: unknown): Error =>
      new (kindOf(error) === 'outage' || (error as Error).name === 'HTTPParserError' ? OutageError : FatalError)(
        `${name} can't be read: ${messageOf(error)}`,
      );
    const range = from && { range: `bytes=${from.offset}-`, 'if-range': from.version };
    const { statusCode, headers, body } = await get(
      new URL(name + url.search),
      { ...credentials, ...range },
      context.signal,
    ).catch((error: unknown) => Promise.reject(explain(error)));
    body.on('error', () => {});
    const blocks = explained(body, explain);
    const version = validatorOf(headers);
    if (statusCode === 200) {
      const length = headers['content-length'];
      const mayBeCut = length === undefined && !/chunked/i.test(String(headers['transfer-encoding']));
      return { blocks, version, mayBeCut, size: length === undefined ? undefined : Number(length) };
    }
    const [, first, size] = /^bytes (\d+)-\d+\/(\d+)$/.exec(String(headers['content-range'])) ?? [];
    // Some servers send a range whatever `if-range` says.
    if (from && statusCode === 206 && Number(first) === from.offset && version === from.version)
      return { blocks, version, size: Number(size), offset: from.offset };
    body.destroy();
    if (from && (statusCode === 206 || statusCode === 416)) return read(path, context);
    if (statusCode === 404) return undefined;
    const { STATUS_CODES } = await import('node:http');
    throw new (isTransient(statusCode) ? OutageError : FatalError)(
      `${name} answered ${statusCode} ${STATUS_CODES[statusCode] ?? ''}`.trim(),
    );
  }

  return { identity: url.origin, read };
}

async function get(url: URL, headers: Record<string, string>, signal: AbortSignal): Promise<Dispatcher.ResponseData> {
  const { interceptors } = await import('undici');
  return (await transport.open()).compose(interceptors.redirect({ maxRedirections: MAX_REDIRECTS })).request({
    origin: url.origin,
    path: url.pathname + url.search,
    method: 'GET',
    // Ranges count the bytes as they are sent.
    headers: { ...headers, 'accept-encoding': 'identity', 'user-agent': 'millrace' },
    signal,
  });
}

/** What proves that two replies have the same bytes. A time does so only if the file was a minute old by then. */
function validatorOf({ etag, date, 'last-modified': modified }: IncomingHttpHeaders): string | undefined {
  if (etag !== undefined) return String(etag).startsWith('"') ? etag : undefined;
  return Date.parse(date ?? '') - Date.parse(modified ?? '') >= 60_000 ? modified : undefined;
}
