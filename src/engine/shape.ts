import { isDeepStrictEqual } from 'node:util';
import { HELD } from '../core/component.ts';
import { RefusedError } from '../core/errors.ts';
import { keys, withPrefix } from '../core/keyspace.ts';
import type { FlowPlan, Stage } from '../core/plan.ts';
import type { State } from '../core/store.ts';

interface StageShape {
  id: string;
  kind: string;
  aggregated: readonly boolean[];
}

/** The part of a flow that its stored messages depend on. */
export interface Shape {
  lanes: string[];
  stages: StageShape[];
  /** Stages that may come and go, unless they have parked messages. */
  parking?: (StageShape & { isNamed: boolean })[];
}

const WAY_OUT =
  'Finish them with the earlier flow (--drain does so for a polling job), or pass --new-instance to start over';

export function shapeOf({ lanes }: FlowPlan): Shape {
  const stages = lanes.flatMap((lane) => lane.stages.slice(lane.input ? 0 : 1));
  return {
    lanes: lanes.map(({ name }) => name),
    stages: stages.filter(({ component }) => component.holds).map(stageShapeOf),
    parking: stages
      .filter(({ component }) => component.parks)
      .map((stage) => Object.assign(stageShapeOf(stage), { isNamed: stage.component.name !== undefined })),
  };
}

/** Refuses to run a changed flow over messages that the stored one left on their way. */
export async function refuseHeldMessages(state: State, instance: string, stored: Shape, current: Shape): Promise<void> {
  const holdsAny = async ({ id }: StageShape): Promise<boolean> =>
    (await state.scan(withPrefix(keys.stage(instance, id) + HELD), 1)).length > 0;
  const { stages, parking = [] } = stored;
  for (const stage of isDeepStrictEqual(stages, current.stages) ? [] : [...stages, ...parking]) {
    if (!(await holdsAny(stage))) continue;
    throw new RefusedError(
      `the flow's queues, delays, splits or aggregates have changed (from ${list(stages)} to ${list(current.stages)}), but '${stage.id}' still holds messages. ${WAY_OUT}`,
    );
  }
  for (const stage of parking) {
    if (isStillThere(stage, stored, current) || !(await holdsAny(stage))) continue;
    throw new RefusedError(
      `'${stage.id}' has parked messages, but it has been removed or moved, or can't be told from the flow's other stages. If it is still there, give it { name: '${stage.id}' }. Otherwise: ${WAY_OUT}`,
    );
  }
}

/** An id that is only an ordinal names the same stage for as long as no other such id of its kind comes or goes. */
function isStillThere({ id, kind, aggregated }: StageShape, stored: Shape, current: Shape): boolean {
  const found = current.parking?.find((stage) => stage.id === id);
  if (found?.kind !== kind || !isDeepStrictEqual(found.aggregated, aggregated)) return false;
  const unnamed = ({ parking = [] }: Shape): string =>
    list(parking.filter((stage) => stage.kind === kind && (!stage.isNamed || stage.id === id)));
  return found.isNamed || unnamed(stored) === unnamed(current);
}

function stageShapeOf({ id, component: { kind }, aggregated }: Stage): StageShape {
  return { id, kind, aggregated };
}

function list(stages: StageShape[]): string {
  return stages.map(({ id }) => id).join(', ') || 'none';
}
