/** How often the server's clock is compared with this one. */
const COMPARE_EVERY = 60_000;

/** A server's clock, told from this host's without asking each time. */
export class ServerClock {
  readonly #ask: () => Promise<number>;
  /** It counts from the steady clock, so that it isn't moved when this host's is set. */
  #origin = performance.timeOrigin;
  #comparedAt = -Infinity;

  constructor(ask: () => Promise<number>) {
    this.#ask = ask;
  }

  now(): number {
    return Math.round(this.#origin + performance.now());
  }

  /** A difference that the round trip could explain is taken for none. */
  async compareIfDue(): Promise<void> {
    if (performance.now() - this.#comparedAt <= COMPARE_EVERY) return;
    const before = Date.now();
    const theirs = await this.#ask();
    const after = Date.now();
    const ahead = theirs - Math.min(after, Math.max(before, theirs));
    this.#comparedAt = performance.now();
    this.#origin = after + ahead - this.#comparedAt;
  }
}
