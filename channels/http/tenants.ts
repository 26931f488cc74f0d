import { steadyClock } from 'millrace/kit';
import type { Authenticator } from './auth/authenticator.ts';
import { Blame } from './blame.ts';
import { Breaker } from './breaker.ts';
import type { CredentialsError } from './status.ts';

/** A tenant that has made no call for this long is forgotten. */
const IDLE = 600_000;

/** What is known of one tenant, or of the calls that name none. */
export class Tenant {
  readonly name: string | undefined;
  readonly auth: Authenticator | undefined;
  readonly breaker = new Breaker();
  readonly blame = new Blame();
  /** Since when the provider has refused every attempt for its rate. */
  refusedSince: number | undefined;
  rejection: { error: CredentialsError; until: number } | undefined;
  calls = 0;
  usedAt = 0;

  constructor(name: string | undefined, auth: Authenticator | undefined) {
    this.name = name;
    this.auth = auth;
  }
}

export class Tenants {
  readonly #tenants = new Map<string | undefined, Tenant>();
  readonly #authenticatorOf: ((tenant: string) => Authenticator) | undefined;
  #sweptAt = -Infinity;

  constructor(authenticatorOf: ((tenant: string) => Authenticator) | undefined) {
    this.#authenticatorOf = authenticatorOf;
  }

  /** The tenant is kept at least until the work ends. */
  async use<T>(name: string | undefined, work: (tenant: Tenant) => Promise<T>): Promise<T> {
    let tenant = this.#tenants.get(name);
    if (!tenant) {
      this.#forgetIdle();
      this.#tenants.set(name, (tenant = new Tenant(name, this.#authenticatorOf?.(name ?? ''))));
    }
    tenant.calls++;
    try {
      return await work(tenant);
    } finally {
      tenant.calls--;
      tenant.usedAt = steadyClock().now();
    }
  }

  #forgetIdle(): void {
    const now = steadyClock().now();
    if (now - this.#sweptAt < IDLE / 10) return;
    this.#sweptAt = now;
    for (const [name, { calls, usedAt, auth }] of this.#tenants)
      if (calls === 0 && now - usedAt > IDLE && !auth?.isIrreplaceable) this.#tenants.delete(name);
  }
}
