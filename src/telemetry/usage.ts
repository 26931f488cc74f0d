import type { LimiterGauge, LimiterUse } from '../core/waits.ts';
import { Share } from './share.ts';

/**
 * A limiter sets a stage's pace if some call waits for it nearly all of the time, or if nearly every call does. A single
 * consumer shows only the latter. Calls that merely collide, well below the limit, show neither.
 */
const NEARLY_ALWAYS = 0.85;

/** Below this share of the time, the calls that waited are in the past. */
const LATELY = 0.05;

/** How much one permit changes the share of those that have waited. */
const WEIGHT = 0.1;

/** How one stage has fared at one limiter. */
export class Usage implements LimiterUse {
  /** The one with this name that was used last. Absent if it stands for many. */
  limiter: LimiterGauge | undefined;
  permits = 0;
  waits = 0;
  waitedMs = 0;
  refusals = 0;
  waiting = 0;
  readonly #timeWaiting = new Share(performance.now());
  #permitsAwaited = 0;

  granted(): void {
    this.permits++;
    this.#permitsAwaited *= 1 - WEIGHT;
  }

  async awaited<T>(permit: Promise<T>): Promise<T> {
    const since = performance.now();
    this.waits++;
    this.waiting++;
    this.#timeWaiting.set(true, since);
    try {
      const granted = await permit;
      this.granted();
      this.#permitsAwaited += WEIGHT;
      return granted;
    } finally {
      const now = performance.now();
      this.waitedMs += now - since;
      this.#timeWaiting.set(--this.waiting > 0, now);
    }
  }

  refused(): void {
    this.refusals++;
  }

  setsPace(now: number): boolean {
    const share = this.#timeWaiting.at(now);
    return share >= NEARLY_ALWAYS || (share >= LATELY && this.#permitsAwaited >= NEARLY_ALWAYS);
  }
}
