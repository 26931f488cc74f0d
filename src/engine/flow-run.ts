import { isDeepStrictEqual } from 'node:util';
import type { Ending } from '../core/chunk.ts';
import { encode } from '../core/codec.ts';
import type { QueueGauge } from '../core/component.ts';
import { kindOf } from '../core/errors.ts';
import { getValue, keys } from '../core/keyspace.ts';
import { type Checkpoint, loadCheckpoints, refuseOtherDestination, refuseOtherSource } from './checkpoint.ts';
import { Delivery } from './delivery.ts';
import { FailurePolicy } from './failure-policy.ts';
import { runLane } from './lane.ts';
import { Lease } from './lease.ts';
import type { RunContext, RunSettings } from './run-context.ts';
import { refuseHeldMessages, type Shape, shapeOf } from './shape.ts';

/** Runs all lanes of a flow side by side. When one fails, the others stop. The caller owns the execution's lease. */
export class FlowRun {
  readonly #run: RunContext;
  readonly #leases = new Map<string, Lease>();
  readonly #onFailure: (error: unknown) => void;
  #checkpointsAtStart: Checkpoint[] = [];

  /** `onFailure` hears of the first failure at once, while other lanes may still be finishing their work. */
  constructor(settings: RunSettings, onFailure: (error: unknown) => void) {
    this.#onFailure = onFailure;
    this.#run = { ...settings, policy: new FailurePolicy(settings.plan), checkpoints: new Map() };
  }

  get checkpoints(): { atStart: Checkpoint[]; now: Checkpoint[] } {
    return { atStart: this.#checkpointsAtStart, now: [...this.#run.checkpoints.values()] };
  }

  get queues(): QueueGauge[] {
    return this.#run.plan.lanes.flatMap(({ stages }) => stages.flatMap(({ component }) => component.gauge?.() ?? []));
  }

  /** Resolves with how the input ended, or with undefined if a lane stopped or failed before that. */
  async run(): Promise<Ending | undefined> {
    try {
      await this.#run.outages.outlast(() => this.#adoptState(), this.#run.stopping);
      const endings = await Promise.all(
        this.#run.plan.lanes.map((lane) =>
          runLane(this.#run, lane, this.#leases.get(lane.name)!).catch((error: unknown) => {
            if (kindOf(error) !== 'interrupted') this.#onFailure(error);
            return undefined;
          }),
        ),
      );
      return endings.at(-1);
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
    if (!isDeepStrictEqual(stored, shape)) await this.#changeShape(stored, shape);

    this.#checkpointsAtStart = await loadCheckpoints(store.state, instance);
    for (const checkpoint of this.#checkpointsAtStart) {
      checkpoints.set(checkpoint.lane, checkpoint);
      policy.reset(checkpoint);
    }
    refuseOtherSource(this.#checkpointsAtStart, plan);
    refuseOtherDestination(this.#checkpointsAtStart, plan);
  }

  async #changeShape(stored: Shape | undefined, shape: Shape): Promise<void> {
    const { plan, store, instance, signal } = this.#run;
    const { name, output } = plan.lanes.at(-1)!;
    const lease = this.#leases.get(name)!;
    if (stored) {
      // A commit in doubt may belong to another lane now, so it is settled before any lane starts.
      const [prepared] = await store.state.get([keys.prepared(instance)]);
      if (prepared !== undefined && output)
        await (await Delivery.recover(this.#run, lease, output, signal)).close(false);
      await refuseHeldMessages(store.state, instance, stored, shape);
    }
    await store.lanes.commit(lease, {
      changes: [
        [keys.shape(instance), encode(shape)],
        [keys.prepared(instance), undefined],
      ],
    });
  }
}
