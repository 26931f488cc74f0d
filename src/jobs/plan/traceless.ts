import type { JobPlan } from './job-plan.ts';

/**
 * Whether nothing outside the store can come to depend on the job's instance before its first chunk is stored. That holds
 * for a flow from files into the store or a sink with a marker, with no hook, and no call, whose key would name the instance.
 */
export function isTracelessAtFirst({ job, onlyFlow, isPolling }: JobPlan): boolean {
  const { before, after, startLimit } = job.stepDefaults;
  if (!onlyFlow || isPolling || before || after || startLimit !== undefined) return false;
  return onlyFlow.lanes.every(
    ({ input, stages, output }) =>
      (!input || input.source.fingerprint) &&
      (!output || output.sink.readMarker) &&
      !stages.some(({ component }) => component.calls),
  );
}
