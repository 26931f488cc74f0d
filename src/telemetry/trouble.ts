import type { Wait } from '../core/flow-view.ts';

/** A try that follows a wait is given this long to fail, before the trouble counts as over. */
const LINGER = 1000;

/** An outage or a pause, through its waits and the tries between them. */
export class Trouble {
  #last: Wait | undefined;
  #waits = 0;
  #overAt = 0;

  at(now: number): Wait | undefined {
    return this.#waits > 0 || now < this.#overAt ? this.#last : undefined;
  }

  async troubled<T>(trouble: Wait, wait: Promise<T>): Promise<T> {
    const earlier = this.at(performance.now());
    const since = earlier?.kind === trouble.kind ? earlier.since : undefined;
    this.#last = since === undefined ? trouble : { ...trouble, since: Math.min(since, trouble.since ?? since) };
    this.#waits++;
    try {
      return await wait;
    } finally {
      this.#waits--;
      this.#overAt = performance.now() + LINGER;
    }
  }
}
