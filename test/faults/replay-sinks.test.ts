import { correctDeadLetter, read } from 'millrace';
import { api } from 'millrace/channels';
import { expect, test } from 'vitest';
import { listSource, range } from '../support/flows.ts';
import { serveJson } from '../support/json-server.ts';
import { mongoDatabase } from '../support/mongo-channel.ts';
import { describeWith } from '../support/servers.ts';
import { expectBalanced, jobBench } from './support.ts';

const numbered = (count: number) => read(listSource(range(count).map((n) => ({ n }))), { skip: { limit: 9 } });

test('a request that an API has refused is sent again, under a key that no other has had', async () => {
  const { url, seen } = await serveJson(({ body }) => body.includes('2') && [422]);
  const job = await jobBench('memory:', () => numbered(3).write(api({ baseUrl: url, rate: '5000/s' }).sink('/items')));
  await job.run();
  const { id } = (await job.letters())[0]!;
  expect(await job.replay()).toMatchObject({ failed: 1, problems: [{ id }] });
  await correctDeadLetter(job.store, id, { message: { n: 4 } });
  expect(await job.replay()).toMatchObject({ replayed: 1 });
  expect(seen.map(({ body }) => JSON.parse(body).n)).toEqual([1, 2, 3, 2, 4]);
  expect(new Set(seen.map(({ headers }) => headers['idempotency-key'])).size).toBe(5);
  await expectBalanced(job.store);
});

test('a sink that publishes at completion, and has no supplement, is not opened again', async () => {
  let published: unknown[] = [];
  const sink = {
    identity: 'the report',
    async openWriter({ receipt: rows = [] as unknown[] }) {
      return {
        commit: async (more) => (rows = [...rows, ...more]),
        close(complete) {
          if (complete) published = rows;
        },
      };
    },
  };
  const job = await jobBench('memory:', () =>
    numbered(2)
      .transform(({ n }) => (n === 2 ? Promise.reject(new Error('no')) : n))
      .write(sink as never),
  );
  await job.run();
  expect((await job.replay()).problems).toMatchObject([
    { outcome: 'refused', reason: expect.stringContaining('has no supplement()') },
  ]);
  expect([published, await job.letters()]).toMatchObject([[1], [{ status: 'dead' }]]);
});

describeWith('mongodb', ['mongodb'], (server) => {
  test('a collection that the job replaces keeps its documents', async () => {
    const { channel, stored } = await mongoDatabase(server, [{ n: 0 }], { validator: { n: { $ne: 2 } } });
    const job = await jobBench('memory:', () => numbered(3).write(channel.collection('items', { mode: 'replace' })));
    await job.run();
    await correctDeadLetter(job.store, (await job.letters())[0]!.id, { message: { n: 4 } });
    expect(await job.replay()).toMatchObject({ replayed: 1 });
    expect((await stored()).map(({ n }) => n).toSorted((a, b) => a - b)).toEqual([1, 3, 4]);
  });
});
