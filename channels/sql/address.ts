import { resolve } from 'node:path';
import { unescape } from 'node:querystring';
import { codeOf, keepSecret, redact, RefusedError } from 'millrace';
import type { Dialect } from './dialect.ts';

/** Where a database is. */
export interface Address {
  /** What its driver is given. */
  url: string;
  /** With no user or secret in it. */
  location: string;
  loadDialect(): Promise<Dialect>;
}

const SERVERS = [
  {
    scheme: /^postgres(?:ql)?:\/\//,
    name: 'postgres',
    port: 5432,
    driver: 'pg',
    load: () => import('./postgres/dialect.ts'),
  },
  {
    scheme: /^(?:mysql|mariadb):\/\//,
    name: 'mysql',
    port: 3306,
    driver: 'mysql2',
    load: () => import('./mysql/dialect.ts'),
  },
];

export function addressOf(url: string): Address {
  const path = /^sqlite:(?:\/\/)?(.+)$/.exec(url)?.[1];
  if (path !== undefined && path !== ':memory:') {
    const file = resolve(path);
    return { url: file, location: file, loadDialect: async () => (await import('./sqlite/dialect.ts')).dialect };
  }
  const server = SERVERS.find(({ scheme }) => scheme.test(url));
  if (!server) {
    // What is no URL may be a list of settings with a password among them.
    const given = /^[\w+.:-]*(?:\/|$)/.test(url) ? `, but it is '${redact(url)}'` : '';
    throw new RefusedError(
      `the database URL must be postgres://…, mysql://… or sqlite:PATH, with the path of a file${given}`,
    );
  }
  const parsed = URL.parse(url);
  if (!parsed || parsed.pathname.includes('@') || parsed.hash) {
    throw new RefusedError(
      `the database URL must be like ${server.name}://USER:PASSWORD@HOST:PORT/DATABASE. Percent-encode any of : / ? # in the password`,
    );
  }
  keepSecret(unescape(parsed.password));
  const host = parsed.searchParams.get('host') ?? parsed.hostname;
  return {
    url,
    location: `${server.name}://${host}:${parsed.port || server.port}${parsed.pathname}`,
    async loadDialect() {
      try {
        return (await server.load()).dialect;
      } catch (error) {
        if (codeOf(error) !== 'MODULE_NOT_FOUND') throw error;
        throw new RefusedError(`${server.name}:// needs its driver. Install it with: npm install ${server.driver}`);
      }
    },
  };
}
