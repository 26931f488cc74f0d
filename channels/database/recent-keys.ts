import type { SourceChange, SourceKey, SourceState } from 'millrace';
import { toJson } from 'millrace/kit';
import { sortable } from '../sortable.ts';
import type { Mark } from './ordered-rows.ts';

const PREFIX = 'recent/';

/** The keys of one page. */
interface Segment {
  id: number;
  readAt: number;
  /** Where the cursor stood after the page. */
  cursor: Mark;
  keys: SourceKey[];
}

/** The keys of the rows that a poll has lately delivered. Each page's keys commit with it, in the source's state. */
export class RecentKeys {
  /** Oldest first. */
  readonly #segments: Segment[] = [];
  /** The newest segment that has each key. */
  readonly #keys = new Map<SourceKey, number>();
  #changes: SourceChange[] = [];

  static async load(state: SourceState): Promise<RecentKeys> {
    const recent = new RecentKeys();
    for await (const segment of state.values<Segment>(PREFIX)) recent.#keep(segment);
    return recent;
  }

  get size(): number {
    return this.#keys.size;
  }

  has(key: SourceKey): boolean {
    return this.#keys.has(key);
  }

  add(keys: SourceKey[], cursor: Mark, readAt: number): void {
    const segment = { id: (this.#segments.at(-1)?.id ?? 0) + 1, readAt, cursor, keys };
    this.#keep(segment);
    this.#changes.push([keyOf(segment), segment]);
  }

  /**
   * How many of the oldest segments are no longer needed: those whose cursor value had been passed by `time`, and those
   * without which `mostKeys` remain. The newest always stays.
   */
  countSettled(time: number, mostKeys: number): number {
    const segments = this.#segments;
    const valueAt = (index: number): string => toJson(segments[index]!.cursor[0]);
    const lastOld = segments.findLastIndex(({ readAt }) => readAt <= time);
    let byTime = Math.max(0, lastOld);
    while (byTime > 0 && valueAt(byTime - 1) === valueAt(lastOld)) byTime--;
    let bySize = 0;
    for (let left = this.size; bySize < segments.length - 1; bySize++) {
      left -= segments[bySize]!.keys.length;
      if (left < mostKeys) break;
    }
    return Math.max(byTime, bySize);
  }

  /** Where the cursor stood after the oldest `count` segments. */
  cursorAfter(count: number): Mark {
    return this.#segments[count - 1]!.cursor;
  }

  forget(count: number): void {
    for (const segment of this.#segments.splice(0, count)) {
      for (const key of segment.keys) if (this.#keys.get(key) === segment.id) this.#keys.delete(key);
      this.#changes.push([keyOf(segment), undefined]);
    }
  }

  /** What has changed since the last call. */
  takeChanges(): SourceChange[] {
    return this.#changes.splice(0);
  }

  #keep(segment: Segment): void {
    this.#segments.push(segment);
    for (const key of segment.keys) this.#keys.set(key, segment.id);
  }
}

function keyOf({ id }: Segment): string {
  return PREFIX + sortable(id);
}
