import { afterAll, beforeAll, describe, onTestFinished } from 'vitest';
import { connectMongo, createDatabase, runSql } from '../../scripts/servers/clients.ts';
import { isInstalled, type ServerKind } from '../../scripts/servers/recipes.ts';
import { Server } from '../../scripts/servers/server.ts';
import { givenUrl } from './server-check.ts';

export { connectMongo, connectSql, runSql } from '../../scripts/servers/clients.ts';

const START_WITHIN = 400_000;

export interface TestServer {
  kind: ServerKind;
  /** The URL of a new, empty database for the current test. */
  database(): Promise<string>;
  /** Only with `own`. A test that leaves it down or changed must restart it. */
  readonly process: Server;
}

/**
 * A suite that needs servers, and is skipped without them. With `own` it needs ones that it may crash or set fail points
 * on, and so takes none from the environment.
 */
export function describeWith(
  name: string,
  kinds: ServerKind[],
  define: (...servers: TestServer[]) => void,
  { own = false } = {},
) {
  const isThere = kinds.every((kind) => isInstalled(kind) || (!own && givenUrl(kind)));
  // oxlint-disable-next-line vitest/valid-title
  describe.runIf(isThere)(name, () => {
    define(...kinds.map((kind) => serverFor(kind, own ? undefined : givenUrl(kind))));
  });
}

function serverFor(kind: ServerKind, given: string | undefined): TestServer {
  let process: Server | undefined;
  beforeAll(async () => void (process = given ? undefined : await Server.start(kind)), START_WITHIN);
  afterAll(() => process?.remove(), START_WITHIN);
  return {
    kind,
    get process() {
      return process!;
    },
    async database() {
      const server = given ?? process!.url;
      const { name, url } = await createDatabase(server);
      if (given) onTestFinished(() => dropDatabase(server, name));
      return url;
    },
  };
}

async function dropDatabase(server, name) {
  if (server.startsWith('mongodb')) await connectMongo(server, (client) => client.db(name).dropDatabase());
  else await runSql(server, `DROP DATABASE ${name}${server.startsWith('postgres') ? ' WITH (FORCE)' : ''}`);
}
