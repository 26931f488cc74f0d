import type { Ending } from '../core/chunk.ts';
import { abortable } from '../core/clock.ts';
import { type FlowPlan, isPolling, type LanePlan } from '../core/plan.ts';
import { Pulse } from '../core/pulse.ts';

/** Keeps each sink from publishing until all lanes have committed their last chunk, so that a failed run publishes none. */
export class FinishLine {
  readonly #lanes: number;
  readonly #endings = new Map<string, Ending>();
  readonly #isPolling: boolean;
  readonly #crossed = new Pulse();

  readonly #beforePublishing: () => void;

  /** `beforePublishing` may throw, once all lanes have ended. */
  constructor(plan: FlowPlan, beforePublishing: () => void) {
    this.#beforePublishing = beforePublishing;
    this.#lanes = plan.lanes.length;
    this.#isPolling = isPolling(plan);
  }

  /** A lane that has ended may be tried again, to close its sink. It must read no more, as those behind it have ended too. */
  endingOf({ name }: LanePlan): Ending | undefined {
    return this.#endings.get(name);
  }

  /** Resolves with whether the lane's sink may now be told that it has all rows. */
  async cross({ name, output }: LanePlan, ending: Ending, stopping: AbortSignal): Promise<boolean> {
    this.#endings.set(name, ending);
    this.#crossed.notify();
    if (ending !== 'complete' || this.#isPolling) return false;
    while (output && this.#endings.size < this.#lanes) await abortable(this.#crossed.wait(), stopping);
    if (this.#endings.size === this.#lanes) this.#beforePublishing();
    return output !== undefined;
  }
}
