import { keepSecret } from 'millrace';
import { basicAuthOf, isSecretName, keepSecretInUse, type Limiter } from 'millrace/kit';
import type { Credentials } from './auth/authenticator.ts';
import { ACCEPTED_ENCODINGS } from './decompress.ts';
import { headersOption, IDEMPOTENCY_KEY, type Request } from './request.ts';
import type { Transport } from './transport.ts';

/** All that another origin is told, besides an idempotency key. */
const PUBLIC_HEADERS = { accept: 'application/json', 'accept-encoding': ACCEPTED_ENCODINGS, 'user-agent': 'millrace' };

export type ClientHeaders = Record<string, string> | ((tenant: string) => Record<string, string>);

/** What all calls to one API share. */
export class Provider {
  readonly baseUrl: URL;
  readonly limiter: Limiter;
  readonly transport: Transport;
  readonly #headers: Record<string, string>;
  readonly #headersOf: ((tenant: string) => Record<string, string>) | undefined;
  readonly #secretQuery: (readonly [string, string])[];

  constructor(baseUrl: URL, headers: ClientHeaders, limiter: Limiter, transport: Transport) {
    this.baseUrl = baseUrl;
    this.limiter = limiter;
    this.transport = transport;
    this.#headers = { ...PUBLIC_HEADERS, ...basicAuthOf(baseUrl), ...(typeof headers === 'object' && headers) };
    this.#headersOf = typeof headers === 'function' ? headers : undefined;
    this.#secretQuery = [...baseUrl.searchParams].filter(([name]) => isSecretName(name));
    for (const secret of secretsIn([...Object.entries(this.#headers), ...this.#secretQuery])) keepSecret(secret);
  }

  /** The request as it goes to the base URL's origin. */
  signed(request: Request, credentials: Credentials | undefined, tenant = ''): Request {
    const theirs = headersOption(this.#headersOf?.(tenant), 'api(): headers');
    const headers = { ...typeOf(request), ...this.#headers, ...theirs };
    if (credentials?.header) headers[credentials.header[0]] = credentials.header[1];
    for (const secret of secretsIn(Object.entries({ ...theirs, ...request.headers }))) keepSecretInUse(secret);
    const url = credentials?.query ? new URL(request.url) : request.url;
    if (credentials?.query) url.searchParams.set(...credentials.query);
    return { ...request, url, headers: Object.assign(headers, request.headers) };
  }

  /** The request as it goes to another origin. A link or redirect may repeat a key in its query, which is taken out. */
  stripped(request: Request, credentials: Credentials | undefined): Request {
    const url = new URL(request.url);
    for (const [name, value] of [...this.#secretQuery, ...(credentials?.query ? [credentials.query] : [])])
      if (url.searchParams.has(name, value)) url.searchParams.delete(name, value);
    const headers: Record<string, string> = { ...typeOf(request), ...PUBLIC_HEADERS };
    // A write is repeated on the strength of its key.
    const key = request.headers[IDEMPOTENCY_KEY];
    if (key !== undefined) headers[IDEMPOTENCY_KEY] = key;
    return { ...request, url, headers };
  }
}

function typeOf({ body }: Request): Record<string, string> {
  return body === undefined ? {} : { 'content-type': 'application/json' };
}

function secretsIn(entries: (readonly [string, string])[]): string[] {
  return entries
    .filter(([name]) => isSecretName(name) && !name.includes('idempotency'))
    .map(([, value]) => value.replace(/^\w+ /, ''));
}
