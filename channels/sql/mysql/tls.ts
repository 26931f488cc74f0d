import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { RefusedError } from 'millrace';
import { messageOf, show } from 'millrace/kit';
import type { SslOptions } from 'mysql2';

/** As MySQL's own clients have them: https://dev.mysql.com/doc/refman/8.4/en/connection-options.html#option_general_ssl-mode */
const MODES = new Map<string, SslOptions | undefined>([
  ['DISABLED', undefined],
  ['REQUIRED', { rejectUnauthorized: false }],
  ['VERIFY_CA', { rejectUnauthorized: true }],
  ['VERIFY_IDENTITY', { rejectUnauthorized: true, verifyIdentity: true }],
]);

const FILES = ['ca', 'cert', 'key'];

/** Takes the settings for TLS out of a URL, since the driver doesn't know them. */
export function splitTls(url: string): { uri: string; ssl?: SslOptions } {
  const uri = new URL(url);
  const take = (name: string): string | null => {
    const value = uri.searchParams.get(`ssl-${name}`);
    uri.searchParams.delete(`ssl-${name}`);
    return value;
  };
  const files = Object.fromEntries(FILES.flatMap((name) => fileAt(name, take(name))));
  const mode = take('mode')?.toUpperCase() ?? (Object.keys(files).length > 0 ? 'VERIFY_IDENTITY' : 'DISABLED');
  if (!MODES.has(mode))
    throw new RefusedError(`ssl-mode must be one of ${[...MODES.keys()].join(', ')}, but it is ${show(mode)}`);
  // Anybody can get a certificate from a public authority.
  if (mode === 'VERIFY_CA' && !files.ca) throw new RefusedError('ssl-mode=VERIFY_CA needs ssl-ca=PATH');
  // The driver would look for `localhost` in the certificate.
  if (mode === 'VERIFY_IDENTITY' && isIP(uri.hostname.replaceAll(/[[\]]/g, '')))
    throw new RefusedError("ssl-mode=VERIFY_IDENTITY needs the host's name. With an address, use VERIFY_CA");
  const checks = MODES.get(mode);
  return { uri: uri.href, ...(checks && { ssl: { ...checks, ...files } }) };
}

function fileAt(name: string, path: string | null): [string, Buffer][] {
  try {
    return path === null ? [] : [[name, readFileSync(path)]];
  } catch (error) {
    throw new RefusedError(`the file that ssl-${name} names can't be read: ${messageOf(error)}`);
  }
}
