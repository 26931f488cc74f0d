import { type Duration, isSecretName, keepSecret, Limiter, limitOptions, option, RecordError, show } from 'millrace';
import { basicAuthOf } from './basic-auth.ts';
import { Client } from './client.ts';

export interface ApiOptions {
  baseUrl: string;
  /** The provider's limit, such as `50/s`. Every attempt counts against it. */
  rate?: string;
  /** Sent with every request. */
  headers?: Record<string, string>;
  /** How long the provider may stay silent. Default `30s`. */
  timeout?: Duration;
}

type QueryValue = string | number | bigint | boolean | Date | null | undefined;

export interface RequestOptions {
  /** Values are escaped. An array repeats its name, and null and undefined are left out. */
  query?: Record<string, QueryValue | readonly QueryValue[]>;
  headers?: Record<string, string>;
  /** Default: the signal of the flow's function in which the call is made. */
  signal?: AbortSignal;
}

export interface Api {
  /** Gets JSON from a path below the base URL. `T` is taken on trust. */
  get<T = unknown>(path: string, options?: RequestOptions): Promise<T>;
}

const headersOption = option.withDefault(
  option.recordOf((value, label) => {
    // The refusal leaves the value out, which may be a secret.
    if (typeof value === 'string' && /^[\t\x20-\x7e\x80-\xff]*$/.test(value)) return value;
    throw new RecordError(`${label} must be text that a header can carry: one line of Latin-1`);
  }),
  {},
);

const apiOptions = option.object({
  baseUrl: option.define(
    'an http:// or https:// URL',
    (value) => (typeof value === 'string' && /^https?:\/\//i.test(value) && URL.parse(value)) || undefined,
  ),
  rate: limitOptions.rate,
  headers: headersOption,
  timeout: option.withDefault(option.positiveDuration, '30s'),
});

const requestOptions = option.object({
  query: option.optional(option.recordOf((value) => value)),
  headers: headersOption,
  signal: option.optional(
    option.define('an AbortSignal', (value) => (value instanceof AbortSignal ? value : undefined)),
  ),
});

/** A client for a JSON API. All calls through it share one limiter. */
export function api(options: ApiOptions): Api {
  const { baseUrl, rate, headers, timeout } = apiOptions(options, 'api()');
  const client = new Client(new Limiter({ name: baseUrl.origin, rate, hasProvider: true }));
  const common = {
    accept: 'application/json',
    'user-agent': 'millrace',
    ...basicAuthOf(baseUrl),
    ...lowerCased(headers),
  };
  for (const [name, value] of [...Object.entries(common), ...baseUrl.searchParams])
    if (isSecretName(name)) keepSecret(value.replace(/^\w+ /, ''));

  return {
    async get<T>(path: string, given?: RequestOptions): Promise<T> {
      const { query = {}, headers: own, signal } = requestOptions(given, 'get()');
      return (await client.get({
        url: urlOf(baseUrl, path, query),
        headers: { ...common, ...lowerCased(own) },
        timeout,
        signal,
      })) as T;
    },
  };
}

function lowerCased(headers: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]));
}

function urlOf(base: URL, path: string, query: Record<string, unknown>): URL {
  // A path is often made from a message, which must not lead the call elsewhere or cut it short.
  if (/(?:^|[/\\])(?:\.|%2e){1,2}(?:[/\\?]|$)|^[a-z]+:\/\/|[#\t\r\n]/i.test(path)) {
    throw new RecordError(
      `the path ${show(path)} must lie below the base URL, with its values escaped by encodeURIComponent`,
    );
  }
  const below = path === '' ? base.pathname : `${base.pathname.replace(/\/$/, '')}/${path.replace(/^\//, '')}`;
  const url = new URL(base.origin + below);
  for (const [name, given] of [...base.searchParams, ...Object.entries(query)]) {
    for (const value of [given].flat())
      if (value !== null && value !== undefined) url.searchParams.append(name, queryText(name, value));
  }
  return url;
}

function queryText(name: string, value: unknown): string {
  if (value instanceof Date) return value.toISOString();
  if (typeof value === 'string' || typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean')
    return String(value);
  throw new RecordError(
    `the query value ${name} must be text, a number, a boolean or a date, but it is ${show(value)}`,
  );
}
