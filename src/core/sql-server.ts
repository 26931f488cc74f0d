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

/**
 * `takes` matches the query's `name=value`. Both drivers pass over a name that they don't know, and would then connect with
 * no TLS or use another schema. Most of mysql2's own settings would change the values that it reads.
 */
const SERVERS = [
  {
    scheme: /^postgres(?:ql)?:\/\//,
    kind: 'postgres',
    port: 5432,
    driver: 'pg',
    takes:
      /^(?:ssl(?:mode|rootcert|cert|key|negotiation)=.|ssl=(?:true|1|0|no-verify)$|schema=public$|(?![^=]*(?:ssl|SSL|Ssl|tls|[sS]chema|search_path)))/,
    advice: 'TLS is set by sslmode, sslrootcert, sslcert and sslkey, and a schema by options=-csearch_path=NAME',
  },
  {
    scheme: /^(?:mysql|mariadb):\/\//,
    kind: 'mysql',
    port: 3306,
    driver: 'mysql2',
    takes:
      /^(?:ssl-(?:mode|ca|cert|key)|socketPath|compress|serverPublicKey|allowPublicKeyRetrieval|enableCleartextPlugin)=./,
    advice:
      'It takes ssl-mode, ssl-ca, ssl-cert and ssl-key for TLS, and socketPath, compress, serverPublicKey, allowPublicKeyRetrieval and enableCleartextPlugin',
  },
] as const;

/** Reads a URL of PostgreSQL or MySQL without loading the driver, and keeps its password secret from now on. */
export function sqlServerAt(url: string): SqlServer | undefined {
  const server = SERVERS.find(({ scheme }) => scheme.test(url));
  if (!server) return undefined;
  const { kind, driver, takes, advice } = server;
  const parsed = URL.parse(url);
  if (!parsed || parsed.pathname.includes('@') || parsed.hash) {
    throw new RefusedError(
      `the database URL must be like ${kind}://USER:PASSWORD@HOST:PORT/DATABASE. Percent-encode any of : / ? # in the password`,
    );
  }
  keepSecret(unescape(parsed.password));
  const query = parsed.searchParams;
  keepSecret(query.get('password') ?? '');
  for (const [name, value] of query)
    if (!takes.test(`${name}=${value}`))
      throw new RefusedError(`the database URL has a setting ${name} that can't be followed. ${advice}`);
  const host = query.get(kind === 'mysql' ? 'socketPath' : 'host') ?? parsed.hostname;
  const port = query.get('port') || parsed.port || server.port;
  return {
    kind,
    url,
    location: `${kind}://${host}:${port}${parsed.pathname}`,
    withDriver: (load) => loadDriver(`${kind}://`, driver, load),
  };
}
