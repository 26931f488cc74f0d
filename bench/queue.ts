import { compete } from './support/contest.ts';
import { writeOrders } from './support/orders.ts';
import { program, projectFile, timeFlow, timeNode, withServer } from './support/programs.ts';

const COUNT = 200_000;

export async function benchQueue(base: string): Promise<void> {
  const redis = program('redis-server');
  const contender = writeOrders(base, COUNT);
  const bullmq = contender((folder, env) =>
    withServer(
      redis,
      // Redis syncs its log once a second, as BullMQ advises. Millrace syncs each commit.
      (port) => ['--port', String(port), '--bind', '127.0.0.1', '--dir', folder, '--appendonly', 'yes', '--save', ''],
      (port) => timeNode([projectFile('bench/peers/bullmq.js')], { ...env, PORT: String(port) }),
    ),
  );
  const contenders = {
    BullMQ: bullmq,
    Millrace: contender((folder, env) => timeFlow('bench/flows/queue.js', folder, env)),
  };
  await compete(base, { title: '200,000 messages through a durable queue', count: COUNT, rounds: 3, contenders });
}
