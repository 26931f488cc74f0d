import { randomUUID } from 'node:crypto';
import {
  type ChannelContext,
  RefusedError,
  type RefusedRow,
  RowsRefusedError,
  type Settled,
  type Sink,
} from 'millrace';
import { inChannel, kindOf, option, steadyClock, toJson } from 'millrace/kit';
import type { Client } from './client.ts';
import { headersOption, IDEMPOTENCY_KEY } from './request.ts';
import { sendInOrder } from './send-in-order.ts';
import type { PathValue } from './url.ts';

interface CommonSinkOptions {
  /** Default `POST`. */
  method?: 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  query?: Record<string, PathValue>;
  headers?: Record<string, string>;
  /** How many requests may be under way at once. Default 1, which keeps their order. */
  concurrency?: number;
  /** What each attempt counts as against the rates. Default 1. */
  cost?: number;
}

export interface HttpSinkOptions<T> extends CommonSinkOptions {
  batch?: undefined;
  /** The values for each `:name` in the path. */
  params?: (message: T) => Record<string, PathValue>;
  /** Default: the message, or no body for DELETE. */
  body?: (message: T) => unknown;
}

export interface HttpBatchOptions<T> extends CommonSinkOptions {
  /** The most messages in one request. */
  batch: number;
  /** Default: the list of messages. */
  body?: (messages: T[]) => unknown;
}

/** One request, as it is committed before it is sent. */
export interface Parcel {
  key: string;
  /** How many rows it carries. */
  count: number;
  params: Record<string, unknown> | undefined;
  body: string | undefined;
}

const sinkOptions = option.object({
  method: option.withDefault(option.oneOf('POST', 'PUT', 'PATCH', 'DELETE'), 'POST'),
  query: option.optional(option.recordOf(option.anything)),
  headers: headersOption,
  concurrency: option.withDefault(option.wholeNumber(1), 1),
  cost: option.optional(option.wholeNumber(0)),
  batch: option.optional(option.wholeNumber(1)),
  params: option.optional(option.function),
  body: option.optional(option.function),
});

/** Its receipt is an outbox: each request's key, members and payload are in the store before it is first sent. */
export function httpSink<T>(client: Client, path: string, options: unknown): Sink<T, Parcel[]> {
  const { method, query, headers, concurrency, cost, batch, params, body } = sinkOptions(options, 'sink()');
  option.text(path, 'the first argument of sink()');
  if (batch && params) throw new RefusedError('sink() takes batch or params, but not both: a batch has one path');

  function parcelOf(rows: T[]): Parcel {
    const content = batch ? rows : rows[0];
    const values = params?.(content) as Parcel['params'];
    client.urlOf(path, query, values ?? {});
    const payload: unknown = body ? body(content) : content;
    const hasBody = body !== undefined || batch !== undefined || method !== 'DELETE';
    return { key: randomUUID(), count: rows.length, params: values, body: hasBody ? toJson(payload) : undefined };
  }

  function pack(rows: T[]): Parcel[] {
    const parcels: Parcel[] = [];
    const refused: RefusedRow[] = [];
    for (let start = 0; start < rows.length; start += batch ?? 1) {
      const members = rows.slice(start, start + (batch ?? 1));
      try {
        parcels.push(parcelOf(members));
      } catch (error) {
        if ((kindOf(error) ?? 'record') !== 'record') throw error;
        const all = members.map((_row, at) => ({ index: start + at, error }));
        const guilty = members.length > 1 ? all.filter(({ index }) => !canPack(rows[index]!)) : [];
        refused.push(...(guilty.length > 0 ? guilty : all));
      }
    }
    if (refused.length > 0) throw new RowsRefusedError(refused);
    return parcels;
  }

  function canPack(row: T): boolean {
    try {
      parcelOf([row]);
      return true;
    } catch {
      return false;
    }
  }

  function deliver(context: ChannelContext, parcels: Parcel[], sentBefore?: number): AsyncIterable<Settled> {
    // A path that has been mended since may want values that a stored request lacks. That is then a bad record.
    return sendInOrder(parcels, concurrency, context.signal, async (parcel, signal) =>
      inChannel(context, () =>
        client.call({
          method,
          url: client.urlOf(path, query, parcel.params ?? {}),
          headers: { ...headers, [IDEMPOTENCY_KEY]: parcel.key },
          body: parcel.body,
          cost,
          signal,
          sentBefore,
        }),
      ),
    );
  }

  return {
    // The path is left out, so that a wrong one can be mended while its messages wait.
    identity: client.identity,
    inParallel: true,
    openWriter: async (context) => {
      const openedAt = steadyClock(context.shared.clock).now();
      let isResuming = true;
      return {
        async commit(rows) {
          isResuming = false;
          return pack(rows);
        },
        deliver(parcels, from) {
          let end = 0;
          const unsent = parcels.filter(({ count }) => (end += count) > from);
          return deliver(context, unsent, isResuming ? openedAt : undefined);
        },
        close() {},
      };
    },
  };
}
