import { OutageError, RefusedError } from 'millrace';
import { currentCall, keepSecretInUse, messageOf, option, steadyClock } from 'millrace/kit';
import { CredentialsError } from '../status.ts';
import type { Transport } from '../transport.ts';
import { urlOption } from '../url.ts';
import type { Authenticator, Credentials } from './authenticator.ts';
import { reveal, type Secret, secretOption } from './secret.ts';
import { requestToken, type Token } from './token-request.ts';

export interface OAuth2Options {
  tokenUrl: string;
  clientId: Secret;
  clientSecret?: Secret;
  /** Without it, the grant is `client_credentials`. A function is asked before each refresh. */
  refreshToken?: Secret;
  /** Saves a rotated refresh token. Neither it nor its access token is used until this has returned. */
  onRefreshToken?: (refreshToken: string, tenant: string) => unknown;
  scope?: string;
  /** More fields for the token request, such as `audience`. */
  params?: Record<string, string>;
  /** Where the client's id and secret go. Default `basic`, the header. */
  clientAuth?: 'basic' | 'body';
}

export const oauth2Options = option.object({
  tokenUrl: urlOption,
  clientId: secretOption,
  clientSecret: option.optional(secretOption),
  refreshToken: option.optional(secretOption),
  onRefreshToken: option.optional(option.function),
  scope: option.optional(option.text),
  params: option.withDefault(option.recordOf(option.text), {}),
  clientAuth: option.withDefault(option.oneOf('basic', 'body'), 'basic'),
});

export type OAuth2Settings = ReturnType<typeof oauth2Options>;

/** A token is replaced when this share of its life is left, and at most this early. */
const EARLY = { share: 0.1, most: 60_000 };

/** For this long, calls that were already waiting get the same rejection without asking again. */
const REJECTION_STANDS = 1000;

/** By execution, the refreshes that are under way. */
const underWay = new WeakMap<object, Set<Promise<unknown>>>();

/** The execution ends only after the refresh, as its process may then exit, with a rotated token not yet saved. */
function beforeTheEnd<T>(refresh: Promise<T>): Promise<T> {
  const shared = currentCall()?.shared;
  if (!shared) return refresh;
  const refreshes = underWay.get(shared) ?? new Set();
  if (!underWay.has(shared)) shared.atEnd(() => Promise.allSettled(refreshes).then(() => {}));
  underWay.set(shared, refreshes.add(refresh));
  return refresh.finally(() => refreshes.delete(refresh));
}

/** The tokens of one grant. */
export class OAuth2 implements Authenticator {
  readonly refreshes = true;
  readonly #settings: OAuth2Settings;
  readonly #tenant: string;
  readonly #transport: Transport;
  #current: { credentials: Credentials; staleAt: number } | undefined;
  /** The one refresh under way. No caller's signal ends it, because its reply may hold the only valid refresh token. */
  #refresh: Promise<Credentials> | undefined;
  /** The newest refresh token, and what the user's setting said when it was issued. */
  #rotated: { token: string; given: string; isSaved: boolean; isReadBack: boolean } | undefined;
  #rejection: { error: CredentialsError; until: number } | undefined;

  constructor(settings: OAuth2Settings, tenant: string, transport: Transport) {
    this.#settings = settings;
    this.#tenant = tenant;
    this.#transport = transport;
  }

  /** A saved token is only safe to forget once the setting has been seen to give back what was saved. */
  get isIrreplaceable(): boolean {
    return this.#rotated !== undefined && !(this.#rotated.isSaved && this.#rotated.isReadBack);
  }

  async credentials(): Promise<Credentials> {
    const now = steadyClock().now();
    if (this.#current && now < this.#current.staleAt) return this.#current.credentials;
    if (this.#rejection && now < this.#rejection.until) throw this.#rejection.error;
    return (this.#refresh ??= beforeTheEnd(this.#renew()).finally(() => (this.#refresh = undefined)));
  }

  rejected(used: Credentials): 'replaced' | 'renewable' {
    if (used !== this.#current?.credentials) return 'replaced';
    this.#current = undefined;
    return 'renewable';
  }

  async #renew(): Promise<Credentials> {
    this.#current = undefined;
    await this.#save();
    const askedAt = steadyClock().now();
    const { access, life } = await this.#request();
    await this.#save();
    const credentials: Credentials = { header: ['authorization', `Bearer ${access}`], secret: access };
    this.#current = { credentials, staleAt: askedAt + life - Math.min(life * EARLY.share, EARLY.most) };
    return credentials;
  }

  async #request(): Promise<Token> {
    const { refreshToken, onRefreshToken } = this.#settings;
    if (refreshToken && !onRefreshToken && currentCall()?.shared.dryRun)
      throw new RefusedError(
        'a dry run would spend the refresh token, and lose the new one if the provider rotates it. Save it with oauth2.onRefreshToken, or give that as () => {} if the provider never does',
      );
    const given = refreshToken && (await reveal(refreshToken, this.#tenant, 'oauth2.refreshToken'));
    // A setting that has changed is newer: another process has rotated the token, or the user has signed in again.
    const spent = this.#rotated && this.#rotated.given === given ? this.#rotated.token : given;
    if (spent) keepSecretInUse(spent);
    const token = await requestToken(this.#settings, this.#tenant, spent, this.#transport).catch((error: unknown) => {
      if (error instanceof CredentialsError) this.#rejection = { error, until: steadyClock().now() + REJECTION_STANDS };
      throw error;
    });
    if (given && token.refresh && token.refresh !== spent) {
      if (!onRefreshToken && !this.#rotated)
        currentCall()?.log.warn('the provider rotates refresh tokens. Save them with onRefreshToken, for the next run');
      this.#rotated = { token: token.refresh, given, isSaved: false, isReadBack: given === this.#rotated?.token };
    }
    return token;
  }

  async #save(): Promise<void> {
    const { onRefreshToken } = this.#settings;
    if (!onRefreshToken || this.#rotated?.isSaved !== false) return;
    try {
      await onRefreshToken(this.#rotated.token, this.#tenant);
    } catch (error) {
      // To end the process would lose the token, so the flow waits and tries again.
      throw new OutageError(`onRefreshToken could not save the new refresh token: ${messageOf(error)}`);
    }
    this.#rotated.isSaved = true;
  }
}
