export type Method = 'GET' | 'HEAD' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';

export interface JsonRequest {
  method: Method;
  url: URL;
  headers?: Record<string, string> | undefined;
  /** Sent as JSON. */
  body?: unknown;
  cost?: number | undefined;
  /** Says that it only reads, so that it may be repeated whatever its method. */
  isSafe?: boolean | undefined;
  signal?: AbortSignal | undefined;
}

export interface JsonReply<Body = unknown> {
  status: number;
  /** By names in lower case. */
  headers: Record<string, string | string[] | undefined>;
  /** Where it came from, after any redirects. */
  url: URL;
  body: Body;
  bytes: number;
}

/** A client, as paging uses it. */
export interface Requester {
  /** The base URL and the tenant, with no secret in them. */
  readonly identity: string;
  readonly tenant: string | undefined;
  for(tenant: string): Requester;
  /** A path below the base URL, with the query's values escaped, and those of `params` where it has `:name`. */
  urlOf(path: string, query?: Record<string, unknown>, params?: Record<string, unknown>): URL;
  /**
   * Sends it under the limiter, with credentials if it goes to the base URL's origin, and never from the cache. It rejects
   * with an `HttpError` or another `RecordError` if the request is to blame, an `OutageError` if the provider is down, and
   * a `CredentialsError` if the credentials are rejected.
   */
  send(request: JsonRequest): Promise<JsonReply>;
}
