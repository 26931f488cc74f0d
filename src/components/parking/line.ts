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
  /** Messages with the same `order` are all in one line, and are called one after another. */
  order?: string | undefined;
}

/** What memory holds of a stay: the message only from the end of its call until it leaves. */
export interface Entry {
  readonly id: number;
  readonly order: string | undefined;
  isRunning: boolean;
  finished: { result: unknown; stay: Stay } | undefined;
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
    let unfinished: Set<string | undefined> | undefined;
    for (let index = 0; index < Math.min(window, this.entries.length); index++) {
      const entry = this.entries[index]!;
      if (entry.finished) continue;
      if (!entry.isRunning && !unfinished?.has(entry.order)) return entry;
      if (entry.order !== undefined) (unfinished ??= new Set()).add(entry.order);
    }
    return undefined;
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
