import { HELD } from '../core/component.ts';
import { RefusedError } from '../core/errors.ts';
import { keys, withPrefix } from '../core/keyspace.ts';
import type { FlowPlan } from '../core/plan.ts';
import type { State } from '../core/store.ts';

/** The part of a flow that its stored messages depend on. Stages that hold none may come and go. */
export interface Shape {
  lanes: string[];
  stages: { id: string; kind: string; aggregated: readonly boolean[] }[];
}

export function shapeOf({ lanes }: FlowPlan): Shape {
  const holding = lanes
    .flatMap((lane, index) => lane.stages.slice(index === 0 ? 0 : 1))
    .filter(({ component }) => component.holds);
  return {
    lanes: lanes.map(({ name }) => name),
    stages: holding.map(({ id, component: { kind }, aggregated }) => ({ id, kind, aggregated })),
  };
}

/** Refuses to run a changed flow over messages that the stored one left on their way. */
export async function refuseHeldMessages(state: State, instance: string, stored: Shape, current: Shape): Promise<void> {
  for (const { id } of stored.stages) {
    const held = await state.scan(withPrefix(keys.stage(instance, id) + HELD), 1);
    if (held.length === 0) continue;
    const list = ({ stages }: Shape): string => stages.map((stage) => stage.id).join(', ') || 'none';
    throw new RefusedError(
      `the flow's queues, delays, splits or aggregates have changed (from ${list(stored)} to ${list(current)}), but '${id}' still holds messages. ` +
        'Finish them with the earlier flow (--drain does so for a polling job), or pass --new-instance to start over',
    );
  }
}
