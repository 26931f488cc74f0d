import { job, startJob } from 'millrace';
import { crashingStore } from '../../src/testing/crashing-store.ts';
import { VirtualClock } from '../../src/testing/virtual-clock.ts';

/** Runs a job once for each step, crashing there, and then once more with no crash. */
export async function runThroughCrashes(definition, store, steps: number[], options = {}) {
  const clock = new VirtualClock();
  const subject = definition.build ? job({ name: 'test', ...definition }) : definition;
  const runOn = (on) => clock.runUntil(startJob(subject, { ...options, store: on, clock, grace: 0 }).finished);
  let crashes = 0;
  for (const step of steps) {
    const crashing = crashingStore(store, step);
    await runOn(crashing);
    if (crashing.hasCrashed) crashes++;
  }
  return { crashes, summary: await runOn(store) };
}

/** Calls `scenario` with step 0, 1, 2… until one doesn't crash. Returns how many did. */
export async function atEveryStep(scenario: (step: number) => Promise<number>) {
  let step = 0;
  while ((await scenario(step)) > 0) step++;
  return step;
}
