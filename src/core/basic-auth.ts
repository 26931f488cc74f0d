import { unescape } from 'node:querystring';
import { keepSecretInUse } from './secrets.ts';

/** The value of an `authorization` header. */
export function basicAuth(username: string, password: string): string {
  const encoded = Buffer.from(`${username}:${password}`).toString('base64');
  // With no password, the user is the secret.
  keepSecretInUse(password || username);
  keepSecretInUse(encoded);
  return `Basic ${encoded}`;
}

/** The credentials in a URL as a header, because HTTP clients refuse or ignore them where they stand. */
export function basicAuthOf({ username, password }: URL): Record<string, string> {
  return username || password ? { authorization: basicAuth(unescape(username), unescape(password)) } : {};
}
