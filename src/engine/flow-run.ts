import { isDeepStrictEqual } from 'node:util';
import type { Ending } from '../core/chunk.ts';
import { abortable } from '../core/clock.ts';
import type { QueueGauge } from '../core/component.ts';
import { kindOf } from '../core/errors.ts';
import { extend } from '../core/extend.ts';
import { getValue, keys, withPrefix } from '../core/keyspace.ts';
import { type FlowPlan, inputsOf, isPolling, type LanePlan } from '../core/plan.ts';
import { withShards } from '../core/shards.ts';
import { FlowGauge } from '../telemetry/flow-gauge.ts';
import { watchFlow } from '../telemetry/live.ts';
import { loadTracing, traceFlow } from '../telemetry/tracing.ts';
import {
  type Checkpoint,
  loadCheckpoints,
  refuseOtherDestination,
  refuseOtherSource,
  sourceMarkOf,
} from './checkpoint.ts';
import { FailurePolicy } from './failure-policy.ts';
import { FinishLine } from './finish-line.ts';
import { runLane } from './lane.ts';
import { Lease } from './lease.ts';
import { Suspects } from './replay/suspects.ts';
import type { RunContext, RunSettings } from './run-context.ts';
import { changeShape } from './shape/adopt.ts';
import { otherShape, type Shape, shapeOf } from './shape/shape.ts';
import { checkOwnShares } from './skip-limits.ts';
import { becomeSoleReader } from './sole-reader.ts';
import { tallyOf } from './tally.ts';

/** Runs the lanes of a flow, or its share of them, side by side. When one fails, the others stop. The caller owns the execution's lease. */
export class FlowRun {
  readonly #run: RunContext;
  /** As it was built, with one lane for all shards of a queue. */
  readonly #flow: FlowPlan;
  readonly #lanes: readonly LanePlan[];
  readonly #leases = new Map<string, Lease>();
  readonly #onFailure: (error: unknown) => void;
  #checkpointsAtStart: Checkpoint[] = [];

