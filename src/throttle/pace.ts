import type { Rate } from './rate.ts';

/** Calls reach a provider with uneven delays, so each window is stretched by this share, within these bounds. */
const MARGIN = { share: 0.015, least: 2, most: 250 };

/** How much of a late timer's or a short gap's quota is made up for, in milliseconds. */
const CATCH_UP = 40;

/** After a gap this long, nothing is made up for: a pause is not followed by a burst. */
const PAUSE = 250;

/** When the next permit of a rate is due: evenly spaced, and never more than `count` in any window. */
export class Pace {
  readonly #count: number;
  readonly #window: number;
  readonly #spacing: number;
  /** When the next permit would be due if all were evenly spaced. */
  #slot = -Infinity;
  /** When the last `count` permits were really given, as a ring. */
  readonly #given: number[] = [];
  #oldest = 0;

  constructor({ count, window }: Rate) {
    this.#count = count;
    this.#window = window + Math.min(Math.max(window * MARGIN.share, MARGIN.least), MARGIN.most);
    this.#spacing = this.#window / count;
  }

  get due(): number {
    return Math.max(this.#slot, (this.#given[this.#oldest] ?? -Infinity) + this.#window);
  }

  take(now: number): void {
    const slot = now - this.#slot > PAUSE ? now : Math.max(this.#slot, now - CATCH_UP);
    this.#slot = slot + this.#spacing;
    this.#given[this.#oldest] = now;
    this.#oldest = (this.#oldest + 1) % this.#count;
  }
}
