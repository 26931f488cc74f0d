import { deepStrictEqual } from 'node:assert';
import { join } from 'node:path';
import { MongoClient } from 'mongodb';
import { compete, type Contender } from './support/contest.ts';
import { withThrowaway } from './support/databases.ts';
import { writePayments } from './support/payments.ts';
import { projectFile, timeFlow, timeNode } from './support/programs.ts';

export function benchMongo(base: string): Promise<void> {
  return withThrowaway('mongodb', async ({ url }) => {
    const env = { INPUT: join(base, 'payments.csv'), DATABASE_URL: url };
    const [count, ids] = writePayments(env.INPUT, 1e6);
    const client = new MongoClient(url);
    const checked =
      (load: Contender): Contender =>
      async (folder) => {
        const finished = await load(folder);
        const sums = { $group: { _id: null, count: { $sum: 1 }, ids: { $sum: '$id' } } };
        deepStrictEqual(await client.db().collection('payments').aggregate([sums]).next(), { _id: null, count, ids });
        await client.db().dropDatabase();
        return finished;
      };
    const contenders = {
      'The driver alone': checked(() => timeNode([projectFile('bench/peers/mongo-driver.js')], env)),
      Millrace: checked((folder) => timeFlow('bench/flows/load-mongo.js', folder, env)),
    };
    await compete(base, { title: 'A million CSV rows into MongoDB', count: 1e6, rounds: 3, contenders }).finally(() =>
      client.close(),
    );
  });
}
