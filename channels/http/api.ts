import { type Duration, RecordError, type Sink, type Source } from 'millrace';
import { Limiter, type LimitOptions, limitOptions, option, show } from 'millrace/kit';
import type { PlacedPath } from '../files/places/location.ts';
import { type Auth, authenticators, authOption } from './auth/auth.ts';
import { Cache, type CacheOptions, cacheOptions } from './cache.ts';
import { Client } from './client.ts';
import { apiFile } from './file.ts';
import type { PagesOptions, Paths, TenantList, Untyped } from './pages/options.ts';
import { pagesSource } from './pages/pages.ts';
import { type ClientHeaders, Provider } from './provider.ts';
import { headersOption, IDEMPOTENCY_KEY } from './request.ts';
import type { JsonReply, Method } from './requester.ts';
import { type HttpBatchOptions, httpSink, type HttpSinkOptions, type Parcel } from './sink.ts';
import { Tenants } from './tenants.ts';
import { Transport } from './transport.ts';
import { type PathValue, urlOption, wholeUrlOf } from './url.ts';

/** `rate` and `concurrency` cover all tenants together. Every attempt counts against them. */
export interface ApiOptions extends LimitOptions {
  baseUrl: string;
  /** The limits of each tenant by itself. */
  perTenant?: LimitOptions;
  /** Clients with the same name share one quota through the store. Default: the base URL's origin. */
  quota?: string;
  auth?: Auth;
  /** Sent with every request to the base URL's origin. A function is given the tenant. */
  headers?: ClientHeaders;
  /** How long the provider may stay silent. Default `30s`. */
  timeout?: Duration;
  /** The largest reply, once it is decompressed. Default 64 MiB. */
  maxBytes?: number;
  cache?: CacheOptions;
}

type QueryValue = PathValue | null | undefined;

export interface RequestOptions {
  /** Escaped, and put where the path has `:name`. */
  params?: Record<string, PathValue>;
  /** Values are escaped. An array repeats its name, and null and undefined are left out. */
  query?: Record<string, QueryValue | readonly QueryValue[]>;
  headers?: Record<string, string>;
  /** Sent as JSON. */
  body?: unknown;
  /** What each attempt counts as against the rates. Default 1. */
  cost?: number;
  /** Sent as `Idempotency-Key`, which lets a POST or PATCH be retried. */
  idempotencyKey?: string;
  /** Says that it only reads, such as a search by POST, so that it may be retried and cached. */
  safe?: boolean;
  /** False passes the client's cache by. */
  cache?: boolean;
  /** Default: the signal of the flow's function in which the call is made. */
  signal?: AbortSignal;
}

const apiOptions = option.object({
  baseUrl: urlOption,
  ...limitOptions,
  perTenant: option.optional(option.object(limitOptions)),
  quota: option.optional(option.text),
  auth: option.optional(authOption),
  headers: (value, label) => (typeof value === 'function' ? (value as ClientHeaders) : headersOption(value, label)),
  timeout: option.withDefault(option.positiveDuration, '30s'),
  maxBytes: option.withDefault(option.wholeNumber(1), 64 * 1024 * 1024),
  cache: option.optional(cacheOptions),
});

const values = option.optional(option.recordOf(option.anything));

const requestOptions = option.object({
  params: values,
  query: values,
  headers: headersOption,
  body: option.anything,
  cost: option.optional(option.wholeNumber(0)),
  idempotencyKey: option.optional(option.text),
  safe: option.optional(option.boolean),
  cache: option.withDefault(option.boolean, true),
  signal: option.optional(
    option.define('an AbortSignal', (value) => (value instanceof AbortSignal ? value : undefined)),
  ),
});

const fileOptions = option.object({
  params: values,
  query: values,
  headers: headersOption,
  cost: option.optional(option.wholeNumber(0)),
});

const methodOption = option.oneOf('GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE');

/** A client for a JSON API. Paths lie below its base URL, and each `T` is taken on trust. */
export class Api {
  readonly #client: Client;

  constructor(client: Client) {
    this.#client = client;
  }

