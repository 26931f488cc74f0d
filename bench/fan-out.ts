import { ok } from 'node:assert';
import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { openStore } from 'millrace';
import { compete, type Contender } from './support/contest.ts';
import { writeOrders } from './support/orders.ts';
import { projectFile, timeFlow, timeNode } from './support/programs.ts';

const COUNT = 1e6;

export async function benchFanOut(base: string): Promise<void> {
  const contender = writeOrders(base, COUNT);
  const pattern = (PATTERN: string, branches: number): Contender =>
    contender(async (folder, env) => {
      const finished = await timeFlow('bench/flows/fan-out.js', folder, { ...env, PATTERN });
      for (let branch = 1; branch <= branches; branch++) {
        const ids = readFileSync(`${env.OUTPUT}.${branch}`);
        if (PATTERN === 'route') appendFileSync(env.OUTPUT, ids);
        else ok(ids.equals(readFileSync(env.OUTPUT)), 'each branch must get all messages');
      }
      return finished;
    });
  const contenders = {
    'One sink': pattern('chain', 0),
    'A tap': pattern('tap', 1),
    'A route to three': pattern('route', 2),
    'A multicast to three': pattern('multicast', 2),
  };
  await compete(base, { title: 'A million messages from a file to files', count: COUNT, rounds: 3, contenders });
}

export async function benchSharedQueue(base: string): Promise<void> {
  const contender = writeOrders(base, COUNT);
  const filledBy = (role: string): Contender =>
    contender(async (folder, env) => {
      const settings = { ...env, COUNT: String(COUNT), MILLRACE_STORE: join(folder, 'store.db') };
      await (await openStore(settings.MILLRACE_STORE)).close();
      const [reader] = await Promise.all(
        ['reader', role].map((ROLE) => timeNode([projectFile('bench/flows/shared-queue.js')], { ...settings, ROLE })),
      );
      return reader!;
    });
  await compete(base, {
    title: 'A million messages through a shared queue, between two processes',
    count: COUNT,
    rounds: 3,
    contenders: { 'From a job': filledBy('job'), 'From 1,000 concurrent sends': filledBy('sender') },
  });
}
