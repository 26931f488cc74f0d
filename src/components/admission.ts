import type PQueue from 'p-queue';

/** This many tasks wait in the pool beyond those that would refill each slot. */
const SPARE = 16;

interface Series {
  next: number;
  end: number;
  unfinished: number;
  work: (index: number) => Promise<void>;
  resolve: () => void;
}

/**
 * Gives a pool its tasks in order, each shortly before its turn. A waiting task is several objects, and those of whole
 * chunks would live long enough for the garbage collector to take more time than the calls.
 */
export class Admission {
  readonly #pool: PQueue;
  readonly #waiting: Series[] = [];

  constructor(pool: PQueue) {
    this.#pool = pool;
  }

  /** Whether the pool has been given all. */
  get isEmpty(): boolean {
    return this.#waiting.length === 0;
  }

  /** Runs `work`, which must not fail, for each index from `start` up to `end`, which is higher. */
  run(start: number, end: number, work: Series['work']): Promise<void> {
    return new Promise((resolve) => {
      this.#waiting.push({ next: start, end, unfinished: end - start, work, resolve });
      this.refill();
    });
  }

  /** Call it when the pool has grown. */
  refill(): void {
    const pool = this.#pool;
    while (!this.isEmpty && !pool.isPaused && pool.size < pool.concurrency + SPARE) {
      const series = this.#waiting[0]!;
      const index = series.next++;
      if (series.next === series.end) this.#waiting.shift();
      void pool.add(() => series.work(index)).then(() => this.#finish(series));
    }
  }

  #finish(series: Series): void {
    if (--series.unfinished === 0) series.resolve();
    this.refill();
  }
}
