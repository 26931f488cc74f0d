import { expect, test } from 'vitest';
import { cli, jsonLines } from '../support/cli.ts';
import { folder } from '../support/folder.ts';
import { geocoded, geocoding } from '../support/geocode.ts';
import { killOften } from '../support/kills.ts';
import { connectMongo, describeWith } from '../support/servers.ts';

const KILLS = 12;
const CUSTOMERS = 3000;

const PLACES = [
  { name: 'on the MongoDB store', kind: 'mongodb', flagsFor: (url) => ['--store', url] },
  {
    name: 'with --results on a standalone server',
    kind: 'mongodb-standalone',
    flagsFor: (url) => ['--store', folder().store, '--results', url],
  },
] as const;

for (const { name, kind, flagsFor } of PLACES) {
  describeWith(`geocode.ts ${name}`, [kind], (server) => {
    test(`fills a capped collection exactly through ${KILLS} kills`, { timeout: 300_000 }, async () => {
      const url = await server.database();
      const flags = flagsFor(url);
      const env = await geocoding(CUSTOMERS);
      const args = ['run', 'flows/geocode.ts', ...flags];
      await killOften(args, { env, kills: KILLS, longestLife: 600 });
      expect(await cli([...args, '--drain'], { env })).toMatchObject({ code: 0 });
      expect(jsonLines((await cli(['results', 'geocoded', ...flags])).stdout)).toEqual(geocoded(CUSTOMERS));
      await connectMongo(url, async (client) => {
        const collection = client.db().collection('geocoded');
        expect(await collection.options()).toMatchObject({ capped: true, max: 100_000 });
        expect(await collection.find({ 'original.id': 7 }).toArray()).toEqual([{ _id: 7, ...geocoded(7)[6] }]);
      });
    });
  });
}
