import { setImmediate } from 'node:timers/promises';
import type { Clock } from '../core/clock.ts';

/** How many turns of the event loop a flow gets to do what it can, before time moves on. */
const TURNS = 30;

interface Timer {
  at: number;
  callback(): void;
}

/** A clock that moves only when it is told to, so that a day's delay takes no time. */
export class VirtualClock implements Clock {
  #now: number;
  readonly #timers = new Set<Timer>();

  constructor(start: Date = new Date('2030-01-01T00:00:00Z')) {
    this.#now = start.getTime();
  }

  now(): number {
    return this.#now;
  }

  setTimer(delay: number, callback: () => void): () => void {
    const timer = { at: this.#now + Math.max(0, delay), callback };
    this.#timers.add(timer);
    return () => this.#timers.delete(timer);
  }

  /** Moves time on, and fires each timer on the way at its own time. */
  async advance(length: number): Promise<void> {
    const end = this.#now + length;
    do await settle();
    while (this.#fireNext(end));
    this.#now = end;
  }

  /** Jumps from timer to timer until the work is done. */
  async runUntil<T>(work: Promise<T>): Promise<T> {
    const done = work.then(
      () => true,
      () => true,
    );
    while (!(await Promise.race([done, settle()]))) this.#fireNext(Infinity);
    return work;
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

async function settle(): Promise<void> {
  for (let turn = 0; turn < TURNS; turn++) await setImmediate();
}
