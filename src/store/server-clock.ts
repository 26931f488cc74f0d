/** How often the server's clock is compared with this one. */
const COMPARE_EVERY = 60_000;

/** A server's clock, told from this host's without asking each time. */
export class ServerClock {
  readonly #ask: () => Promise<number>;
  /** Against `performance.now()`, which goes on evenly when this host's clock is set. */
  #ahead = Date.now() - performance.now();
  #comparedAt = -Infinity;

  constructor(ask: () => Promise<number>) {
    this.#ask = ask;
  }

  now(): number {
    return Math.floor(performance.now() + this.#ahead);
  }

  /** A difference that the round trip could explain is taken for none. */
  async compareIfDue(): Promise<void> {
    if (performance.now() - this.#comparedAt <= COMPARE_EVERY) return;
    const askedAt = performance.now();
    const theirs = await this.#ask();
    const [ours, answeredAt] = [Date.now(), performance.now()];
    const agrees = theirs <= ours && theirs >= ours - (answeredAt - askedAt) - 1;
    this.#ahead = (agrees ? ours : theirs) - answeredAt;
    this.#comparedAt = answeredAt;
  }
}
