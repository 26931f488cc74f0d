import { ok } from 'node:assert';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { listExecutions, openStore } from 'millrace';
import { compete } from './support/contest.ts';
import { writeOrders } from './support/orders.ts';
import { timeFlow } from './support/programs.ts';

const COUNT = 1e6;

/** Long enough to store all messages before the first is due. */
const WAIT = 60_000;

export async function benchState(base: string): Promise<void> {
  const contender = writeOrders(base, COUNT);
  const cases = [
    ['A million delayed messages', 'bench/flows/delayed.js', 'delay-1'],
    ['A million open groups', 'bench/flows/open-groups.js', 'aggregate-1'],
  ] as const;
  for (const [title, module, stage] of cases) {
    const Millrace = contender(async (folder, env) => {
      const [finished, held] = await Promise.all([
        timeFlow(module, folder, { ...env, DUE: String(Date.now() + WAIT) }),
        heldAt(WAIT - 500, folder, stage),
      ]);
      ok(held === COUNT, `all must be held at once, but only ${held} were`);
      return finished;
    });
    await compete(base, {
      title: `${title}, due after ${WAIT / 1000} s`,
      count: COUNT,
      rounds: 1,
      contenders: { Millrace },
    });
  }
}

async function heldAt(time: number, folder: string, stage: string): Promise<number | undefined> {
  await setTimeout(time);
  const store = await openStore(join(folder, 'store.db'));
  const { value } = await listExecutions(store).next();
  await store.close();
  return value?.totals.stages[stage]?.held;
}
