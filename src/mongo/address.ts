import { unescape } from 'node:querystring';
import { RefusedError } from '../core/errors.ts';
import { keepSecret } from '../core/secrets.ts';
import { show } from '../core/show.ts';

export interface MongoAddress {
  readonly url: string;
  readonly database: string;
  /** The hosts and the database, with no secret, and the same however the URL orders its hosts and options. */
  readonly location: string;
}

/** `new URL` can't read a list of hosts. */
const PARTS = /^(mongodb(?:\+srv)?):\/\/(?:[^:/?@]*(?::([^/?@]*))?@)?([^/?@]+)(?:\/([^/?@]*))?(?:\?.*)?$/;

/** With a `?` in the password, the user and the password's start would be taken for a host and its port, and shown. */
const HOST = /^(?:\[[^\]]{1,100}\]|[^:]{1,1000})(?::\d{1,5})?$/;

export function isMongoUrl(url: string): boolean {
  return /^mongodb(?:\+srv)?:/.test(url);
}

/** Reads a URL without loading the driver, and keeps its password secret from now on. */
export function mongoAddress(url: string, defaultDatabase?: string): MongoAddress {
  const [, scheme, password = '', hosts, path] = PARTS.exec(url) ?? [];
  if (!hosts?.split(',').every((host) => HOST.test(host))) {
    // In a URL that can't be read, the password may end at any `@`.
    const shown = show(url.replace(/(?<=^[\w+]+:\/\/|^(?![\w+]+:\/\/)).*@/s, '***@'));
    throw new RefusedError(
      `a MongoDB URL must be like mongodb://host:27017/database, with any of : / ? @ % in a password escaped, but it is ${shown}`,
    );
  }
  keepSecret(password);
  keepSecret(unescape(password));
  const server = `${scheme}://${hosts.toLowerCase().split(',').toSorted().join(',')}`;
  const database = path ? unescape(path) : defaultDatabase;
  if (!database) throw new RefusedError(`the URL ${show(server)} names no database. Add one, such as /shop`);
  return { url, database, location: `${server}/${database}` };
}
