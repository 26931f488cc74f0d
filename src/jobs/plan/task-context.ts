import { idempotencyKeyOf } from '../../core/message-context.ts';
import { outcomeOf, type PartState, unitOfStep } from './part-state.ts';
import type { PlanContext } from './plan-context.ts';
import type { TaskContext } from './plan.ts';
import type { Host } from './run-flow.ts';

export function createTaskContext({ plan, states, instance }: PlanContext, state: PartState, host: Host): TaskContext {
  return {
    step: state.name,
    ...plan.earlierThan(state.name, (name) => outcomeOf(states.get(name))),
    log: host.log,
    signal: host.stopping,
    idempotencyKey: idempotencyKeyOf('', unitOfStep(instance, state).instance),
    attempt: state.starts,
    dryRun: host.shared.dryRun !== undefined,
  };
}
