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

/** Written only by the lane that empties the track. */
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

/** The messages of one priority, from one lane to one shard, first in, first out. */
export class Track {
  readonly name: string;
  readonly priority: number;
  readonly shard: number;
  tail: Tail = { batch: 0, count: 0, arrivals: [] };
  head: Head = { batch: 0, offset: 0, count: 0 };

  constructor(name: string) {
    this.name = name;
    this.priority = Number(name[0]);
    this.shard = Number(name.split('@')[1] ?? 0);
  }

  static nameOf(priority: number, feeder: string, shard: number): string {
    return shard === 0 ? `${priority}${feeder}` : `${priority}${feeder}@${shard}`;
  }

  /** The head may be known to be ahead of the tail, if another process moves both. */
  get depth(): number {
    return Math.max(0, this.tail.count - this.head.count);
  }

  keyOf(batch: number): string {
    return `${HELD}${this.name}/${sortable(batch)}`;
  }
}

/** What the ends of a queue know of each other: only what has committed. News may come late, and ends never move back. */
export class QueueLink {
  readonly changed = new Subject<void>();
  /** By feeder. Each is set once its lane has ended. */
  readonly endings = new Map<string, Ending | undefined>();
  /** Those that earlier versions of the flow have filled are among them, so that nothing is left behind. */
  readonly #tracks = new Map<string, Track>();
  readonly #byShard: Track[][] = [];
  #depth = 0;

  /** Messages that wait, and those that are being handled but have not committed. */
  get depth(): number {
    return this.#depth;
  }

  get oldestAt(): number | undefined {
    const waiting = [...this.#tracks.values()].filter(({ depth }) => depth > 0);
    return waiting.length > 0
      ? waiting.reduce((oldest, { tail, head }) => Math.min(oldest, arrivalOf(tail.arrivals, head.batch)), Infinity)
      : undefined;
  }

  /** Set once that many lanes have ended. */
  endingOf(feeders: number): Ending | undefined {
    const endings = [...this.endings.values()];
    if (endings.length < feeders || endings.includes(undefined)) return undefined;
    return endings.includes('drained') ? 'drained' : 'complete';
  }

  tracksOf(shard: number): Track[] {
    return (this.#byShard[shard] ??= []);
  }

  track(name: string): Track {
    let track = this.#tracks.get(name);
    if (track) return track;
    this.#tracks.set(name, (track = new Track(name)));
    this.tracksOf(track.shard).push(track);
    return track;
  }

  /** Says whether that was news. */
  move(track: Track, { head = track.head, tail = track.tail }: { head?: Head; tail?: Tail }): boolean {
    const hasTaken = (head.batch - track.head.batch || head.offset - track.head.offset) > 0;
    const hasAdded = tail.batch > track.tail.batch;
    this.#depth -= track.depth;
    if (hasTaken) track.head = head;
    if (hasAdded) track.tail = tail;
    this.#depth += track.depth;
    return hasTaken || hasAdded;
  }

  /** Each end loads when its lane starts. */
  async load(state: StageState): Promise<void> {
    await this.read(state, { heads: true, tails: true });
    this.changed.next();
  }

  /** Says whether the store had news. */
  async read(state: StageState, wanted: { heads: boolean; tails: boolean }): Promise<boolean> {
    const [heads, tails] = await Promise.all([
      wanted.heads ? entriesOf<Head>(state, HEAD) : [],
      wanted.tails ? entriesOf<Tail>(state, TAIL) : [],
    ]);
    return [
      ...tails.map(([name, tail]) => this.move(this.track(name), { tail })),
      ...heads.map(([name, head]) => this.move(this.track(name), { head })),
    ].includes(true);
  }
}

async function entriesOf<V>(state: StageState, prefix: string): Promise<[string, V][]> {
  const entries: [string, V][] = [];
  for await (const { key, value } of entriesIn<V>(state, prefix)) entries.push([key.slice(prefix.length), value]);
  return entries;
}
