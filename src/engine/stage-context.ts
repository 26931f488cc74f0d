import type { StageContext } from '../core/component.ts';
import { keys } from '../core/keyspace.ts';
import type { LanePlan, Stage } from '../core/plan.ts';
import { instanceOfShard } from '../core/shards.ts';
import type { LaneGauge } from '../telemetry/lane-gauge.ts';
import type { StageGauge } from '../telemetry/stage-gauge.ts';
import type { Intake } from './intake.ts';
import { idOf, locate, placeOf } from './places.ts';
import type { RunContext } from './run-context.ts';
import { OverlaidState } from './stage-state.ts';

export interface LaneSignals {
  stopping: AbortSignal;
  signal: AbortSignal;
}

export function createStageContext(
  run: RunContext,
  { shard, after }: LanePlan,
  { id, component, depth, aggregated, isCaught = false, outlets }: Stage,
  intake: Intake,
  { stopping, signal }: LaneSignals,
  token: number,
  gauges: { lane: LaneGauge; stage: StageGauge },
): StageContext {
  const prefix = keys.stage(instanceOfShard(run.instance, component.kind === 'queue' ? 0 : shard?.index), id);
  return {
    id,
    depth,
    isAggregated: (partDepth) => aggregated[partDepth - 1] ?? false,
    isCaught,
    outlets,
    state: new OverlaidState(run.store.state, prefix),
    shard,
    feeders: after.length,
    spread: run.share && { name: prefix, committed: new OverlaidState(run.store.state, prefix) },
    fullName: `${run.job}/${id}`,
    shared: run.shared,
    waits: gauges.stage,
    token,
    log: run.log.child({ stage: id }),
    clock: run.clock,
    stopping,
    signal,
    wakeAt: (time) => intake.wakeAt(id, time),
    limitIntake: (room) => intake.credits.limitBy(room, gauges.stage),
    holdInput(isFull) {
      intake.holdInput(id, isFull);
      gauges.lane.holdsInput(gauges.stage, isFull);
    },
    isHeldBack: () => intake.isHeldBack(id),
    roomChanged: intake.news.notify,
    outageLimit: run.outages.limit,
    waitOutOutage: (error, since, tries) => run.outages.waitOut(error, since, tries, stopping, gauges.stage),
    placeOf: (origin) => placeOf(run.plan, origin),
    locate: (origin) => locate(run.plan, origin),
    idOf: (origin) => idOf(run.instance, origin),
  };
}
