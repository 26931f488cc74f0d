import { testStore } from '../support/flows.ts';
import { describeWith } from '../support/servers.ts';
import { storeConformance } from './conformance.ts';

describeWith('the PostgreSQL store', ['postgres'], (server) => {
  storeConformance(async () => testStore(await server.database()));
});
