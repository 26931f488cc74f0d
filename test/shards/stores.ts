import { describeStores } from '../support/stores.ts';
import { describeWith } from '../support/servers.ts';

export function describeEachStore(define: (newStore: () => Promise<string>, kind: string) => void) {
  describeStores(define);
  describeWith('on PostgreSQL', ['postgres'], (server) => define(() => server.database(), 'postgres'));
}
