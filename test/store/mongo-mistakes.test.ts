import { openStore } from 'millrace';
import { expect, onTestFinished, test } from 'vitest';
import { RECIPES } from '../../scripts/servers/recipes.ts';
import { Server } from '../../scripts/servers/server.ts';
import { cli } from '../support/cli.ts';
import { testStore } from '../support/flows.ts';
import { describeWith } from '../support/servers.ts';

const SOON = 'serverSelectionTimeoutMS=1500';

test.each(['hun%ter', 'hun:ter', 'hun@ter'])('a password that is not escaped is refused: %s', async (password) => {
  const { code, stderr } = await cli(['status', '--store', `mongodb://ann:${password}@127.0.0.1:1/shop`]);
  expect([code, stderr]).toEqual([2, expect.stringContaining(': / ? @ %')]);
  expect(stderr).not.toContain('hun');
});

test('a certificate that is not there is refused', async () => {
  const { code, stderr } = await cli(['status', '--store', 'mongodb://127.0.0.1:1/shop?tls=true&tlsCAFile=none.pem']);
  expect([code, stderr]).toEqual([2, expect.stringMatching(/names a file that can't be read.*none.pem/)]);
});

describeWith(
  'a MongoDB server that is set up or named wrongly',
  ['mongodb'],
  (server) => {
    test('a failed login points to authSource', async () => {
      const url = server.process.url.replace('//', '//ann:hunter22@');
      await expect(openStore(url)).rejects.toThrow(/Authentication failed\. Check the user .*authSource=admin/);
    });

    test.each(['readPreferenceTags=use:reports&readPreferenceTags=', 'maxStalenessSeconds=120'])(
      'a URL that asks for a secondary with %s reads from the primary',
      async (option) => {
        const url = await server.database();
        const store = await testStore(`${url}${url.includes('?') ? '&' : '?'}readPreference=secondary&${option}`);
        expect(await store.state.get(['key'])).toEqual([undefined]);
      },
    );

    test('a wrong name for the replica set is pointed out', async () => {
      const url = `${server.process.url}?replicaSet=other&${SOON}`;
      await expect(openStore(url)).rejects.toThrow("No server there is in the replica set 'other'");
    });

    test('a replica set that was never initiated is told how', { timeout: 300_000 }, async () => {
      const ghost = await Server.start({
        ...RECIPES.mongodb,
        ping: (port) => RECIPES['mongodb-standalone'].ping(port),
      });
      onTestFinished(() => ghost.remove());
      await expect(openStore(`${ghost.url}?${SOON}`)).rejects.toThrow('run rs.initiate()');
    });

    test('members that are out of reach under their own names are named', async () => {
      const { url, port } = server.process;
      const store = await testStore(`${url.replace('127.0.0.1', 'localhost')}?${SOON}`);
      await server.process.crash();
      await expect
        .poll(() => store.state.get(['key']).catch((error: Error) => error.message))
        .toMatch(new RegExp(`calls its members 127.0.0.1:${port}.*directConnection=true`));
      await server.process.restart();
    });
  },
  { own: true },
);
