import { basicAuth, keepSecretInUse, kindOf, messageOf } from 'millrace/kit';
import { describe, jsonOf } from '../reply.ts';
import { CredentialsError, isSuccess, isTransient, NoAnswerError } from '../status.ts';
import type { Transport } from '../transport.ts';
import { nameOf } from '../url.ts';
import type { OAuth2Settings } from './oauth2.ts';
import { reveal } from './secret.ts';

export interface Token {
  access: string;
  refresh: string | undefined;
  /** In milliseconds. Infinity if the provider doesn't say. */
  life: number;
}

/** One request to a token endpoint, as in RFC 6749 sections 4.4 and 6. It follows no redirect. */
export async function requestToken(
  settings: OAuth2Settings,
  tenant: string,
  refreshToken: string | undefined,
  transport: Transport,
): Promise<Token> {
  const { tokenUrl: url, clientId, clientSecret, clientAuth, scope, params } = settings;
  const id = await reveal(clientId, tenant, 'oauth2.clientId');
  const secret = clientSecret && (await reveal(clientSecret, tenant, 'oauth2.clientSecret'));
  if (secret) keepSecretInUse(secret);
  const inHeader = secret && clientAuth === 'basic';
  const form = new URLSearchParams({
    ...(refreshToken === undefined
      ? { grant_type: 'client_credentials' }
      : { grant_type: 'refresh_token', refresh_token: refreshToken }),
    ...(!inHeader && { client_id: id, ...(secret && { client_secret: secret }) }),
    ...(scope && { scope }),
    ...params,
  });
  const headers = {
    accept: 'application/json',
    'content-type': 'application/x-www-form-urlencoded',
    'user-agent': 'millrace',
    ...(inHeader && { authorization: basicAuth(encodeURIComponent(id), encodeURIComponent(secret)) }),
  };
  const request = { method: 'POST', url, headers, body: form.toString() } as const;
  // Whatever happens here, the call that needs the token has not left.
  const reply = await transport.send(request).catch((error: unknown) => {
    throw kindOf(error) === 'fatal' ? error : new NoAnswerError(messageOf(error), false);
  });
  if (isTransient(reply.status)) throw new NoAnswerError(describe(request, reply), false);
  if (!isSuccess(reply.status)) throw new CredentialsError(`${describe(request, reply)}. Check the credentials`);

  let fields: Record<string, unknown> = {};
  try {
    fields = { ...(jsonOf(request, reply) as object) };
  } catch {
    // The error would quote the body, which may hold tokens in another format.
  }
  const { access_token: access, refresh_token: rotated, expires_in: seconds, error } = fields;
  if (typeof access !== 'string') {
    const said = typeof error === 'string' ? `the error ${error}` : 'no access_token in JSON';
    throw new CredentialsError(`${nameOf(request)} answered ${reply.status} with ${said}. Check auth.oauth2`);
  }
  const refresh = typeof rotated === 'string' ? rotated : undefined;
  keepSecretInUse(access);
  if (refresh) keepSecretInUse(refresh);
  return { access, refresh, life: Number(seconds) > 0 ? Number(seconds) * 1000 : Infinity };
}
