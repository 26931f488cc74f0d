import { unescape } from 'node:querystring';
import { RefusedError } from 'millrace';
import { option, redact } from 'millrace/kit';
import type { PlacedPath } from './location.ts';
import { sftpPlace } from './sftp-place.ts';
import { fingerprintOf, type HostKey } from './sftp-session.ts';

export interface SftpOptions {
  /** The server's key: a fingerprint such as `SHA256:…`, or a line of a `.pub` or `known_hosts` file. Any of a list will do. */
  hostKey: string | readonly string[];
  /** The text of the user's private key. */
  privateKey?: string;
  passphrase?: string;
  password?: string;
}

const hostKey = option.define(
  "the server's public key, as ssh-keyscan prints it, or its fingerprint, such as 'SHA256:…'",
  (value): HostKey[] | undefined => {
    const lines = [value].flat().flatMap((text) => String(text).split('\n'));
    const keys = lines.filter((line) => !/^\s*(?:#|$)/.test(line)).map(hostKeyOf);
    return keys.length > 0 && keys.every((key) => key !== undefined) ? keys : undefined;
  },
);

/** Checked without being shown. */
const secret = option.optional(option.secret);

const sftpOptions = option.object({ hostKey, privateKey: secret, passphrase: secret, password: secret });

/** A file, a glob or a template on an SFTP server, such as `sftp://user@host/in/*.csv`, for any format. */
export function sftp(location: string | URL, options: SftpOptions): PlacedPath {
  const [, start, path] = /^(sftp:\/\/[^/]+)(\/.*)$/s.exec(String(location)) ?? [];
  const url = URL.parse(start ?? '');
  if (!url?.username || path === undefined)
    throw new RefusedError(
      `the first argument of sftp() must be like sftp://user@host/path, but it is '${redact(String(location))}'`,
    );
  const { hostKey: hostKeys, ...secrets } = sftpOptions(options, 'sftp()');
  const password = secrets.password ?? secret(unescape(url.password) || undefined, 'the password');
  if (password === undefined && secrets.privateKey === undefined)
    throw new RefusedError('sftp() needs the option privateKey or password');
  const config = {
    ...(Object.fromEntries(Object.entries({ ...secrets, password }).filter(([, value]) => value)) as object),
    host: url.hostname.replace(/^\[|\]$/g, ''),
    port: Number(url.port || 22),
    username: unescape(url.username),
  };
  // A user with no password would be masked as a token, wherever the name is shown.
  const place = sftpPlace({ name: `sftp://${url.host}`, config, hostKeys });
  return { place, path: location instanceof URL ? unescape(path) : path };
}

function hostKeyOf(line: string): HostKey | undefined {
  const [fingerprint] = /SHA256:[\w+/]{43}/.exec(line) ?? [];
  if (fingerprint) return { fingerprint };
  const [, type, key] = /^(?!\s*@).*?((?:ssh|ecdsa)-[\w-]+)\s+(AAAA[\w+/=]+)/.exec(line) ?? [];
  return type && key ? { type, fingerprint: fingerprintOf(Buffer.from(key, 'base64')) } : undefined;
}
