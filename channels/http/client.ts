import { setMaxListeners } from 'node:events';
import { currentCall, steadyClock, toJson } from 'millrace/kit';
import type { Cache } from './cache.ts';
import { Call } from './call.ts';
import type { Provider } from './provider.ts';
import { jsonOf, type Reply } from './reply.ts';
import { headersOption, onlyReads, type Request, signatureOf } from './request.ts';
import type { JsonReply, JsonRequest, Requester } from './requester.ts';
import { CredentialsError } from './status.ts';
import type { Tenant, Tenants } from './tenants.ts';
import { nameOf, urlOf } from './url.ts';

/** For this long after a tenant's credentials were rejected, they are not tried again. */
const REJECTION_STANDS = 30_000;

export interface ClientParts {
  provider: Provider;
  tenants: Tenants;
  cache: Cache | undefined;
}

/** One tenant's view of an API. It keeps nothing itself, so it is cheap to make. */
export class Client implements Requester {
  readonly tenant: string | undefined;
  readonly #parts: ClientParts;

  constructor(parts: ClientParts, tenant?: string) {
    this.#parts = parts;
    this.tenant = tenant;
  }

  get identity(): string {
    const { origin, pathname } = this.#parts.provider.baseUrl;
    return `${origin}${pathname.replace(/\/$/, '')}${this.tenant === undefined ? '' : ` for ${this.tenant}`}`;
  }

  for(tenant: string): Client {
    return new Client(this.#parts, tenant);
  }

  urlOf(path: string, query?: Record<string, unknown>, params?: Record<string, unknown>): URL {
    return urlOf(this.#parts.provider.baseUrl, path, query, params);
  }

  async send(given: JsonRequest, mayUseCache: boolean = false): Promise<JsonReply> {
    const request: Request = {
      ...given,
      headers: headersOption(given.headers, 'headers'),
      body: given.body === undefined ? undefined : toJson(given.body),
      signal: given.signal ?? currentCall()?.signal,
    };
    // One signal may serve any number of calls at once, and each takes its listeners off again.
    if (request.signal) setMaxListeners(Infinity, request.signal);
    const { cache } = this.#parts;
    const dryRun = currentCall()?.shared.dryRun;
    if (dryRun && !onlyReads(request)) {
      dryRun.withhold(nameOf(request), given.body);
      return { status: 200, headers: {}, url: request.url, body: given.body ?? {}, bytes: 0 };
    }
    if (!cache || !mayUseCache || !onlyReads(request)) return jsonReplyOf(request, await this.call(request));
    const reply = await cache.get(JSON.stringify(this.tenant ?? null) + signatureOf(request), request.signal, () =>
      // What is not JSON must not be kept.
      this.call(request).then((loaded) => (jsonOf(request, loaded), loaded)),
    );
    return jsonReplyOf(request, { ...reply, headers: structuredClone(reply.headers), url: new URL(reply.url) });
  }

  /** Resolves with a success, whatever its body. */
  call(request: Request): Promise<Reply> {
    return this.#parts.tenants.use(this.tenant, (tenant) => this.#callAs(tenant, request));
  }

  async #callAs(tenant: Tenant, request: Request): Promise<Reply> {
    if (!tenant.rejection || steadyClock().now() >= tenant.rejection.until) {
      try {
        return await new Call(this.#parts.provider, tenant, request).run();
      } catch (error) {
        if (!(error instanceof CredentialsError) || tenant.name === undefined) throw error;
        const named = new CredentialsError(`for the tenant ${tenant.name}, ${error.message}`);
        tenant.rejection = { error: named, until: steadyClock().now() + REJECTION_STANDS };
      }
    }
    const { error } = tenant.rejection;
    currentCall()?.mayPark?.(tenant.name!, REJECTION_STANDS, error.message);
    throw error;
  }
}

function jsonReplyOf(request: Request, reply: Reply): JsonReply {
  const { status, headers, url, body } = reply;
  return { status, headers, url, body: jsonOf(request, reply), bytes: body.length };
}
