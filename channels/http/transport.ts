import { Readable } from 'node:stream';
import { FatalError, OutageError, RecordError } from 'millrace';
import { codeOf, kindOf, messageOf, openDispatcher } from 'millrace/kit';
import type { Dispatcher } from 'undici';
import { decompress } from './decompress.ts';
import type { RawReply } from './reply.ts';
import type { Request } from './request.ts';
import { isSuccess, NoAnswerError } from './status.ts';
import { traceRequest } from './trace.ts';
import { nameOf } from './url.ts';

/** undici's codes for a connection that broke, beyond those that are an outage whoever reports them. */
const BROKEN = /^(?:UND_ERR_(?:INFO|PRX_CONN|HEADERS_OVERFLOW)|HPE_)/;

export interface Sending {
  /** Called when the request has a connection and is being written. */
  onSent?: () => void;
  /** Whether the other side is told of the trace, if there is one. */
  passesTrace?: boolean;
}

/** Sends single requests, through the proxy that the environment names, and reads their replies whole. */
export class Transport {
  /** For how many milliseconds the other side may stay silent. */
  readonly timeout: number;
  /** The largest reply, in bytes, before and after it is decompressed. */
  readonly #maxBytes: number;
  #dispatcher: Promise<Dispatcher> | undefined;

  constructor(timeout: number, maxBytes: number) {
    this.timeout = timeout;
    this.#maxBytes = maxBytes;
  }

  open(): Promise<Dispatcher> {
    return (this.#dispatcher ??= openDispatcher(this.timeout));
  }

  async send(request: Request, { onSent, passesTrace = false }: Sending = {}): Promise<RawReply> {
    const dispatcher = await this.open();
    const reply = await traceRequest(request, passesTrace, (traced) => this.#dispatch(dispatcher, traced, onSent));
    const encodings = reply.headers['content-encoding'];
    if (!encodings || reply.body.length === 0) return reply;
    try {
      return { ...reply, body: await decompress(reply.body, encodings.toString(), this.#maxBytes) };
    } catch (error) {
      if (codeOf(error) === 'ERR_BUFFER_TOO_LARGE') throw this.#tooLarge(request, reply.status);
      throw new NoAnswerError(
        `${nameOf(request)} answered ${reply.status} with a body that can't be decompressed: ${messageOf(error)}`,
        true,
      );
    }
  }

  #dispatch(dispatcher: Dispatcher, request: Request, onSent: (() => void) | undefined): Promise<RawReply> {
    const { method, url, body = null, signal, isStreamed } = request;
    const headers = isStreamed ? { ...request.headers, 'accept-encoding': 'identity' } : request.headers;
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      let started: Dispatcher.DispatchController | undefined;
      let head: Omit<RawReply, 'body'>;
      const blocks: Buffer[] = [];
      let size = 0;
      let stream: Readable | undefined;
      function abort(): void {
        reject(signal!.reason as Error);
        started?.abort(new Error('aborted'));
      }
      signal?.addEventListener('abort', abort);
      dispatcher.dispatch(
        { origin: url.origin, path: url.pathname + url.search, method, headers, body },
        {
          onRequestStart(controller) {
            started = controller;
            if (signal?.aborted) abort();
            else onSent?.();
          },
          onResponseStart(controller, status, replyHeaders) {
            head = { status, headers: replyHeaders };
            if (!isStreamed || !isSuccess(status)) return;
            stream = streamOf(controller);
            resolve({ ...head, body: Buffer.alloc(0), stream });
          },
          onResponseData: (controller, block) => {
            if (stream) return stream.push(block) ? undefined : controller.pause();
            size += block.length;
            if (size > this.#maxBytes) controller.abort(this.#tooLarge(request, head.status));
            else blocks.push(block);
          },
          onResponseEnd() {
            signal?.removeEventListener('abort', abort);
            stream?.push(null);
            resolve({ ...head, body: Buffer.concat(blocks, size) });
          },
          onResponseError(_controller, error) {
            signal?.removeEventListener('abort', abort);
            stream?.destroy(new OutageError(`${nameOf(request)} broke off: ${messageOf(error)}`));
            reject(classify(error, request, started !== undefined));
          },
        },
      );
    });
  }

  #tooLarge(request: Request, status: number): RecordError {
    return new RecordError(
      `${nameOf(request)} answered ${status} with more than ${this.#maxBytes} bytes. Ask for less, or raise maxBytes in api()`,
    );
  }
}

function streamOf(controller: Dispatcher.DispatchController): Readable {
  return new Readable({
    read: () => controller.resume(),
    destroy(error, done) {
      if (!this.readableEnded) controller.abort(error ?? new Error('aborted'));
      done(error);
    },
    // Its reader meets the error, even if that comes before the first read.
  }).on('error', () => {});
}

function classify(error: Error, request: Request, hasLeft: boolean): Error {
  if (error instanceof RecordError) return error;
  const message = `${nameOf(request)} failed: ${messageOf(error)}`;
  return isDown(error) ? new NoAnswerError(message, hasLeft) : new FatalError(message);
}

/** Whether an error of undici's says that the other side, or the way to it, is down for now. */
export function isDown(error: Error): boolean {
  return (
    kindOf(error) === 'outage' ||
    BROKEN.test(codeOf(error) ?? '') ||
    error.name === 'HTTPParserError' ||
    error.message.startsWith('Proxy response (5')
  );
}
