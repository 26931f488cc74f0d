import { compete, type Contender } from './support/contest.ts';
import { writeOrders } from './support/orders.ts';
import { timeFlow } from './support/programs.ts';

const CASES = [
  { count: 10_000, names: 250, times: 1.7 },
  { count: 100_000, names: 25, times: undefined },
];

export async function benchThreads(base: string): Promise<void> {
  for (const { count, names, times } of CASES) {
    const contender = writeOrders(base, count);
    const on = (threads: number): Contender =>
      contender((folder, env) =>
        timeFlow('bench/flows/threads.js', folder, { ...env, NAMES: String(names), THREADS: String(threads) }),
      );
    await compete(base, {
      title: `${count.toLocaleString('en')} orders, each compared with ${names} names by edit distance`,
      count,
      rounds: 3,
      contenders: { 'No threads': on(0), 'Two threads': on(2) },
      targets: times === undefined ? [] : [['Two threads', times, 'No threads']],
    });
  }
}
