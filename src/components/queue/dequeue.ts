import { finalize, pipe } from 'rxjs';
import { type Batch, type Chunk, type Ending, MAX_CHUNK_BYTES } from '../../core/chunk.ts';
import type { Component, StageContext, StateEntry } from '../../core/component.ts';
import { FatalError } from '../../core/errors.ts';
import { inOrder } from '../../core/in-order.ts';
import { after } from '../../core/keyspace.ts';
import { isNote } from '../../core/origin.ts';
import { StageOutput } from '../../core/stage-output.ts';
import type { ShardedQueue } from '../../core/shards.ts';
import type { Consumers } from '../../throttle/consumers.ts';
import type { QueueEnds } from './queue-ends.ts';
import { HEAD, type Head, type QueueLink, type Track } from './queue-link.ts';

/** Several lanes may each have a few chunks in memory, and the heap grows to four times what is in use. */
const MOST_BYTES = MAX_CHUNK_BYTES / 4;

/** Fills the empty chunks of a lane that has no source. A message leaves the queue when its chunk commits. */
export function dequeue(ends: QueueEnds, consumers: Consumers, name?: string, shards?: ShardedQueue): Component {
  return {
    kind: 'queue',
    name,
    shards,
    holds: true,
    keepsShape: true,
    gauge: () => ({
      depth: ends.link.depth,
      capacity: ends.capacity,
      oldestAt: ends.link.oldestAt,
      ...consumers.gauge(),
    }),
    operator(context) {
      const { link, close } = ends.open(context, 'taking');
      const taker = new Taker(context, link);
      const following = link.changed.subscribe(() => taker.askForChunk());
      const stopScaling = consumers.follow(
        // The thresholds are for the whole queue.
        () => taker.depth * ends.shards,
        context.clock,
        (count) => context.log.info({ depth: link.depth, consumers: count }, 'consumers scaled'),
      );
      return pipe(
        inOrder(context, (chunk) => taker.fill(chunk)),
        finalize(() => {
          following.unsubscribe();
          stopScaling();
          close();
        }),
      );
    },
  };
}

/** How far a track has been taken from. It is ahead of the track's own head while chunks are in flight. */
interface Place {
  head: Head;
  /** The batch at the head, once it has been read. */
  batch?: StateEntry<Batch> | undefined;
  /** Tracks of one priority take turns: the one that has waited longest is next. */
  lastTurn: number;
}

class Taker {
  readonly #context: StageContext;
  readonly #link: QueueLink;
  readonly #tracks: readonly Track[];
  readonly #places = new Map<Track, Place>();
  #turns = 0;
  #isLoaded = false;
  #passedEnding = false;

  constructor(context: StageContext, link: QueueLink) {
    this.#context = context;
    this.#link = link;
    this.#tracks = link.tracksOf(context.shard?.index ?? 0);
  }

  get depth(): number {
    return this.#tracks.reduce((sum, { depth }) => sum + depth, 0);
  }

  get #ending(): Ending | undefined {
    return this.#link.endingOf(this.#context.feeders);
  }

  askForChunk(): void {
    const hasNews = this.#next() !== undefined || (this.#ending !== undefined && !this.#passedEnding);
    if (hasNews) this.#context.wakeAt(0);
  }

  async fill({ ledger }: Chunk): Promise<Chunk> {
    const { state } = this.#context;
    if (!this.#isLoaded) await this.#link.load(state);
    this.#isLoaded = true;
    const output = new StageOutput(this.#context, ledger);

    const size = this.#context.isHeldBack() ? 0 : ledger.size;
    const moved = new Map<Track, Head>();
    for (let track; ledger.taken < size && ledger.bytes < MOST_BYTES && (track = this.#next());)
      moved.set(track, await this.#takeBatch(track, output));

    output.counts.held -= ledger.taken;
    for (const [track, head] of moved) state.set(ledger, HEAD + track.name, head);
    if (moved.size > 0)
      ledger.onCommit.push(() => {
        for (const [track, head] of moved) this.#link.move(track, { head });
        this.#link.changed.next();
      });
    const isEmpty = this.#next() === undefined;
    ledger.ending = isEmpty ? this.#ending : undefined;
    this.#passedEnding = ledger.ending !== undefined;
    this.#context.wakeAt(isEmpty ? undefined : 0);
    return output;
  }

  /** The track to take from, unless all are empty. */
  #next(): Track | undefined {
    const turnOf = (track: Track): number => this.#places.get(track)?.lastTurn ?? 0;
    let next: Track | undefined;
    for (const track of this.#tracks) {
      if ((this.#places.get(track) ?? track).head.batch >= track.tail.batch) continue;
      if (!next || (track.priority - next.priority || turnOf(next) - turnOf(track)) > 0) next = track;
    }
    return next;
  }

  /** Takes as much of the track's first batch as the chunk has room for, and returns the new head. */
  async #takeBatch(track: Track, output: StageOutput): Promise<Head> {
    const { ledger } = output;
    const { head, batch: known }: Partial<Place> & { head: Head } = this.#places.get(track) ?? track;
    const entry = known ?? (await this.#read(track.keyOf(head.batch)));
    const { values, origins } = entry.value;
    const before = ledger.taken;
    let { offset } = head;
    // Notes take no room, so a group's end stays with its last part.
    for (; offset < values.length; offset++) {
      const origin = origins[offset]!;
      if (!isNote(origin)) {
        if (ledger.taken === ledger.size) break;
        ledger.taken++;
      }
      output.push(values[offset], origin);
    }
    ledger.bytes += (entry.bytes * (offset - head.offset)) / values.length;
    const count = head.count + ledger.taken - before;
    const isUsedUp = offset === values.length;
    if (isUsedUp) this.#context.state.delete(ledger, entry.key);
    const moved = isUsedUp ? { batch: head.batch + 1, offset: 0, count } : { batch: head.batch, offset, count };
    this.#places.set(track, { head: moved, batch: isUsedUp ? undefined : entry, lastTurn: ++this.#turns });
    return moved;
  }

  async #read(key: string): Promise<StateEntry<Batch>> {
    const [entry] = await this.#context.state.scan<Batch>(key, after(key), 1);
    if (!entry) throw new FatalError(`the batch ${key} of the queue '${this.#context.id}' is missing from the store`);
    return entry;
  }
}
