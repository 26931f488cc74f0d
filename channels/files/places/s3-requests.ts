import { Readable } from 'node:stream';
import type { Dispatcher } from 'undici';
import { isDown } from '../../http/transport.ts';

/** A body goes in pieces, each of which restarts the timeout. Whole, a slow upload would count as silence. */
const PIECE = 64 * 1024;

interface SignedRequest {
  method: string;
  protocol: string;
  hostname: string;
  port?: number;
  path: string;
  query?: Record<string, string | string[] | null>;
  headers: Record<string, string>;
  body?: string | Uint8Array;
}

interface Reply {
  statusCode: number;
  headers: Record<string, string>;
  body: Readable;
}

/** The AWS SDK's `requestHandler`. Its own knows no proxy, and by default waits for ever. */
export class S3Requests {
  readonly #dispatcher: Dispatcher;

  constructor(dispatcher: Dispatcher) {
    this.#dispatcher = dispatcher;
  }

  async handle(request: SignedRequest, options?: { abortSignal?: unknown }): Promise<{ response: Reply }> {
    const { method, protocol, hostname, port, path, query = {}, headers, body } = request;
    const search = Object.entries(query).flatMap(([name, values]) =>
      [values].flat().map((value) => (value === null ? escape(name) : `${escape(name)}=${escape(value)}`)),
    );
    try {
      const reply = await this.#dispatcher.request({
        origin: `${protocol}//${hostname}${port ? `:${port}` : ''}`,
        path: search.length > 0 ? `${path}?${search.join('&')}` : path,
        method,
        headers: { ...headers },
        body: body instanceof Uint8Array && body.length > PIECE ? Readable.from(piecesOf(body)) : (body ?? null),
        signal: options?.abortSignal,
      });
      const texts = Object.entries(reply.headers).map(([name, value]) => [name, String(value)] as const);
      return { response: { statusCode: reply.statusCode, headers: Object.fromEntries(texts), body: reply.body } };
    } catch (error) {
      // The SDK tries again by Node's own codes, or by this mark.
      throw isDown(error as Error) ? Object.assign(error as Error, { $retryable: {} }) : error;
    }
  }

  destroy(): void {
    this.#dispatcher.destroy().catch(() => {});
  }
}

/** As the signature has it: all but RFC 3986's unreserved characters. */
function escape(text: string): string {
  return encodeURIComponent(text).replaceAll(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
}

function* piecesOf(bytes: Uint8Array): Generator<Uint8Array> {
  for (let at = 0; at < bytes.length; at += PIECE) yield bytes.subarray(at, at + PIECE);
}