  /** `onFailure` hears of the first failure at once, while other lanes may still be finishing their work. */
  constructor(settings: RunSettings, onFailure: (error: unknown) => void) {
    this.#onFailure = onFailure;
    const { job, shownAs, share, store, clock } = settings;
    const plan = withShards((this.#flow = settings.plan));
    this.#lanes = plan.lanes.filter(({ shard }) => !share || shard?.name === share.shard);
    this.#run = extend(settings, {
      plan,
      policy: new FailurePolicy(plan),
      finishLine: new FinishLine(plan, () => checkOwnShares(plan, this.checkpoints.now)),
      gauge: new FlowGauge({
        name: { job, ...shownAs },
        plan: this.#flow,
        lanes: this.#lanes,
        catchUp: leavesShards(settings) ? () => this.#catchUp() : undefined,
        state: store.state,
        clock,
        committed: () => tallyOf(this.checkpoints.now, this.#checkpointsAtStart),
        totals: () => tallyOf(this.checkpoints.now).stages,
      }),
      suspects: new Suspects(),
      blankLanes: new Set<string>(),
      checkpoints: new Map<string, Checkpoint>(),
    });
  }

  get checkpoints(): { atStart: Checkpoint[]; now: Checkpoint[] } {
    return { atStart: this.#checkpointsAtStart, now: [...this.#run.checkpoints.values()] };
  }

  get queues(): QueueGauge[] {
    return this.#flow.lanes.flatMap(({ stages }) =>
      stages.flatMap(({ id, component }) => (component.gauge ? { name: id, ...component.gauge() } : [])),
    );
  }

  /** How much of the input had committed at these checkpoints, where each source that has begun knows its size. */
  fractionAt(checkpoints: readonly Checkpoint[]): number | undefined {
    const marks = inputsOf(this.#run.plan).map(({ id }) => sourceMarkOf(checkpoints, id));
    if (!marks.some(Boolean) || marks.some((mark) => mark && mark.fraction === undefined)) return undefined;
    return marks.reduce((sum, mark) => sum + (mark?.fraction ?? 0), 0) / marks.length;
  }

  /** Resolves with how the input ended, or with undefined if a lane stopped or failed before that. */
  async run(): Promise<Ending | undefined> {
    const { gauge, plan, drain, shared } = this.#run;
    if (shared.dryRun) return this.#runLanes();
    await loadTracing();
    return traceFlow(gauge.name, isPolling(plan) && !drain, () => this.#runLanes()).finally(watchFlow(gauge));
  }

  async #runLanes(): Promise<Ending | undefined> {
    try {
      await this.#run.outages.outlast(() => this.#adoptState(), this.#run.stopping, this.#run.gauge.trouble);
      const endings = await Promise.all(this.#lanes.map((lane) => this.#runLane(lane)));
      if (leavesShards(this.#run)) await abortable(this.#catchUp(), this.#run.signal).catch(() => {});
      if (endings.includes(undefined)) return undefined;
      return endings.includes('drained') ? 'drained' : 'complete';
    } finally {
      await Promise.all([...this.#leases.values()].map((lease) => lease.release()));
    }
  }

  async #runLane(lane: LanePlan): Promise<Ending | undefined> {
    const { share, signal } = this.#run;
    const lease = this.#leases.get(lane.name)!;
    try {
      return await runLane(this.#run, lane, lease);
    } catch (error) {
      if (kindOf(error) === 'interrupted') return undefined;
      this.#onFailure(error);
      // A worker that wakes may have stumbled over what its successor has done, and nothing else may tell it so.
      if (share)
        await abortable(lease.retake(), signal).catch((lost) => kindOf(lost) === 'elsewhere' && this.#onFailure(lost));
      return undefined;
    }
  }

  /** Learns what lanes have committed elsewhere. That counts in the instance's totals, and not as this run's work. */
  async #catchUp(): Promise<void> {
    const { store, instance, checkpoints } = this.#run;
    const isOwn = ({ lane }: Checkpoint): boolean => this.#lanes.some(({ name }) => name === lane);
    const others = (await loadCheckpoints(store.state, instance).catch(() => undefined))?.filter((one) => !isOwn(one));
    if (!others) return;
    for (const checkpoint of others) checkpoints.set(checkpoint.lane, checkpoint);
    this.#checkpointsAtStart = [...this.#checkpointsAtStart.filter(isOwn), ...others];
  }

  /** Fences the lanes that it is to run, and checks that the instance's state fits the flow as it is now. */
  async #adoptState(): Promise<void> {
    const { store, instance, share, owner, blankLanes } = this.#run;
    const shape = shapeOf(this.#flow);
    const own = this.#lanes.map(({ name }) => name);
    if (share?.shard !== undefined) this.#leases.set(share.shard, owner);
    await this.#seize(own);
    blankLanes.clear();
    if (share || (await store.state.scanKeys(withPrefix(keys.work(instance)), 1)).length > 0)
      await this.#resume(shape, own);
    else {
      await changeShape(this.#run, this.#leases, undefined, shape);
      for (const lane of own) blankLanes.add(lane);
    }
    for (const lane of this.#lanes) await becomeSoleReader(this.#run, lane, this.#leases.get(lane.name)!);
  }

  async #resume(shape: Shape, own: readonly string[]): Promise<void> {
    const { plan, store, instance, share, policy, checkpoints } = this.#run;
    const stored = await getValue<Shape>(store.state, keys.shape(instance));
    if (!isDeepStrictEqual(stored, shape)) {
      if (share?.shard !== undefined) throw otherShape();
      // No lane that the instance has had may commit while its shape changes.
      await this.#seize([...shape.lanes, ...(stored?.lanes ?? [])].filter((lane) => !own.includes(lane)));
      await changeShape(this.#run, this.#leases, stored, shape);
      for (const [lane, lease] of share ? this.#leases : []) if (!own.includes(lane)) await lease.release();
    }

    const all = await loadCheckpoints(store.state, instance);
    this.#checkpointsAtStart = share?.shard === undefined ? all : all.filter(({ lane }) => own.includes(lane));
    for (const checkpoint of this.#checkpointsAtStart) {
      checkpoints.set(checkpoint.lane, checkpoint);
      policy.reset(checkpoint);
    }
    refuseOtherSource(this.#checkpointsAtStart, plan);
    refuseOtherDestination(this.#checkpointsAtStart, plan);
  }

  async #seize(lanes: readonly string[]): Promise<void> {
    const { store, subject, owner } = this.#run;
    for (const lane of new Set(lanes)) {
      if (!this.#leases.has(lane))
        this.#leases.set(lane, new Lease(store.lanes, `${subject}/${lane}`, this.#onFailure));
      if (this.#leases.get(lane) !== owner) await this.#leases.get(lane)!.seize(owner);
    }
  }
}

/** Such a run speaks for the whole flow, and a shard only for itself. */
function leavesShards({ share }: RunSettings): boolean {
  return share !== undefined && share.shard === undefined;
}
