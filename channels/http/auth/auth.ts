import { RefusedError } from 'millrace';
import { basicAuth, option } from 'millrace/kit';
import type { Transport } from '../transport.ts';
import type { Authenticator, Credentials } from './authenticator.ts';
import { OAuth2, type OAuth2Options, oauth2Options } from './oauth2.ts';
import { reveal, type Secret, secretOption } from './secret.ts';

export type Auth =
  | { bearer: Secret }
  | { basic: { username: Secret; password: Secret } }
  /** It goes in the header `x-api-key`, unless `header` or `query` names another place. */
  | { apiKey: Secret; header?: string; query?: string }
  | { oauth2: OAuth2Options };

const authShape = option.object({
  bearer: option.optional(secretOption),
  basic: option.optional(option.object({ username: secretOption, password: secretOption })),
  apiKey: option.optional(secretOption),
  header: option.optional(option.text),
  query: option.optional(option.text),
  oauth2: option.optional(oauth2Options),
});

export type AuthSettings = ReturnType<typeof authShape>;

export function authOption(value: unknown, label: string): AuthSettings {
  const refusal = new RefusedError(
    `${label} must be one of { bearer }, { basic }, { apiKey }, { apiKey, header }, { apiKey, query } and { oauth2 }`,
  );
  // A bare token must not be quoted.
  if (typeof value !== 'object') throw refusal;
  const auth = authShape(value, label);
  const given = Object.entries(auth).flatMap(([name, setting]) => (setting === undefined ? [] : [name]));
  if (!/^(?:bearer|basic|oauth2|apiKey(?:,header|,query)?)$/.test(given.join())) throw refusal;
  return auth;
}

/** Returns what makes each tenant's authenticator. */
export function authenticators(auth: AuthSettings, transport: Transport): (tenant: string) => Authenticator {
  const { oauth2, bearer, apiKey, basic } = auth;
  if (!oauth2) {
    const mayChange = [bearer, apiKey, basic?.username, basic?.password].some((part) => typeof part === 'function');
    return (tenant) => ({
      credentials: () => credentialsOf(auth, tenant),
      rejected: () => (mayChange ? 'renewable' : 'final'),
    });
  }
  const { clientId, clientSecret, refreshToken } = oauth2;
  const grant = refreshToken === undefined ? [clientId, clientSecret] : [refreshToken];
  if (grant.some((part) => typeof part === 'function')) return (tenant) => new OAuth2(oauth2, tenant, transport);
  // Tenants with one grant must share its tokens, or one would spend a refresh token that another has rotated.
  const shared = new OAuth2(oauth2, '', transport);
  return () => ({
    refreshes: true,
    credentials: () => shared.credentials(),
    rejected: (used) => shared.rejected(used),
  });
}

async function credentialsOf(auth: AuthSettings, tenant: string): Promise<Credentials> {
  const { bearer, apiKey, basic, query, header = 'x-api-key' } = auth;
  if (basic) {
    const username = await reveal(basic.username, tenant, 'basic.username');
    const password = await reveal(basic.password, tenant, 'basic.password');
    return { header: ['authorization', basicAuth(username, password)], secret: password || username };
  }
  if (bearer !== undefined) {
    const secret = await reveal(bearer, tenant, 'bearer');
    return { header: ['authorization', `Bearer ${secret}`], secret };
  }
  const secret = await reveal(apiKey!, tenant, 'apiKey');
  return query ? { query: [query, secret], secret } : { header: [header.toLowerCase(), secret], secret };
}
