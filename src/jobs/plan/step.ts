import { RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import type { FlowPlan } from '../../core/plan.ts';
import { isJob, type Job } from '../job.ts';
import type { GivenParams } from '../params.ts';
import { flowWork, refuseUnlessFlow } from './flow-work.ts';
import type { Earlier, Step, StepSettings } from './plan.ts';
import { type StepOptions, stepOptions } from './step-options.ts';
import type { StepWork } from './step-work.ts';

/** A value, or a function that makes it from the outcomes of earlier steps. */
export type FromEarlier<T> = T | ((earlier: Earlier) => T);

export function fromEarlier<T>(given: FromEarlier<T>, { outcome, hasRun }: Earlier): T {
  return typeof given === 'function' ? (given as (earlier: Earlier) => T)({ outcome, hasRun }) : given;
}

export interface JobStepOptions extends StepOptions<undefined> {
  params?: FromEarlier<GivenParams>;
}

/** Makes a step of any kind of work. The settings have been checked with `stepOptions`. */
export function defineStep<Value>(name: string, work: StepWork<Value>, settings: StepSettings): Step<Value> {
  return { kind: 'step', name: option.name(name, "a step's name"), work, settings };
}

export const fieldsOption = option.withDefault(
  (value, label) =>
    (typeof value === 'function' ? value : option.recordOf((field) => field)(value, label)) as FromEarlier<GivenParams>,
  {},
);

const flowOptions = option.object(stepOptions);
const jobOptions = option.object({ ...stepOptions, params: fieldsOption });

/** A step that runs a flow, which resumes at its last commit. */
export function step(name: string, flow: FromEarlier<FlowPlan>, options?: StepOptions<undefined>): Step<undefined>;
/** A step that runs another job, which has its own instance and history. */
export function step(name: string, job: Job, options?: JobStepOptions): Step<undefined>;
export function step(name: string, what: FromEarlier<FlowPlan> | Job, options?: JobStepOptions): Step<undefined> {
  const label = `step('${option.name(name, 'the first argument of step()')}')`;
  if (isJob(what)) {
    const { params, ...settings } = jobOptions(options, label);
    const child = { job: what, params: (earlier: Earlier) => fromEarlier(params, earlier) };
    const run: StepWork<undefined>['run'] = async (context) => {
      await context.runJob(what, child.params(context));
      return { value: undefined };
    };
    return defineStep(name, { kind: 'job', description: what.name, child, run }, settings);
  }
  if (typeof what !== 'function') refuseUnlessFlow(what, `${label} needs a job, or`, 'has');
  else if (what.constructor.name === 'AsyncFunction')
    throw new RefusedError(`${label} needs a flow, but it has an async function. To run a function, use task()`);
  const work = flowWork((earlier) => refuseUnlessFlow(fromEarlier(what, earlier), `${label} must return`, 'returned'));
  return defineStep(name, work, flowOptions(options, label));
}
