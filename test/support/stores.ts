import { describe } from 'vitest';
import { folder } from './folder.ts';
import { describeWith } from './servers.ts';

const NAMES = { postgres: 'PostgreSQL', mongodb: 'MongoDB' };

type Shared = keyof typeof NAMES;

/**
 * The same suite on each store. `newStore` gives the URL of one that is empty. A suite in which stores hardly differ names
 * fewer `servers`.
 */
export function describeStores(
  define: (newStore: () => Promise<string>, kind: 'sqlite' | Shared) => void,
  servers: Shared[] = ['postgres', 'mongodb'],
) {
  describe('on SQLite', () => {
    define(async () => folder().path('store.db'), 'sqlite');
  });
  for (const kind of servers)
    describeWith(`on ${NAMES[kind]}`, [kind], (server) => define(() => server.database(), kind));
}
