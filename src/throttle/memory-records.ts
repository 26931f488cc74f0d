import { type Clock, systemClock } from '../core/clock.ts';
import type { Records } from '../core/store.ts';

/** Records for a limiter that is used outside any flow, or on a test's clock. */
export class MemoryRecords implements Records {
  readonly #records = new Map<string, { value: string; expiresAt: number }>();
  readonly #clock: Clock;
  #sweepAt = 100;

  constructor(clock: Clock = systemClock) {
    this.#clock = clock;
  }

  async get(key: string): Promise<string | undefined> {
    return this.#records.get(key)?.value;
  }

  now(): number {
    return this.#clock.now();
  }

  async compareAndSet(
    key: string,
    expected: string | undefined,
    value: string | undefined,
    expiresAt: number,
  ): Promise<boolean> {
    if (this.#records.get(key)?.value !== expected) return false;
    if (value === undefined) this.#records.delete(key);
    else this.#records.set(key, { value, expiresAt });
    if (this.#records.size < this.#sweepAt) return true;
    for (const [each, record] of this.#records) if (record.expiresAt < this.now()) this.#records.delete(each);
    this.#sweepAt = 100 + 2 * this.#records.size;
    return true;
  }
}
