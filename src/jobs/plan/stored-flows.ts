import type { FlowPlan } from '../../core/plan.ts';
import type { Store } from '../../core/store.ts';
import { routeResults } from '../route-results.ts';
import { type JobPlan, WHOLE_JOB } from './job-plan.ts';
import { loadPartStates, outcomeOf, type PartState, unitOfStep } from './part-state.ts';
import type { Unit } from './run-flow.ts';

/** A flow of an instance, outside any execution. */
export interface StoredFlow {
  /** Empty for a job that is one flow. */
  step: string;
  unit: Unit;
  /** Unset if the step has not begun, and for a job that is one flow. */
  state: PartState | undefined;
  /** With the outcomes that the instance has stored. It throws if one that it needs is missing. */
  build(): FlowPlan;
}

/** For each step of the plan that has a flow. */
export async function storedFlows(store: Store, plan: JobPlan, instance: Unit): Promise<StoredFlow[]> {
  const states = await loadPartStates(store.state, instance.instance);
  return plan.steps
    .filter(({ work }) => work.flow !== undefined)
    .map(({ name }) => ({
      step: name,
      unit: unitOfStep(instance, states.get(name) ?? { name, round: 0 }),
      state: name === WHOLE_JOB ? undefined : states.get(name),
      build: () =>
        routeResults(
          plan.flowOf(name, (step) => outcomeOf(states.get(step))),
          store.results,
        ),
    }));
}
