import type { Store } from '../core/store.ts';
import type { Summary } from '../jobs/summary.ts';
import { crashingStore } from './crashing-store.ts';

/** Runs a job on the store once for each step, crashing there, and then once more with no crash. */
export async function runThroughCrashes(
  store: Store,
  steps: readonly number[],
  run: (store: Store) => Promise<Summary>,
): Promise<{ crashes: number; summary: Summary }> {
  let crashes = 0;
  for (const step of steps) {
    const crashing = crashingStore(store, step);
    await run(crashing);
    if (crashing.hasCrashed) crashes++;
  }
  return { crashes, summary: await run(store) };
}

/** Calls `scenario` with step 0, 1, 2… until it reports no crash. Returns how many steps there were. */
export async function atEveryStep(scenario: (step: number) => Promise<number>): Promise<number> {
  let step = 0;
  while ((await scenario(step)) > 0) step++;
  return step;
}
