import { currentCall, FatalError, kindOf, type Limiter, messageOf, OutageError, RecordError } from 'millrace';

/** The largest reply that is read, in bytes. */
const MAX_REPLY = 64 * 1024 * 1024;

/** A provider that refuses one request more often than this is treated as down. */
const MAX_REFUSALS = 3;

export interface Request {
  url: URL;
  headers: Record<string, string>;
  timeout: number;
  signal: AbortSignal | undefined;
}

export interface Reply {
  status: number;
  location: string | undefined;
  body: Buffer;
}

let undici: Promise<typeof import('undici')> | undefined;

/** A request as errors name it. The query is left out, because it may hold a key. */
export function nameOf({ url }: Request): string {
  return `GET ${url.origin}${url.pathname}`;
}

/** Sends a request under the limiter, and again if the provider refuses it for its rate. */
export async function exchange(request: Request, limiter: Limiter): Promise<Reply> {
  // Loaded before the permit is asked for, so that the request follows its permit at once.
  const { request: send } = await (undici ??= import('undici'));
  const { url, headers, timeout, signal = currentCall()?.signal } = request;
  for (let refusals = 0; ; refusals++) {
    const permit = await limiter.acquire({ signal });
    permit.sent();
    try {
      const reply = await send(url, { headers, signal, headersTimeout: timeout, bodyTimeout: timeout });
      const { statusCode: status } = reply;
      const wasThrottled = permit.report({ status, headers: reply.headers });
      const body = await readBody(reply.body, request);
      if (!wasThrottled || refusals === MAX_REFUSALS)
        return { status, location: reply.headers.location?.toString(), body };
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof RecordError) throw error;
      const message = `${nameOf(request)} failed: ${messageOf(error)}`;
      throw kindOf(error) === 'outage' ? new OutageError(message) : new FatalError(message);
    } finally {
      permit.release();
    }
  }
}

async function readBody(body: AsyncIterable<Buffer>, request: Request): Promise<Buffer> {
  const blocks: Buffer[] = [];
  let size = 0;
  for await (const block of body) {
    size += block.length;
    if (size > MAX_REPLY)
      throw new RecordError(`the reply to ${nameOf(request)} is larger than the limit of ${MAX_REPLY} bytes`);
    blocks.push(block);
  }
  return Buffer.concat(blocks);
}
