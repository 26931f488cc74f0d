import type { Duration, SourceChange, SourceKey } from 'millrace';
import { option } from 'millrace/kit';
import { lastMarkOf, type Mark, type MarkedRows, type OrderedRows } from './ordered-rows.ts';
import type { RecentKeys } from './recent-keys.ts';

export interface LookBackOptions {
  /** For how long after a poll has passed a row's place the row may still commit. Default `10m`. */
  time?: Duration;
  /** How many rows may have been read past that place by then. Default 100,000. Their keys are kept in memory. */
  rows?: number;
}

export const lookBackOptions = option.object({
  time: option.withDefault(option.duration, '10m'),
  rows: option.withDefault(option.wholeNumber(1), 100_000),
});

export type LookBackLimits = ReturnType<typeof lookBackOptions>;

const MARKS_AT_ONCE = 10_000;

/** Sweeps take at most one part in this many of a poller's time. */
const DUTY = 10;

/** Sweeps that take less than this many milliseconds are made at each poll. */
const CHEAP_SWEEP = 20;

/** A backlog has the oldest keys swept when it has added this share to them. */
const SLACK = 1.25;

interface Sweep {
  after: Mark | undefined;
  upTo: Mark;
  /** How many segments of the recent keys may be forgotten once it is done. */
  settles: number;
  isWhole: boolean;
  startedAt: number;
}

/**
 * Finds rows that have committed behind the cursor. A sweep compares the keys that the database has between the floor and
 * the cursor with those that were delivered. The floor rises only over what a sweep has just seen, so a row that commits
 * in time is found even if the poller was down for long.
 */
export class LookBack<T> {
  /** Rows up to here are no longer looked for. */
  floor: Mark | undefined;
  readonly #source: OrderedRows<T>;
  readonly #recent: RecentKeys;
  readonly #limits: LookBackLimits;
  #sweep: Sweep | undefined;
  #nextWholeAt = 0;

  constructor(source: OrderedRows<T>, recent: RecentKeys, limits: LookBackLimits, floor: Mark | undefined) {
    this.#source = source;
    this.#recent = recent;
    this.#limits = limits;
    this.floor = floor;
  }

  /** Late rows, or none once a sweep is done or if none is due. `isCaughtUp` says that there is nothing else to do. */
  async find(cursor: Mark, max: number, isCaughtUp: boolean): Promise<MarkedRows<T> | undefined> {
    const sweep = (this.#sweep ??= this.#plan(cursor, isCaughtUp));
    if (!sweep) return undefined;
    for (;;) {
      const { marks, keys } = await this.#source.marks(sweep, MARKS_AT_ONCE);
      const firstLate = keys.findIndex((key) => !this.#recent.has(key));
      sweep.after = (firstLate === -1 ? marks.at(-1) : marks[firstLate - 1]) ?? sweep.after;
      if (firstLate !== -1) {
        const found = await this.#source.rows(sweep, max);
        sweep.after = lastMarkOf(found) ?? sweep.upTo;
        const late = this.#unseen(found);
        if (late.keys.length > 0) return late;
      } else if (marks.length < MARKS_AT_ONCE) {
        return this.#finish(sweep);
      }
    }
  }

  /** Notes a page, which may be empty, and returns what must commit with it. */
  delivered(keys: SourceKey[], cursor: Mark): SourceChange[] {
    if (keys.length > 0) this.#recent.add(keys, cursor, Date.now());
    return this.#recent.takeChanges();
  }

  #plan(cursor: Mark, isCaughtUp: boolean): Sweep | undefined {
    const { time, rows } = this.#limits;
    const startedAt = performance.now();
    const isWhole = isCaughtUp && startedAt >= this.#nextWholeAt;
    if (!isWhole && this.#recent.size < rows * SLACK) return undefined;
    const settles = this.#recent.countSettled(Date.now() - time, rows);
    if (!isWhole && settles === 0) return undefined;
    return {
      after: this.floor,
      upTo: isWhole ? cursor : this.#recent.cursorAfter(settles),
      settles,
      isWhole,
      startedAt,
    };
  }

  #finish({ settles, isWhole, startedAt }: Sweep): undefined {
    if (settles > 0) this.floor = this.#recent.cursorAfter(settles);
    this.#recent.forget(settles);
    const took = performance.now() - startedAt;
    if (isWhole && took > CHEAP_SWEEP) this.#nextWholeAt = startedAt + took * DUTY;
    this.#sweep = undefined;
  }

  #unseen({ values, marks, keys, bytes }: MarkedRows<T>): MarkedRows<T> {
    const isLate = (_: unknown, index: number): boolean => !this.#recent.has(keys[index]!);
    return { values: values.filter(isLate), marks: marks.filter(isLate), keys: keys.filter(isLate), bytes };
  }
}
