import { OutageError, RecordError } from 'millrace';
import { abortable, formatDuration, keepSecretInUse, steadyClock } from 'millrace/kit';
import type { Credentials } from './auth/authenticator.ts';
import { isThrottled } from './graphql.ts';
import type { Provider } from './provider.ts';
import { describe, type RawReply, type Reply, startOf } from './reply.ts';
import type { Request } from './request.ts';
import { isSuccess, NoAnswerError } from './status.ts';
import type { Tenant } from './tenants.ts';
import { nameOf } from './url.ts';

const MAX_REDIRECTS = 5;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

/** A provider that has refused every attempt for this long is treated as down. */
const LONGEST_REFUSAL = 300_000;

/** How often a request is repeated because its token was replaced while it was on its way. */
const MAX_REPLACED = 3;

/** Permits that have waited this long for one refresh would leave in a burst, so each is asked for again. */
const STALE_PERMIT = { after: 250, mostTimes: 3 };

/** Takes one call's request to its final reply: through permits, refusals for the rate, a 401 and redirects. */
export class Exchange {
  readonly #provider: Provider;
  readonly #tenant: Tenant;
  #hasRenewed = false;
  #replaced = 0;

  constructor(provider: Provider, tenant: Tenant) {
    this.#provider = provider;
    this.#tenant = tenant;
  }

  /** Resolves with nothing if the breaker keeps the request from leaving. */
  async follow(first: Request): Promise<Reply | undefined> {
    let request = first;
    let isForeign = false;
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const { url } = request;
      // It stays foreign, or another origin could choose what is asked with the credentials.
      isForeign ||= url.origin !== this.#provider.baseUrl.origin;
      const reply = await this.#send(request, isForeign, redirects > 0).catch((error: unknown) => {
        throw redirects > 0 && error instanceof NoAnswerError ? new NoAnswerError(error.message, true) : error;
      });
      const next = reply && redirected(request, reply);
      if (!next) return reply && { ...reply, url, isForeign };
      request = next;
    }
    throw new RecordError(`${nameOf(first)} is redirected more than ${MAX_REDIRECTS} times`);
  }

  async #send(request: Request, isForeign: boolean, isUnderWay: boolean): Promise<RawReply | undefined> {
    const provider = this.#provider;
    const tenant = this.#tenant;
    const { cost, signal } = request;
    // Loaded before the permit is asked for, so that the request follows its permit at once.
    await provider.transport.open();
    for (let refusals = 0, stale = 0; ;) {
      if (tenant.auth?.refreshes) await this.#credentials(signal);
      const permit = await provider.limiter.acquire({ key: tenant.name, cost, signal });
      let isMade = false;
      try {
        // Both may have changed during the wait for the permit.
        if (!isUnderWay && !tenant.breaker.enter(this)) return undefined;
        const grantedAt = steadyClock().now();
        const credentials = tenant.auth && (await this.#credentials(signal));
        const isStale = tenant.auth?.refreshes && steadyClock().now() - grantedAt > STALE_PERMIT.after;
        if (isStale && stale++ < STALE_PERMIT.mostTimes) continue;
        if (credentials) keepSecretInUse(credentials.secret);
        const ready = isForeign
          ? provider.stripped(request, credentials)
          : provider.signed(request, credentials, tenant.name);
        isMade = true;
        const reply = await provider.transport.send(ready, { onSent: () => permit.sent(), passesTrace: !isForeign });
        // The reply may repeat it, and many others may have been used since.
        if (credentials) keepSecretInUse(credentials.secret);
        const { headers } = reply;
        const status = isThrottled(request, reply) ? 429 : reply.status;
        if (permit.report({ status, headers, body: isSuccess(status) ? undefined : startOf(reply) })) {
          this.#noteRefusal(request, reply, ++refusals);
          continue;
        }
        tenant.refusedSince = undefined;
        if (status !== 401 || isForeign || !credentials || !this.#mayRenew(credentials)) return reply;
      } finally {
        if (isMade) permit.release();
        else permit.cancel();
      }
    }
  }

  #credentials(signal: AbortSignal | undefined): Promise<Credentials> {
    const asked = this.#tenant.auth!.credentials();
    return signal ? abortable(asked, signal) : asked;
  }

  #noteRefusal(request: Request, reply: RawReply, refusals: number): void {
    const now = steadyClock().now();
    const length = now - (this.#tenant.refusedSince ??= now);
    if (refusals > 1 && length > LONGEST_REFUSAL)
      throw new OutageError(`${describe(request, reply)}, and has refused every call for ${formatDuration(length)}`);
  }

  #mayRenew(credentials: Credentials): boolean {
    if (this.#hasRenewed && this.#replaced === MAX_REPLACED) return false;
    const verdict = this.#tenant.auth!.rejected(credentials);
    if (verdict === 'replaced' && this.#replaced < MAX_REPLACED) return ++this.#replaced > 0;
    if (verdict === 'final' || this.#hasRenewed) return false;
    return (this.#hasRenewed = true);
  }
}

function redirected(request: Request, { status, headers }: RawReply): Request | undefined {
  const url = REDIRECTS.has(status) && headers.location && URL.parse(headers.location.toString(), request.url.href);
  if (!url || !/^https?:$/.test(url.protocol)) return undefined;
  if (status === 303 && request.method !== 'HEAD') return { ...request, url, method: 'GET', body: undefined };
  // Browsers turn a POST into a GET after 301 and 302. That would report a write as done that never was.
  return { ...request, url };
}
