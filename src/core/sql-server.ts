import { unescape } from 'node:querystring';
import { RefusedError } from './errors.ts';
import { loadDriver } from './load-driver.ts';
import { keepSecret } from './secrets.ts';

export interface SqlServer {
  readonly kind: 'postgres' | 'mysql';
  readonly url: string;
  /** With no user or secret in it. */
  readonly location: string;
  /** Loads a module that needs the driver, which users install themselves. */
  withDriver<T>(load: () => Promise<T>): Promise<T>;
}

const SERVERS = [
  { scheme: /^postgres(?:ql)?:\/\//, kind: 'postgres', port: 5432, driver: 'pg' },
  { scheme: /^(?:mysql|mariadb):\/\//, kind: 'mysql', port: 3306, driver: 'mysql2' },
] as const;

/** Reads a URL of PostgreSQL or MySQL without loading the driver, and keeps its password secret from now on. */
export function sqlServerAt(url: string): SqlServer | undefined {
  const server = SERVERS.find(({ scheme }) => scheme.test(url));
  if (!server) return undefined;
  const { kind, port, driver } = server;
  const parsed = URL.parse(url);
  if (!parsed || parsed.pathname.includes('@') || parsed.hash) {
    throw new RefusedError(
      `the database URL must be like ${kind}://USER:PASSWORD@HOST:PORT/DATABASE. Percent-encode any of : / ? # in the password`,
    );
  }
  keepSecret(unescape(parsed.password));
  keepSecret(parsed.searchParams.get('password') ?? '');
  const host = parsed.searchParams.get('host') ?? parsed.hostname;
  return {
    kind,
    url,
    location: `${kind}://${host}:${parsed.port || port}${parsed.pathname}`,
    withDriver: (load) => loadDriver(`${kind}://`, driver, load),
  };
}
