import { hash } from 'node:crypto';
import type { SourceChange, SourceState } from 'millrace';

/** Far more than can be in flight, so marks that leave memory have committed. */
const MOST_IN_MEMORY = 250_000;

/** Keeps one commit small when a long sweep ends. */
const FORGET_AT_ONCE = 2000;

interface Segment {
  id: number;
  /** The latest time of a version in it. */
  newest: number;
  /** Eight bytes each. */
  marks: Uint8Array;
}

/** Stands for a version. It has 62 bits that vary, and is a positive, finite float, so that it is cheap to keep. */
export function markOf(version: string): number {
  const bytes = hash('sha1', version, 'buffer');
  bytes[0]! &= 0x3f;
  return bytes.readDoubleBE(0);
}

/** The versions that have been delivered above the watermark. Each page's marks commit with it, in the source's state. */
export class SeenVersions {
  readonly #state: SourceState;
  readonly #prefix: string;
  /** The `newest` of each stored segment. */
  readonly #stored = new Map<number, number>();
  /** The latest segments, oldest first, and their marks. */
  readonly #recent = new Map<number, Float64Array>();
  readonly #marks = new Set<number>();
  /** The marks of all earlier passes, sorted, while a sweep passes over them again. */
  #recalled = new Float64Array();
  #lastId = 0;
  #added: number[] = [];
  #newest = -Infinity;

  constructor(state: SourceState, prefix: string) {
    this.#state = state;
    this.#prefix = `${prefix}seen/`;
  }

  get isRecalling(): boolean {
    return this.#recalled.length > 0;
  }

  async load(): Promise<void> {
    for await (const { id, newest, marks } of this.#state.values<Segment>(this.#prefix))
      this.#keep(id, newest, floatsOf(marks));
  }

  /** Reads back what has left memory. */
  async recall(): Promise<void> {
    const parts: Uint8Array[] = [];
    if (this.#stored.size > this.#recent.size) {
      for await (const { id, marks } of this.#state.values<Segment>(this.#prefix))
        if (this.#stored.has(id) && !this.#recent.has(id)) parts.push(marks);
    }
    // New marks may push these out while the sweep still needs them.
    for (const marks of this.#recent.values()) parts.push(new Uint8Array(marks.buffer));
    this.#recalled = floatsOf(Buffer.concat(parts)).toSorted();
  }

  has(mark: number): boolean {
    if (this.#marks.has(mark)) return true;
    const sorted = this.#recalled;
    let low = 0;
    for (let high = sorted.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (sorted[middle]! < mark) low = middle + 1;
      else high = middle;
    }
    return sorted[low] === mark;
  }

  add(mark: number, time: number): void {
    this.#marks.add(mark);
    this.#added.push(mark);
    this.#newest = Math.max(this.#newest, time);
  }

  /** Stores the marks that were added since the last call. */
  save(): SourceChange[] {
    if (this.#added.length === 0) return [];
    const marks = Float64Array.from(this.#added);
    const segment: Segment = { id: this.#lastId + 1, newest: this.#newest, marks: new Uint8Array(marks.buffer) };
    this.#keep(segment.id, segment.newest, marks);
    this.#added = [];
    this.#newest = -Infinity;
    return [[this.#keyOf(segment.id), segment]];
  }

  /** Deletes some of the segments that lie wholly at or below `floor`, and none only if there are none. */
  forget(floor: number): SourceChange[] {
    const changes: SourceChange[] = [];
    this.#recalled = new Float64Array();
    for (const [id, newest] of this.#stored) {
      if (newest > floor) continue;
      this.#stored.delete(id);
      this.#evict(id);
      if (changes.push([this.#keyOf(id), undefined]) === FORGET_AT_ONCE) break;
    }
    return changes;
  }

  #keep(id: number, newest: number, marks: Float64Array): void {
    this.#lastId = id;
    this.#stored.set(id, newest);
    this.#recent.set(id, marks);
    for (const mark of marks) this.#marks.add(mark);
    for (const oldest of this.#recent.keys()) {
      if (this.#marks.size <= MOST_IN_MEMORY || oldest === id) break;
      this.#evict(oldest);
    }
  }

  #evict(id: number): void {
    for (const mark of this.#recent.get(id) ?? []) this.#marks.delete(mark);
    this.#recent.delete(id);
  }

  #keyOf(id: number): string {
    return this.#prefix + String(id).padStart(16, '0');
  }
}

/** The copy is aligned, as a view of a pooled buffer may not be. */
function floatsOf(bytes: Uint8Array): Float64Array<ArrayBuffer> {
  return new Float64Array(new Uint8Array(bytes).buffer);
}
