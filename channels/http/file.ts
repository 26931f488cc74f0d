import { type ChannelContext, OutageError } from 'millrace';
import { inChannel } from 'millrace/kit';
import type { PlacedPath } from '../files/places/location.ts';
import type { Bytes } from '../files/places/place.ts';
import type { Client } from './client.ts';
import type { Request } from './request.ts';

/** Its body tells how the work stands, and is not the file (RFC 9110, 15.3.3). */
const ACCEPTED = 202;

/** One file of an API, as a place that the file channels can read. */
export function apiFile(client: Client, request: Request): PlacedPath {
  const { origin, pathname, search } = request.url;
  // A star or a last slash would make it a glob.
  const own = pathname.replaceAll('*', '%2A').replace(/\/$/, '%2F');

  async function read(path: string, context: ChannelContext): Promise<Bytes> {
    const url = path === own ? request.url : new URL(origin + path + search);
    const { signal } = context;
    const { status, headers, stream } = await inChannel(context, () =>
      client.call({ ...request, url, signal, isStreamed: true }),
    );
    if (status === ACCEPTED) throw new OutageError(`${origin}${path} answered ${status}, so it is not ready yet`);
    const length = headers['content-length'];
    const mayBeCut = length === undefined && !/chunked/i.test(String(headers['transfer-encoding']));
    return { blocks: stream!, mayBeCut, size: length === undefined ? undefined : Number(length) };
  }

  return { place: { identity: origin, read }, path: own };
}
