import { FatalError, InterruptedError, RefusedError, RunningElsewhereError } from '../../core/errors.ts';
import type { Execution, ExecutionOptions } from '../execution.ts';
import type { Job } from '../job.ts';
import type { GivenParams } from '../params.ts';
import type { CallingStep, RunningJob } from './plan-context.ts';
import type { Trial } from './step-work.ts';

export interface ChildSettings {
  job: Job;
  params: GivenParams;
  step: CallingStep;
  /** Those of the job that has the step. */
  options: ExecutionOptions;
  trial: Trial | undefined;
  isAnew: boolean;
  launch: (job: Job, options: ExecutionOptions) => Execution;
}

const ERRORS = { refused: RefusedError, 'running-elsewhere': RunningElsewhereError, failed: FatalError };

/** Runs a job as a step. Its instance names the step, so that a step which is tried again never starts a second one. */
export function runChild({ job, params, step, options, trial, isAnew, launch }: ChildSettings): RunningJob {
  const { host, unit } = step.context;
  const { stopping, signal, clock, grace } = host;
  const execution = launch(trial ? { ...job, trial: within(trial, step.name) } : job, {
    ...(options.log && { log: options.log }),
    params,
    clock,
    grace,
    scheduledAt: options.scheduledAt,
    dryRun: options.dryRun,
    newInstance: isAnew || step.isRepeated,
    sameInstance: ({ startedBy }) => startedBy === unit.instance,
    parent: { step: unit.instance, depth: (options.parent?.depth ?? 0) + 1, locks: step.locks, stopping, signal },
  });
  const ended = execution.finished.then(({ status, error, completedBefore }) => {
    if (completedBefore) host.log.info(`${job.name} had completed before`);
    if (status === 'stopped') throw new InterruptedError(`${job.name} has stopped`);
    if (status !== 'completed' && status !== 'drained') throw new ERRORS[status](error!.message);
  });
  return { ended, progress: () => execution.progress(), totals: () => ({ ...execution.totals(), stages: {} }) };
}

export function pathOf(outer: string, inner: string): string {
  return outer && inner ? `${outer}/${inner}` : outer || inner;
}

function within(trial: Trial, outer: string): Trial {
  return {
    rewrite: (flow, path) => trial.rewrite(flow, pathOf(outer, path)),
    run: (step, context, path) => trial.run?.(step, context, pathOf(outer, path)) ?? step.work.run(context),
    beforeOutcome: (path) => trial.beforeOutcome?.(pathOf(outer, path)),
    call: (what, path, call) => (trial.call ? trial.call(what, pathOf(outer, path), call) : call()),
  };
}
