import type { StageContext } from '../core/component.ts';
import { keys } from '../core/keyspace.ts';
import { type Origin, pathOf, sourceKeyOf } from '../core/origin.ts';
import type { Stage } from '../core/plan.ts';
import type { Intake } from './intake.ts';
import type { RunContext } from './run-context.ts';
import { OverlaidState } from './stage-state.ts';

export interface LaneSignals {
  stopping: AbortSignal;
  signal: AbortSignal;
}

export function createStageContext(
  run: RunContext,
  { id, depth, aggregated }: Stage,
  intake: Intake,
  { stopping, signal }: LaneSignals,
): StageContext {
  return {
    id,
    depth,
    isAggregated: (partDepth) => aggregated[partDepth - 1] ?? false,
    state: new OverlaidState(run.store.state, keys.stage(run.instance, id)),
    fullName: `${run.job}/${id}`,
    shared: run.shared,
    log: run.log.child({ stage: id }),
    clock: run.clock,
    stopping,
    signal,
    wakeAt: (time) => intake.wakeAt(id, time),
    limitIntake: (room) => intake.credits.limitBy(room),
    roomChanged: intake.news.notify,
    waitOutOutage: (error, since, tries) => run.outages.waitOut(error, since, tries, stopping),
    placeOf: (origin) => placeOf(run, origin),
    idOf: (origin) =>
      [run.instance, encodeURIComponent(String(sourceKeyOf(origin)).toWellFormed()), ...pathOf(origin)].join('/'),
  };
}

export function placeOf({ plan: { input } }: RunContext, origin: Origin): string {
  const key = sourceKeyOf(origin);
  const place = input.source.place?.(key) ?? `${input.source.identity} record ${key}`;
  const path = pathOf(origin);
  return path.length === 0 ? place : `${place}, part ${path.map((index) => index + 1).join('.')}`;
}
