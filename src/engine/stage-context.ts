import type { StageContext } from '../core/component.ts';
import { keys } from '../core/keyspace.ts';
import { type Origin, pathOf, sourceKeyOf } from '../core/origin.ts';
import { placeIn } from '../core/page.ts';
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
  token: number,
): StageContext {
  return {
    id,
    depth,
    isAggregated: (partDepth) => aggregated[partDepth - 1] ?? false,
    state: new OverlaidState(run.store.state, keys.stage(run.instance, id)),
    fullName: `${run.job}/${id}`,
    shared: run.shared,
    token,
    log: run.log.child({ stage: id }),
    clock: run.clock,
    stopping,
    signal,
    wakeAt: (time) => intake.wakeAt(id, time),
    limitIntake: (room) => intake.credits.limitBy(room),
    holdInput: (isFull) => intake.holdInput(id, isFull),
    isHeldBack: () => intake.isHeldBack(id),
    roomChanged: intake.news.notify,
    outageLimit: run.outages.limit,
    waitOutOutage: (error, since, tries) => run.outages.waitOut(error, since, tries, stopping),
    placeOf: (origin) => placeOf(run, origin),
    idOf: (origin) =>
      [run.instance, encodeURIComponent(String(sourceKeyOf(origin)).toWellFormed()), ...pathOf(origin)].join('/'),
  };
}

export function placeOf(run: RunContext, origin: Origin): string {
  if (typeof origin === 'object' && origin.place !== undefined) return `${placeOf(run, origin.of)}, ${origin.place}`;
  const place = placeIn(run.plan.input.source, sourceKeyOf(origin));
  const path = pathOf(origin);
  return path.length === 0 ? place : `${place}, part ${path.map((index) => index + 1).join('.')}`;
}
