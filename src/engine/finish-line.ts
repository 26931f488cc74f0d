import type { Ending } from '../core/chunk.ts';
import { abortable } from '../core/clock.ts';
import { type FlowPlan, isPolling, type LanePlan } from '../core/plan.ts';
import { Pulse } from '../core/pulse.ts';

/** Keeps each sink from publishing until all lanes have committed their last chunk, so that a failed run publishes none. */
export class FinishLine {
  readonly #running: Set<string>;
  readonly #isPolling: boolean;
  readonly #crossed = new Pulse();

  constructor(plan: FlowPlan) {
    this.#running = new Set(plan.lanes.map(({ name }) => name));
    this.#isPolling = isPolling(plan);
  }

  /** Resolves with whether the lane's sink may now be told that it has all rows. */
  async cross({ name, output }: LanePlan, ending: Ending, stopping: AbortSignal): Promise<boolean> {
    this.#running.delete(name);
    this.#crossed.notify();
    if (!output || ending !== 'complete' || this.#isPolling) return false;
    while (this.#running.size > 0) await abortable(this.#crossed.wait(), stopping);
    return true;
  }
}
