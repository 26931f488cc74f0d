import type { Source } from './channel.ts';
import type { SharedQueueSettings } from './queue-inlet.ts';

export interface InboundRequest {
  /** The bytes as they were sent. */
  readonly body: Buffer;
  /** By their names in lower case. */
  readonly headers: Readonly<Record<string, string | undefined>>;
  /** What follows the `?` of the URL. */
  readonly query: string;
}

/** The message to store, or the HTTP status and the words with which the request is turned away. */
export type Received<T> = { message: T } | { status: 400 | 401 | 415; reason: string };

/** How a service turns the requests to `/webhooks/NAME` into messages in a shared queue. */
export interface Inbound {
  readonly name: string;
  readonly queue: SharedQueueSettings;
  readonly maxBytes: number;
  /** If `receive` doesn't check who is calling, the service guards it as it does its API. */
  readonly checksCaller: boolean;
  receive(request: InboundRequest): Received<unknown> | Promise<Received<unknown>>;
}

/** Reads the queue that its `inbound` fills. */
export interface InboundSource<T> extends Source<T, number> {
  readonly inbound: Inbound;
}

export function inboundOf(source: Source<unknown>): Inbound | undefined {
  return (source as Partial<InboundSource<unknown>>).inbound;
}
