import type { QueueView } from '../core/flow-view.ts';
import type { FlowPlan } from '../core/plan.ts';
import { measureQueue, type SharedQueueSettings } from '../core/queue-inlet.ts';
import type { State } from '../core/store.ts';

/** A measure stands for this many milliseconds, and for this many times as long as it took. */
const FRESH = { least: 500, rests: 50 };

/** The shared queues that a flow reads or writes. Other processes change them, so they are measured in the store. */
export class SharedQueues {
  readonly #uses: { sharedAt: string; queue: SharedQueueSettings; consumers: number }[];
  readonly #state: State;
  readonly #measured = new Map<string, { depth: number; oldestAt: number | undefined }>();
  #measuring: Promise<void> | undefined;
  #staleAt = 0;

  constructor({ lanes }: FlowPlan, state: State) {
    this.#state = state;
    this.#uses = lanes.flatMap(({ input, stages }) => [
      ...(input?.source.sharedQueue ? [{ sharedAt: input.id, queue: input.source.sharedQueue, consumers: 1 }] : []),
      ...stages.flatMap(({ id, component: { sharedQueue } }) =>
        sharedQueue ? { sharedAt: id, queue: sharedQueue, consumers: 0 } : [],
      ),
    ]);
  }

  /** While the store is down, the last measures stand. */
  measure(): Promise<void> | undefined {
    if (this.#uses.length === 0 || performance.now() < this.#staleAt) return undefined;
    return (this.#measuring ??= this.#measure()
      .catch(() => {})
      .finally(() => (this.#measuring = undefined)));
  }

  views(): QueueView[] {
    return this.#uses.flatMap(({ sharedAt, queue: { name, capacity }, consumers }) => {
      const measured = this.#measured.get(name);
      if (!measured) return [];
      const oldestAge = Math.max(0, Date.now() - (measured.oldestAt ?? Infinity));
      return { name, depth: measured.depth, capacity, oldestAge, consumers, sharedAt };
    });
  }

  async #measure(): Promise<void> {
    const startedAt = performance.now();
    for (const { queue } of this.#uses) {
      const { depth, firstTime } = await measureQueue(this.#state, queue.name);
      this.#measured.set(queue.name, { depth, oldestAt: firstTime && Math.floor(firstTime / 1000) });
    }
    const now = performance.now();
    this.#staleAt = now + Math.max(FRESH.least, Math.min(10_000, (now - startedAt) * FRESH.rests));
  }
}
