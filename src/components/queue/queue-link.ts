import { Subject } from 'rxjs';
import type { Ending } from '../../core/chunk.ts';
import { HELD, type StageState } from '../../core/component.ts';
import { sortable } from '../../core/keyspace.ts';

/** Written only by the lane that feeds the queue. */
export interface Tail {
  /** The number of the next batch. */
  batch: number;
  /** Messages ever added. */
  count: number;
}

/** Written only by the lane that empties it. */
export interface Head {
  batch: number;
  /** Entries of that batch that have been taken. */
  offset: number;
  /** Messages ever taken. */
  count: number;
}

export const TAIL = 'tail';
export const HEAD = 'head';

export function batchKey(batch: number): string {
  return HELD + sortable(batch);
}

/** What the two ends of a queue know of each other: only what has committed. */
export class QueueLink {
  readonly name: string;
  readonly capacity: number;
  readonly changed = new Subject<void>();
  tail: Tail = { batch: 0, count: 0 };
  head: Head = { batch: 0, offset: 0, count: 0 };
  /** Set once the feeding lane has ended. */
  ending: Ending | undefined;

  constructor(name: string, capacity: number) {
    this.name = name;
    this.capacity = capacity;
  }

  /** Messages that wait, and those that are being handled but have not committed. */
  get depth(): number {
    return this.tail.count - this.head.count;
  }

  /** Each end loads when its lane starts. The other may have moved on during the read, and ends never move back. */
  async load(state: StageState): Promise<void> {
    const [tail, head] = (await state.get([TAIL, HEAD])) as [Tail?, Head?];
    if (tail && tail.batch > this.tail.batch) this.tail = tail;
    if (head && (head.batch - this.head.batch || head.offset - this.head.offset) > 0) this.head = head;
    this.changed.next();
  }
}
