import { openStore } from 'millrace';
import { expect, test } from 'vitest';
import { cli } from '../support/cli.ts';
import { range, testStore } from '../support/flows.ts';
import { connectMongo, describeWith } from '../support/servers.ts';
import { storeConformance } from './conformance.ts';

describeWith('the MongoDB store', ['mongodb'], (server) => {
  storeConformance(async () => testStore(await server.database()));

  test('many may create it at once, and one of a newer format is refused', async () => {
    const url = await server.database();
    await Promise.all(range(5).map(() => testStore(url)));
    const changed = await connectMongo(url, (client) =>
      client
        .db()
        .collection('millrace_format')
        .updateMany({}, { $set: { version: 2 } }),
    );
    expect(changed.modifiedCount).toBe(1);
    await expect(openStore(url)).rejects.toThrow('has format version 2, but this Millrace reads only up to version 1');
  });

  test('the pieces of a long value go with it', async () => {
    const url = await server.database();
    const { lanes } = await testStore(url);
    const fence = { name: 'lane', token: (await lanes.acquire('lane', 'me', 60_000))! };
    const piecesAfter = async (value) => {
      await lanes.commit(fence, { changes: [['key', value]] });
      return connectMongo(url, (client) => client.db().collection('millrace_state').countDocuments({ pieceOf: 'key' }));
    };
    const long = 'x'.repeat(4_200_000);
    const counts: number[] = [];
    for (const value of [long, 'short', long, undefined]) counts.push(await piecesAfter(value));
    expect(counts).toEqual([2, 0, 2, 0]);
  });

  test('commands that only look create nothing', async () => {
    const url = await server.database();
    for (const args of [
      ['status', '--store'],
      ['results', 'kept', '--store'],
    ])
      expect(await cli([...args, url])).toMatchObject({
        code: 2,
        stderr: expect.stringContaining('there is no store at'),
      });
    expect(await cli(['results', 'kept', '--results', url])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("there are no results named 'kept'"),
    });
    expect(await connectMongo(url, (client) => client.db().listCollections().toArray())).toEqual([]);
  });
});
