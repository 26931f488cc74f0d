/** Replies have stalled if none has come for so many of their usual gaps and these milliseconds, up to a longest time. */
const STALL = { gaps: 4, least: 3, most: 250 };

/**
 * Decides from when a call's window counts. A provider or network that stalls counts the calls of that time late, by more
 * than a window's margin. It sends no replies either, so calls that leave in an unusual silence count from its end.
 */
export class Departures {
  /** The longest silence that is no stall. */
  readonly #usual: number;
  #heardAt = -Infinity;
  #unheard: { at: number; count: (at: number) => void }[] = [];

  /** `spacing` is the time between calls at the full rate, or Infinity if there are no replies to go by. */
  constructor(spacing: number) {
    this.#usual = STALL.least + STALL.gaps * spacing;
  }

  left(now: number, count: (at: number) => void): void {
    if (now - this.#heardAt + this.#usual < STALL.most) this.#unheard.push({ at: now, count });
    else count(now);
  }

  /** An attempt has ended. */
  heard(now: number): void {
    this.#heardAt = now;
    this.#count(now);
  }

  /** A longer silence is that of slow replies. */
  expire(now: number): void {
    if (now - this.#heardAt > STALL.most) this.#count(-Infinity);
  }

  #count(heardAt: number): void {
    for (const { at, count } of this.#unheard) count(Math.max(at, heardAt - this.#usual));
    this.#unheard = [];
  }
}
