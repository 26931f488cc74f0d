import type { ConnectionOptions } from 'node:tls';
import type { Duration } from 'millrace';
import { option } from 'millrace/kit';

export interface AmqpOptions {
  /** For `amqps://`: what Node's `tls.connect` takes, such as `ca`, `cert` and `key`. */
  tls?: ConnectionOptions;
}

export type BodyFormat = 'json' | 'text' | 'bytes';

/** A message with what the broker knows of it. */
export interface Envelope<Body = unknown> {
  body: Body;
  id: string | undefined;
  exchange: string;
  routingKey: string;
  headers: Record<string, unknown>;
}

export interface PublishOptions<T = unknown> {
  /** How a message lies in a body. Default `json`. */
  format?: BodyFormat;
  /** Gives a message's id. By default a sink makes one, and a source takes the property `message_id`. */
  id?: (message: T) => string | number | bigint | undefined;
  /** The headers to publish a message with. */
  headers?: (message: T) => Record<string, unknown>;
}

export interface ExchangeOptions<T = unknown> extends PublishOptions<T> {
  /** Default: empty. */
  routingKey?: string | ((message: T) => string);
}

export interface AmqpQueueOptions<T = unknown> extends PublishOptions<T> {
  /** Makes a durable queue of this type if there is none. */
  create?: 'quorum' | 'classic';
  /** How many of the latest messages are recognised if they come again. Default 100,000. */
  remember?: number;
  /** For a redelivered message with no id, whose body equals one that has committed. Default `dead-letter`. */
  inDoubt?: 'dead-letter' | 'repeat' | 'drop';
}

export interface WorkersOptions {
  /** A chunk whose worker has been silent for this long is also given to another. Default `1m`. */
  resendAfter?: Duration;
}

/** No more messages are prefetched than a lane has credits for. */
export const MAX_PREFETCH = 30_000;

/** AMQP gives a name one byte for its length. */
export const isShortText = (value: unknown): value is string =>
  typeof value === 'string' && (value.length < 85 || Buffer.byteLength(value) <= 255);

export const nameOption = option.define('a name of 1 to 255 bytes', (value) =>
  isShortText(value) && value !== '' ? value : undefined,
);

export const amqpOptions = option.object({ tls: option.optional(option.recordOf(option.anything)) });

const publishShape = {
  format: option.withDefault(option.oneOf('json', 'text', 'bytes'), 'json'),
  id: option.optional(option.function),
  headers: option.optional(option.function),
};

const routingKey = option.define('text of at most 255 bytes, or a function', (value) =>
  isShortText(value) || typeof value === 'function' ? value : undefined,
);

export const exchangeOptions = option.object({ ...publishShape, routingKey: option.withDefault(routingKey, '') });

export const queueOptions = option.object({
  ...publishShape,
  create: option.optional(option.oneOf('quorum', 'classic')),
  remember: option.withDefault(option.wholeNumber(1), 100_000),
  inDoubt: option.withDefault(option.oneOf('dead-letter', 'repeat', 'drop'), 'dead-letter'),
});

export const workersOptions = option.object({ resendAfter: option.withDefault(option.positiveDuration, '1m') });

export type PublishSettings = ReturnType<typeof exchangeOptions>;
export type QueueSettings = ReturnType<typeof queueOptions>;
