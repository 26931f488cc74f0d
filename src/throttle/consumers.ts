import { BehaviorSubject, type Observable } from 'rxjs';
import type { Clock } from '../core/clock.ts';
import type { QueueView } from '../core/flow-view.ts';
import { nextConsumerCount, type ScalingRule } from './hysteresis.ts';

/** A quota is fully used only if someone is waiting for it nearly all of the time. */
const HELD_UP_SHARE = 0.99;

/** Messages that a throttle has taken from the queue. */
export interface Throttled {
  readonly count: number;
  /** Whether some have had their turn, and so wait only for the consumers. */
  readonly hasReady: boolean;
}

/** How many calls each stage behind a queue may run at once. It follows the queue's depth. */
export class Consumers {
  readonly #rule: ScalingRule;
  readonly #count: BehaviorSubject<number>;
  readonly #depths = new Set<() => number>();
  readonly #throttled = new Set<Throttled>();
  #cancelLook: (() => void) | undefined;
  #clock: Clock | undefined;
  #heldUpCalls = 0;
  /** Time since the last look at the queue in which a call was held up, counted up to `#countedAt`. */
  #heldUpTime = 0;
  #countedAt = 0;

  constructor(rule: ScalingRule) {
    this.#rule = rule;
    this.#count = new BehaviorSubject(rule.min);
  }

  get count(): number {
    return this.#count.value;
  }

  get changes(): Observable<number> {
    return this.#count;
  }

  gauge(): Pick<QueueView, 'consumers' | 'scaling'> {
    const { min, max, growAbove, shrinkBelow } = this.#rule;
    return { consumers: this.count, ...(min < max && { scaling: { min, max, growAbove, shrinkBelow } }) };
  }

  /** Takes 1 when a call starts to wait for a rate limit or an outage, and -1 when it goes on. */
  noteHeldUp(change: 1 | -1): void {
    this.#countHeldUpTime();
    this.#heldUpCalls += change;
  }

  /** Looks at the depth once in each cooldown, until the returned function is called. Of several, the deepest counts. */
  follow(depth: () => number, clock: Clock, onChange: (count: number) => void): () => void {
    this.#clock = clock;
    this.#depths.add(depth);
    if (this.#depths.size === 1 && this.#rule.min < this.#rule.max) this.#lookLater(clock, onChange);
    return () => {
      if (this.#depths.delete(depth) && this.#depths.size === 0) this.#cancelLook?.();
    };
  }

  /** Counts them as part of the backlog, until the returned function is called. */
  include(throttled: Throttled): () => void {
    this.#throttled.add(throttled);
    return () => void this.#throttled.delete(throttled);
  }

  #lookLater(clock: Clock, onChange: (count: number) => void): void {
    this.#countHeldUpTime();
    this.#heldUpTime = 0;
    const since = clock.now();
    this.#cancelLook = clock.setTimer(this.#rule.cooldown, () => {
      this.#countHeldUpTime();
      const heldUp = this.#heldUpTime >= (clock.now() - since) * HELD_UP_SHARE;
      const depth = Math.max(...[...this.#depths].map((depthOf) => depthOf()));
      const load = { depth, heldUp, throttled: 0 };
      for (const { count, hasReady } of this.#throttled) load[hasReady ? 'depth' : 'throttled'] += count;
      const count = nextConsumerCount(this.count, load, this.#rule);
      if (count !== this.count) {
        this.#count.next(count);
        onChange(count);
      }
      this.#lookLater(clock, onChange);
    });
  }

  #countHeldUpTime(): void {
    const now = this.#clock?.now() ?? 0;
    if (this.#heldUpCalls > 0) this.#heldUpTime += now - this.#countedAt;
    this.#countedAt = now;
  }
}
