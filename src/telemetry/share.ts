/** What happened this many milliseconds ago counts about a third. */
const MEMORY = 1500;

/** For what share of the recent past something has been so. It needs no timer, and does work only when that changes. */
export class Share {
  readonly #startedAt: number;
  #isOn = false;
  #value = 0;
  #changedAt: number;

  constructor(now: number) {
    this.#startedAt = this.#changedAt = now;
  }

  set(isOn: boolean, now: number): void {
    if (isOn === this.#isOn) return;
    this.#value = this.#faded(now);
    this.#changedAt = now;
    this.#isOn = isOn;
  }

  /** From 0 to 1. The time before it was made doesn't count. */
  at(now: number): number {
    const known = 1 - Math.exp((this.#startedAt - now) / MEMORY);
    return known > 0 ? Math.min(1, this.#faded(now) / known) : 0;
  }

  #faded(now: number): number {
    const target = Number(this.#isOn);
    return target + (this.#value - target) * Math.exp((this.#changedAt - now) / MEMORY);
  }
}
