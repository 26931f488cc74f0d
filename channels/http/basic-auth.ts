import { unescape } from 'node:querystring';

/** The credentials in a URL as a header, because HTTP clients refuse or ignore them where they stand. */
export function basicAuthOf({ username, password }: URL): Record<string, string> {
  if (!username && !password) return {};
  return { authorization: `Basic ${Buffer.from(`${unescape(username)}:${unescape(password)}`).toString('base64')}` };
}
