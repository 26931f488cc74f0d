import { isDeepStrictEqual } from 'node:util';
import type { Ending } from '../core/chunk.ts';
import type { QueueGauge } from '../core/component.ts';
import { kindOf } from '../core/errors.ts';
import { getValue, keys } from '../core/keyspace.ts';
import { inputsOf, isPolling } from '../core/plan.ts';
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
import { type Shape, shapeOf } from './shape/shape.ts';
import { checkOwnShares } from './skip-limits.ts';
import { becomeSoleReader } from './sole-reader.ts';
import { tallyOf } from './tally.ts';

/** Runs all lanes of a flow side by side. When one fails, the others stop. The caller owns the execution's lease. */
export class FlowRun {
  readonly #run: RunContext;
  readonly #leases = new Map<string, Lease>();
  readonly #onFailure: (error: unknown) => void;
  #checkpointsAtStart: Checkpoint[] = [];

  /** `onFailure` hears of the first failure at once, while other lanes may still be finishing their work. */
  constructor(settings: RunSettings, onFailure: (error: unknown) => void) {
    this.#onFailure = onFailure;
    const { job, shownAs, plan, store, clock } = settings;
    this.#run = {
      ...settings,
      policy: new FailurePolicy(settings.plan),
      finishLine: new FinishLine(settings.plan, () => checkOwnShares(settings.plan, this.checkpoints.now)),
      gauge: new FlowGauge({
        name: { job, ...shownAs },
        plan,
        state: store.state,
        clock,
        committed: () => tallyOf(this.checkpoints.now, this.#checkpointsAtStart),
        totals: () => tallyOf(this.checkpoints.now).stages,
      }),
      suspects: new Suspects(),
      checkpoints: new Map(),
    };
  }

  get checkpoints(): { atStart: Checkpoint[]; now: Checkpoint[] } {
    return { atStart: this.#checkpointsAtStart, now: [...this.#run.checkpoints.values()] };
  }

  get queues(): QueueGauge[] {
    return this.#run.plan.lanes.flatMap(({ stages }) =>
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
      const endings = await Promise.all(
        this.#run.plan.lanes.map((lane) =>
          runLane(this.#run, lane, this.#leases.get(lane.name)!).catch((error: unknown) => {
            if (kindOf(error) !== 'interrupted') this.#onFailure(error);
            return undefined;
          }),
        ),
      );
      if (endings.includes(undefined)) return undefined;
      return endings.includes('drained') ? 'drained' : 'complete';
    } finally {
      await Promise.all([...this.#leases.values()].map((lease) => lease.release()));
    }
  }

  /** Fences every lane that the instance has had, and checks that its state fits the flow as it is now. */
  async #adoptState(): Promise<void> {
    const { plan, store, instance, subject, owner, policy, checkpoints } = this.#run;
    const shape = shapeOf(plan);
    const stored = await getValue<Shape>(store.state, keys.shape(instance));
    for (const lane of new Set([...shape.lanes, ...(stored?.lanes ?? [])])) {
      if (!this.#leases.has(lane))
        this.#leases.set(lane, new Lease(store.lanes, `${subject}/${lane}`, this.#onFailure));
      await this.#leases.get(lane)!.seize(owner);
    }
    if (!isDeepStrictEqual(stored, shape)) await changeShape(this.#run, this.#leases, stored, shape);

    this.#checkpointsAtStart = await loadCheckpoints(store.state, instance);
    for (const checkpoint of this.#checkpointsAtStart) {
      checkpoints.set(checkpoint.lane, checkpoint);
      policy.reset(checkpoint);
    }
    refuseOtherSource(this.#checkpointsAtStart, plan);
    refuseOtherDestination(this.#checkpointsAtStart, plan);
    for (const lane of plan.lanes) await becomeSoleReader(this.#run, lane, this.#leases.get(lane.name)!);
  }
}
