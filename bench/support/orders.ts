import { ok } from 'node:assert';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Contender } from './contest.ts';
import type { Finished } from './programs.ts';

export type OrderHandler = (folder: string, env: { INPUT: string; OUTPUT: string }) => Promise<Finished>;

/** Writes random orders as JSON Lines. Returns a maker of contenders, whose output must have each order's id once. */
export function writeOrders(base: string, count: number): (handle: OrderHandler) => Contender {
  const INPUT = join(base, 'orders.jsonl');
  const order = (id: number): string =>
    JSON.stringify({
      id,
      customer: `C${Math.floor(Math.random() * 1e6)}`,
      total: (Math.random() * 1000).toFixed(2),
      note: 'leave at the door',
    });
  writeFileSync(INPUT, Array.from({ length: count }, (_, index) => `${order(index + 1)}\n`).join(''));

  return (handle) => async (folder) => {
    const OUTPUT = join(folder, 'ids.jsonl');
    const finished = await handle(folder, { INPUT, OUTPUT });
    const ids = Float64Array.from(readFileSync(OUTPUT, 'utf8').trimEnd().split('\n'), Number).toSorted();
    ok(ids.length === count && ids.every((id, index) => id === index + 1), 'the output must have each id once');
    return finished;
  };
}
