import type { Clock } from '../../core/clock.ts';
import type { Origin } from '../../core/origin.ts';
import type { ParkedError } from './attendant.ts';

/** A message in a lot, as it is stored. */
export interface Stay {
  /** Without one, the message has a line to itself. */
  key: string | undefined;
  message: unknown;
  origin: Origin;
  since: number;
}

/** What memory holds of a stay: the message only from the end of its call until it leaves. */
export interface Entry {
  readonly id: number;
  isRunning: boolean;
  finished: { result: unknown; message: unknown; origin: Origin } | undefined;
}

/** The messages of one key, which are called and leave in their order. */
export class Line {
  readonly key: string | undefined;
  readonly entries: Entry[] = [];
  /** Messages that have been parked, but whose chunk is still at work. */
  expected = 0;
  running = 0;
  /** Set while it waits for something that nobody has promised. */
  stuck: { since: number; cause: ParkedError; isOverdue: boolean } | undefined;
  #cancelPause: (() => void) | undefined;

  constructor(key: string | undefined) {
    this.key = key;
  }

  /** The entry to call now, among the first `window`. A line that is stuck tries one at a time. */
  next(slots: number, window: number): Entry | undefined {
    if (this.#cancelPause || this.running >= (this.stuck ? 1 : slots)) return undefined;
    for (let index = 0; index < Math.min(window, this.entries.length); index++) {
      const entry = this.entries[index]!;
      if (!entry.isRunning && !entry.finished) return entry;
    }
    return undefined;
  }

  /** Takes the finished entries at its front. */
  takeFinished(limit: number): Entry[] {
    let count = 0;
    while (count < limit && this.entries[count]?.finished) count++;
    return this.entries.splice(0, count);
  }

  pause(clock: Clock, length: number, onEnd: () => void): void {
    this.endPause();
    this.#cancelPause = clock.setTimer(length, () => {
      this.#cancelPause = undefined;
      onEnd();
    });
  }

  endPause(): void {
    this.#cancelPause?.();
    this.#cancelPause = undefined;
  }
}
