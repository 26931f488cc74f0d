import { Subject } from 'rxjs';
import type { Ending } from '../../core/chunk.ts';
import { HELD, type StageState } from '../../core/component.ts';
import { entriesIn, sortable } from '../../core/keyspace.ts';
import { type Arrival, arrivalOf } from './arrivals.ts';

/** Written only by the lane that feeds the track. */
export interface Tail {
  /** The number of the next batch. */
  batch: number;
  /** Messages ever added. */
  count: number;
  arrivals: readonly Arrival[];
}

/** Written only by the lane that empties the queue. */
export interface Head {
  batch: number;
  /** Entries of that batch that have been taken. */
  offset: number;
  /** Messages ever taken. */
  count: number;
}

/** Followed by a track's name. */
export const TAIL = 'tail/';
export const HEAD = 'head/';

/** The messages of one priority from one lane, first in, first out. Its name is that priority's digit, and the feeder's name. */
export class Track {
  readonly name: string;
  readonly priority: number;
  tail: Tail = { batch: 0, count: 0, arrivals: [] };
  head: Head = { batch: 0, offset: 0, count: 0 };

  constructor(name: string) {
    this.name = name;
    this.priority = Number(name[0]);
  }

  keyOf(batch: number): string {
    return `${HELD}${this.name}/${sortable(batch)}`;
  }
}

/** What the ends of a queue know of each other: only what has committed. */
export class QueueLink {
  readonly capacity: number;
  readonly changed = new Subject<void>();
  /** Those that earlier versions of the flow have filled are among them, so that nothing is left behind. */
  readonly tracks = new Map<string, Track>();
  /** By feeder. Each is set once its lane has ended. */
  readonly endings = new Map<string, Ending | undefined>();

  constructor(capacity: number) {
    this.capacity = capacity;
  }

  /** Messages that wait, and those that are being handled but have not committed. */
  get depth(): number {
    let depth = 0;
    for (const { tail, head } of this.tracks.values()) depth += tail.count - head.count;
    return depth;
  }

  get oldestAt(): number | undefined {
    const waiting = [...this.tracks.values()].filter(({ tail, head }) => tail.count > head.count);
    return waiting.length > 0
      ? Math.min(...waiting.map(({ tail, head }) => arrivalOf(tail.arrivals, head.batch)))
      : undefined;
  }

  get ending(): Ending | undefined {
    const endings = [...this.endings.values()];
    if (endings.includes(undefined)) return undefined;
    return endings.includes('drained') ? 'drained' : 'complete';
  }

  track(name: string): Track {
    let track = this.tracks.get(name);
    if (!track) this.tracks.set(name, (track = new Track(name)));
    return track;
  }

  /** Each end loads when its lane starts. The others may have moved on during the read, and ends never move back. */
  async load(state: StageState): Promise<void> {
    const [heads, tails] = await Promise.all([entriesOf<Head>(state, HEAD), entriesOf<Tail>(state, TAIL)]);
    for (const [name, tail] of tails) {
      const track = this.track(name);
      if (tail.batch > track.tail.batch) track.tail = tail;
    }
    for (const [name, head] of heads) {
      const track = this.track(name);
      if ((head.batch - track.head.batch || head.offset - track.head.offset) > 0) track.head = head;
    }
    this.changed.next();
  }
}

async function entriesOf<V>(state: StageState, prefix: string): Promise<[string, V][]> {
  const entries: [string, V][] = [];
  for await (const { key, value } of entriesIn<V>(state, prefix)) entries.push([key.slice(prefix.length), value]);
  return entries;
}
