/** How much of a late timer's or a short gap's quota is made up for, in milliseconds. */
export const CATCH_UP = 40;

/** After a gap this long, nothing is made up for: a pause is not followed by a burst. */
const PAUSE = 250;

/** Spaces attempts evenly. */
export class Pace {
  /** When the last attempt would have gone if all were evenly spaced, and what it cost. */
  #slot = -Infinity;
  #cost = 0;

  /** `spacing` is the time that a cost of 1 takes up. It may change at any time. */
  due(spacing: number): number {
    return this.#cost === 0 ? this.#slot : this.#slot + this.#cost * spacing;
  }

  take(now: number, cost: number, spacing: number): void {
    const due = this.due(spacing);
    this.#slot = now - due > PAUSE ? now : Math.max(due, now - CATCH_UP);
    this.#cost = cost;
  }
}