  /** The same API with this tenant's credentials, quota, breaker and cache. */
  for(tenant: string | number | bigint): Api {
    if (!['string', 'number', 'bigint'].includes(typeof tenant) || tenant === '')
      throw new RecordError(`a tenant must be text or a number, but it is ${show(tenant)}`);
    return new Api(this.#client.for(String(tenant)));
  }

  get<T = unknown>(path: string, options?: RequestOptions): Promise<T> {
    return this.#bodyOf('GET', path, options);
  }

  post<T = unknown>(path: string, options?: RequestOptions): Promise<T> {
    return this.#bodyOf('POST', path, options);
  }

  put<T = unknown>(path: string, options?: RequestOptions): Promise<T> {
    return this.#bodyOf('PUT', path, options);
  }

  patch<T = unknown>(path: string, options?: RequestOptions): Promise<T> {
    return this.#bodyOf('PATCH', path, options);
  }

  delete<T = unknown>(path: string, options?: RequestOptions): Promise<T> {
    return this.#bodyOf('DELETE', path, options);
  }

  /** Gives the status and headers as well as the body. */
  async request<T = unknown>(method: Method, path: string, options?: RequestOptions): Promise<JsonReply<T>> {
    methodOption(method, 'the first argument of request()');
    const { params, query, headers, body, cost, idempotencyKey, safe, cache, signal } = requestOptions(
      options,
      `${method.toLowerCase()}()`,
    );
    if (idempotencyKey) headers[IDEMPOTENCY_KEY] = idempotencyKey;
    const url = this.#client.urlOf(path, query, params);
    return (await this.#client.send({ method, url, headers, body, cost, isSafe: safe, signal }, cache)) as JsonReply<T>;
  }

  /** A source of the records of a paged list. With `tenants`, it reads the list of each. */
  pages<Item = Untyped, Body = Untyped>(
    path: Paths,
    options: PagesOptions<Item, Body> & { tenants: TenantList },
  ): Source<{ tenant: string; record: Item }>;
  pages<Item = Untyped, Body = Untyped>(path: Paths, options: PagesOptions<Item, Body>): Source<Item>;
  pages(path: Paths, options: unknown): Source<unknown> {
    return pagesSource(this.#client, path, options);
  }

  /** A location for `csv()` and the like, which is streamed with the client's credentials and within its quota. */
  file(pathOrUrl: string, options?: Pick<RequestOptions, 'params' | 'query' | 'headers' | 'cost'>): PlacedPath {
    const { params, query, headers, cost } = fileOptions(options, 'file()');
    if (typeof pathOrUrl !== 'string')
      throw new RecordError(`the first argument of file() must be a path or a URL, but it is ${show(pathOrUrl)}`);
    const url = /^https?:\/\//i.test(pathOrUrl)
      ? wholeUrlOf(pathOrUrl, query, params)
      : this.#client.urlOf(pathOrUrl, query, params);
    return apiFile(this.#client, { method: 'GET', url, headers, cost });
  }

  /** Sends each message, or each batch, with an `Idempotency-Key` that stays the same across restarts. */
  sink<T>(path: string, options?: HttpSinkOptions<T> | HttpBatchOptions<T>): Sink<T, Parcel[]> {
    return httpSink(this.#client, path, options);
  }

  async #bodyOf<T>(method: Method, path: string, options: RequestOptions | undefined): Promise<T> {
    return (await this.request<T>(method, path, options)).body;
  }
}

/** All calls through the client share its limiter, credentials, breaker and cache. */
export function api(options: ApiOptions): Api {
  const { baseUrl, rate, concurrency, perTenant, quota, auth, headers, timeout, maxBytes, cache } = apiOptions(
    options,
    'api()',
  );
  const name = quota ?? baseUrl.origin;
  const limiter = new Limiter({ name, rate, concurrency, perKey: perTenant, hasProvider: true });
  const transport = new Transport(timeout, maxBytes);
  return new Api(
    new Client({
      provider: new Provider(baseUrl, headers, limiter, transport),
      tenants: new Tenants(auth && authenticators(auth, transport)),
      cache: cache && new Cache(cache),
    }),
  );
}
