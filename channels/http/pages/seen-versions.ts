import { hash } from 'node:crypto';
import type { SourceChange, SourceState } from 'millrace';
import { sortable } from '../../sortable.ts';
import { MarkFile } from './mark-file.ts';

/** Far more than can be in flight, so marks that leave memory have committed. */
const MOST_IN_MEMORY = 250_000;

/** Keeps one commit small when a long sweep ends. */
const FORGET_AT_ONCE = 2000;

/** Segments that have left memory are known in runs of this many, which are deleted together. */
const RUN = 1000;

interface Run {
  first: number;
  last: number;
  newest: number;
}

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
  /** The latest segments, oldest first, and their marks. */
  readonly #recent = new Map<number, { newest: number; marks: Float64Array }>();
  readonly #marks = new Set<number>();
  readonly #earlier = new Set<Run>();
  #lastRun: Run | undefined;
  /** While a sweep passes over them again: the last segment of earlier passes, and those of their marks that have left memory. */
  #recalled: { lastId: number; file?: MarkFile } | undefined;
  #lastId = 0;
  #added: number[] = [];
  #newest = -Infinity;

  constructor(state: SourceState, prefix: string) {
    this.#state = state;
    this.#prefix = `${prefix}seen/`;
  }

  get isRecalling(): boolean {
    return this.#recalled !== undefined;
  }

  async load(): Promise<void> {
    for await (const { id, newest, marks } of this.#state.values<Segment>(this.#prefix))
      this.#keep(id, newest, floatsOf(marks));
  }

  /** Until `release`, it also knows the marks that have left memory. */
  async recall(): Promise<void> {
    this.release();
    if (this.#recent.size + this.#earlier.size > 0) this.#recalled = { lastId: this.#lastId };
    if (this.#earlier.size === 0) return;
    for await (const { id, marks } of this.#state.values<Segment>(this.#prefix))
      if (!this.#recent.has(id)) this.#spill(id, floatsOf(marks));
  }

  release(): void {
    this.#recalled?.file?.close();
    this.#recalled = undefined;
  }

  has(mark: number): boolean {
    return this.#marks.has(mark) || (this.#recalled?.file?.has(mark) ?? false);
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
    for (const run of this.#earlier) {
      if (run.newest > floor || changes.length >= FORGET_AT_ONCE) continue;
      this.#earlier.delete(run);
      for (let id = run.first; id <= run.last; id++) changes.push([this.#keyOf(id), undefined]);
    }
    for (const [id, { newest }] of this.#recent) {
      if (newest > floor || changes.length >= FORGET_AT_ONCE) continue;
      this.#drop(id);
      changes.push([this.#keyOf(id), undefined]);
    }
    return changes;
  }

  #keep(id: number, newest: number, marks: Float64Array): void {
    this.#lastId = id;
    this.#recent.set(id, { newest, marks });
    for (const mark of marks) this.#marks.add(mark);
    for (const [oldest, segment] of this.#recent) {
      if (this.#marks.size <= MOST_IN_MEMORY || oldest === id) break;
      this.#drop(oldest);
      this.#spill(oldest, segment.marks);
      this.#noteEarlier(oldest, segment.newest);
    }
  }

  #drop(id: number): void {
    for (const mark of this.#recent.get(id)!.marks) this.#marks.delete(mark);
    this.#recent.delete(id);
  }

  #spill(id: number, marks: Float64Array): void {
    if (this.#recalled && id <= this.#recalled.lastId) (this.#recalled.file ??= new MarkFile()).add(marks);
  }

  #noteEarlier(id: number, newest: number): void {
    const run = this.#lastRun;
    if (run && this.#earlier.has(run) && id < run.first + RUN)
      [run.last, run.newest] = [id, Math.max(run.newest, newest)];
    else this.#earlier.add((this.#lastRun = { first: id, last: id, newest }));
  }

  #keyOf(id: number): string {
    return this.#prefix + sortable(id);
  }
}

/** The copy is aligned, as a view of a pooled buffer may not be. */
function floatsOf(bytes: Uint8Array): Float64Array<ArrayBuffer> {
  return new Float64Array(new Uint8Array(bytes).buffer);
}
