import { job, startJob } from 'millrace';
import { runThroughCrashes as crashAt, VirtualClock } from 'millrace/testing';
import { isJob } from '../../src/jobs/job.ts';

export { atEveryStep } from 'millrace/testing';

/** Runs a job once for each step, crashing there, and then once more with no crash. */
export function runThroughCrashes(definition, store, steps: number[], options = {}) {
  const clock = new VirtualClock();
  const subject = isJob(definition) ? definition : job({ name: 'test', ...definition });
  return crashAt(store, steps, (on) =>
    clock.runUntil(startJob(subject, { ...options, store: on, clock, grace: 0 }).finished),
  );
}
