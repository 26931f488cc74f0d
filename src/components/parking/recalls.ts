import { endsByItself } from '../../core/call-scope.ts';
import { type Attendant, ParkedError } from './attendant.ts';
import type { Entry, Line } from './line.ts';

/** At most this many messages of a lot are in memory: those being called, and those that wait to leave. */
const MAX_IN_MEMORY = 10_000;

export interface RecallLimits {
  /** How many calls may run at once, not counting those that wait for their key. */
  slots: number;
  slotsPerLine: number;
  /** How far a line's calls may get ahead of its first message. */
  window: number;
}

/** One call for a message in a lot. It waits for a rate limit in place, so a function that needs many permits gets them all. */
export class Recall implements Attendant {
  readonly line: Line;
  readonly entry: Entry;
  parked: ParkedError | undefined;
  readonly #onActive: (change: 1 | -1) => void;
  #hasKey = false;
  #waits = 0;
  #isActive = true;
  #isOver = false;

  constructor(line: Line, entry: Entry, onActive: (change: 1 | -1) => void) {
    this.line = line;
    this.entry = entry;
    this.#onActive = onActive;
  }

  /** Whether its message is the next of its line to leave. */
  get isFirst(): boolean {
    return this.line.entries[0] === this.entry;
  }

  mayPark(key: string, wait: number, reason: string): void {
    if (this.#isOver) return;
    this.#hasKey = true;
    if (!endsByItself(reason)) this.parked ??= new ParkedError(key, wait, reason);
    if (this.parked) throw this.parked;
  }

  noteHeldUp(change: number): void {
    this.#waits += change;
    this.#update();
  }

  end(): void {
    this.#isOver = true;
    this.#update();
  }

  #update(): void {
    const isActive = !this.#isOver && !(this.#hasKey && this.#waits > 0);
    if (isActive === this.#isActive) return;
    this.#isActive = isActive;
    this.#onActive(isActive ? 1 : -1);
  }
}

/** Chooses which of a lot's messages are called next. Lines take turns. */
export class Recalls {
  readonly #limits: RecallLimits;
  readonly #start: (recalls: Recall[]) => void;
  readonly #turns = new Set<Line>();
  #active = 0;
  #inMemory = 0;
  #isPlanned = false;

  constructor(limits: RecallLimits, start: (recalls: Recall[]) => void) {
    this.#limits = limits;
    this.#start = start;
  }

  /** The line may have a message to call. */
  offer(line: Line): void {
    this.#turns.add(line);
    this.#plan();
  }

  /** Counts messages that leave memory, or that enter it other than by a call. */
  noteInMemory(change: number): void {
    this.#inMemory += change;
    this.#plan();
  }

  #plan(): void {
    if (this.#isPlanned || this.#turns.size === 0) return;
    this.#isPlanned = true;
    queueMicrotask(() => this.#fill());
  }

  #fill(): void {
    const { slots, slotsPerLine, window } = this.#limits;
    const recalls: Recall[] = [];
    this.#isPlanned = false;
    // A line that is served goes to the back, where this loop meets it again.
    for (const line of this.#turns) {
      if (this.#active >= slots) break;
      const entry = line.next(slotsPerLine, window);
      // The results in memory may be waiting for the very entry that is next.
      if (entry && this.#inMemory >= MAX_IN_MEMORY && !(entry === line.entries[0] && line.entries[1])) continue;
      this.#turns.delete(line);
      if (!entry) continue;
      entry.isRunning = true;
      line.running++;
      this.#active++;
      this.#inMemory++;
      this.#turns.add(line);
      recalls.push(new Recall(line, entry, this.#onActive));
    }
    if (recalls.length > 0) this.#start(recalls);
  }

  readonly #onActive = (change: 1 | -1): void => {
    this.#active += change;
    this.#plan();
  };
}
