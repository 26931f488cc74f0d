import { equal } from 'node:assert';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { compete, type Contender } from './support/contest.ts';
import { type OrderHandler, writeOrders } from './support/orders.ts';
import { projectFile, timeNode } from './support/programs.ts';

const COUNT = 1e6;
const MOST_MEGABYTES = 256;

/** Each case stores a million of something at once, or makes one thing of a million. */
export async function benchState(base: string): Promise<void> {
  const eachOnce = writeOrders(base, COUNT);
  const summed =
    (handle: OrderHandler): Contender =>
    async (folder) => {
      const OUTPUT = join(folder, 'sum.jsonl');
      const finished = await handle(folder, { INPUT: join(base, 'orders.jsonl'), OUTPUT });
      equal(readFileSync(OUTPUT, 'utf8'), `${(COUNT * (COUNT + 1)) / 2}\n`);
      return finished;
    };
  const cases = {
    'A million messages, delayed to times in no order': eachOnce(held('delayed', 'delay-1')),
    'A million open groups of a split': eachOnce(held('open-groups', 'aggregate-1')),
    'A million open keyed groups': eachOnce(held('keyed-groups')),
    'A million keys, remembered by dedupe': eachOnce(held('seen-keys')),
    'A million messages behind one gap in a sequence': eachOnce(held('resequenced')),
    'A split of a million parts, reduced': summed(held('reduced-split')),
    'A keyed group of a million parts, reduced': summed(held('reduced-key')),
  };
  for (const [title, Millrace] of Object.entries(cases))
    await compete(base, { title, count: COUNT, rounds: 1, contenders: { Millrace } });
}

/** Runs a case of bench/flows/held.js. Its delays end once `stage` holds all messages. */
function held(name: string, stage: string = ''): OrderHandler {
  return async (folder, env) => {
    const finished = await timeNode([projectFile('bench/flows/held-run.js')], {
      ...env,
      CASE: name,
      COUNT: String(COUNT),
      LEAP_WHEN_FULL: stage,
      MILLRACE_STORE: join(folder, 'store.db'),
    });
    return {
      ...finished,
      note: `(target ${MOST_MEGABYTES} MB${finished.megabytes < MOST_MEGABYTES ? '' : ', missed'})`,
    };
  };
}
