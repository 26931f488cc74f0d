import { setTimeout } from 'node:timers/promises';
import type { Clock } from '../core/clock.ts';
import type { Duration } from '../core/duration.ts';
import { option } from '../core/options.ts';
import { untilIdle, watchRequests } from './idleness.ts';

interface Timer {
  at: number;
  callback(): void;
}

/**
 * A clock that moves only when it is told to, so that a day's delay takes no time. It stands still while the process
 * computes, imports a module, reads or writes a file, or waits for an HTTP reply.
 */
export class VirtualClock implements Clock {
  #now: number;
  readonly #timers = new Set<Timer>();
  readonly #holds = new Set<Promise<unknown>>();

  constructor(start: Date = new Date('2030-01-01T00:00:00Z')) {
    this.#now = start.getTime();
    watchRequests();
  }

  now(): number {
    return this.#now;
  }

  setTimer(delay: number, callback: () => void): () => void {
    const timer = { at: this.#now + Math.max(0, delay), callback };
    this.#timers.add(timer);
    return () => this.#timers.delete(timer);
  }

  /** Keeps time still until the work is done. For real waits that the clock can't see, such as a database's answer. */
  hold<T>(work: Promise<T>): Promise<T> {
    const held: Promise<unknown> = Promise.allSettled([work]).then(() => this.#holds.delete(held));
    this.#holds.add(held);
    return work;
  }

  /** Moves time on, and fires each timer on the way at its own time. */
  async advance(length: Duration): Promise<void> {
    const end = this.#now + option.duration(length, 'the time to advance by');
    do await this.#settle();
    while (this.#fireNext(end));
    this.#now = end;
  }

  /** Jumps from timer to timer until the work is done. */
  async runUntil<T>(work: Promise<T>): Promise<T> {
    let isDone = false;
    void Promise.allSettled([work]).then(() => (isDone = true));
    for (;;) {
      await this.#settle(() => isDone);
      if (isDone) return work;
      // Work that nothing will ever finish must not keep the process alive.
      if (!this.#fireNext(Infinity)) await setTimeout(1, undefined, { ref: false });
    }
  }

  async #settle(isOver?: () => boolean): Promise<void> {
    await untilIdle(isOver);
    while (this.#holds.size > 0 && !isOver?.()) {
      await Promise.race([...this.#holds, setTimeout(10)]);
      await untilIdle(isOver);
    }
  }

  #fireNext(end: number): boolean {
    let next: Timer | undefined;
    for (const timer of this.#timers) if (timer.at <= end && timer.at < (next?.at ?? Infinity)) next = timer;
    if (!next) return false;
    this.#timers.delete(next);
    this.#now = next.at;
    next.callback();
    return true;
  }
}
