import { finalize, firstValueFrom, pipe } from 'rxjs';
import { approximateSize } from '../../core/approximate-size.ts';
import { type Batch, type Chunk, type Ledger, slice } from '../../core/chunk.ts';
import { abortable } from '../../core/clock.ts';
import { Encoded } from '../../core/codec.ts';
import type { Component, StageContext } from '../../core/component.ts';
import { inOrder } from '../../core/in-order.ts';
import { countMessages, isNote } from '../../core/origin.ts';
import { StageOutput } from '../../core/stage-output.ts';
import { storable } from '../storable.ts';
import { failMessage } from '../user-code.ts';
import { withArrival } from './arrivals.ts';
import { levelOf, LEVELS, type Priority } from './priority.ts';
import type { QueueEnds } from './queue-ends.ts';
import { type QueueLink, TAIL, type Tail, Track } from './queue-link.ts';
import type { ShardOf } from './sharing.ts';

/** A batch's text is garbage once it has been read, but a far longer one would stay until a full collection. */
const BATCH = { messages: 1000, bytes: 128 * 1024 };

/** What each chunk has stored last. The branches of a multicast get the same list in turn, and so share its texts. */
const lastStored = new WeakMap<Ledger, { values: unknown[]; batches: Encoded[] }>();

export interface Feeding {
  /** Tells the lane from the others that feed the queue. It becomes part of keys. */
  feeder?: string;
  priority?: Priority<unknown> | undefined;
  /** Set if the queue has shards. */
  share?: ((context: StageContext) => ShardOf) | undefined;
}

/** Moves each chunk into the queue's state. A queue with any room admits a whole chunk. */
export function enqueue(ends: QueueEnds, feeding: Feeding = {}): Component {
  return {
    kind: 'queue',
    holds: true,
    operator(context) {
      const { link, close } = ends.open(context, 'feeding');
      const adder = new Adder(context, link, ends.capacity, feeding);
      const following = link.changed.subscribe(() => context.roomChanged());
      context.limitIntake(() => adder.room);
      return pipe(
        inOrder(context, (chunk) => adder.append(chunk)),
        finalize(() => {
          following.unsubscribe();
          close();
        }),
      );
    },
  };
}

class Adder {
  readonly #context: StageContext;
  readonly #link: QueueLink;
  readonly #capacity: number;
  readonly #feeder: string;
  readonly #priority: Priority<unknown> | undefined;
  readonly #shardOf: ShardOf | undefined;
  /** Ahead of the tracks' own while chunks are on their way to the commit. */
  readonly #tails = new Map<Track, Tail>();
  #uncommitted = 0;
  #isLoaded = false;

  constructor(context: StageContext, link: QueueLink, capacity: number, { feeder = '', priority, share }: Feeding) {
    this.#context = context;
    this.#link = link;
    this.#capacity = capacity;
    this.#feeder = context.shard?.index ? `${feeder}#${context.shard.index}` : feeder;
    this.#priority = priority;
    this.#shardOf = share?.(context);
  }

  get room(): number {
    return Math.max(0, this.#capacity - this.#link.depth - this.#uncommitted);
  }

  async append(chunk: Chunk): Promise<Chunk> {
    const { ledger } = chunk;
    const context = this.#context;
    const link = this.#link;
    if (!this.#isLoaded) await link.load(context.state);
    this.#isLoaded = true;
    const sorted = this.#priority || this.#shardOf ? this.#sort(chunk) : new Map([[0, storable(context, chunk)]]);
    const count = [...sorted.values()].reduce((sum, { origins }) => sum + countMessages(origins), 0);
    while (count > 0 && this.room === 0) await abortable(firstValueFrom(link.changed), context.stopping);

    for (const [slot, entries] of sorted) {
      const name = Track.nameOf(slot % LEVELS, this.#feeder, Math.floor(slot / LEVELS));
      if (entries.values.length > 0) this.#add(ledger, link.track(name), entries);
    }
    ledger.countsOf(context.id).held += count;
    this.#uncommitted += count;
    ledger.onCommit.push(() => {
      this.#uncommitted -= count;
      link.endings.set(this.#feeder, ledger.ending);
      link.changed.next();
    });
    return { values: [], origins: [], ledger };
  }

  /**
   * The entries that can be stored, by a number that stands for their shard and priority. The others fail as bad records.
   * Notes have the lowest priority.
   */
  #sort({ values, origins, ledger }: Chunk): Map<number, Batch> {
    const slots = new Map<number, StageOutput>();
    const at = (slot: number): StageOutput => {
      let output = slots.get(slot);
      if (!output) slots.set(slot, (output = new StageOutput(this.#context, ledger)));
      return output;
    };
    const failed = new StageOutput(this.#context, ledger);
    for (let index = 0, handled = 0; index < values.length; index++) {
      const [value, origin] = [values[index], origins[index]!];
      try {
        const level = this.#priority && !isNote(origin) ? levelOf(this.#priority, value) : 0;
        at((this.#shardOf?.(value, origin) ?? 0) * LEVELS + level).pushStorable(value, origin, handled);
      } catch (error) {
        failMessage(this.#context, failed, { message: value, origin, handled }, error);
      }
      if (!isNote(origin)) handled++;
    }
    // A failed part leaves a note, which must reach its group.
    for (const [index, note] of failed.origins.entries())
      at((this.#shardOf?.(undefined, note) ?? 0) * LEVELS).push(failed.values[index], note);
    return slots;
  }

  #add(ledger: Ledger, track: Track, entries: Batch): void {
    const { state, clock } = this.#context;
    const tail = { ...(this.#tails.get(track) ?? track.tail) };
    tail.arrivals = withArrival(tail.arrivals, [tail.batch, clock.now()], track.head.batch);
    for (const batch of batchesOf(entries, ledger)) state.set(ledger, track.keyOf(tail.batch++), batch);
    tail.count += countMessages(entries.origins);
    state.set(ledger, TAIL + track.name, tail);
    this.#tails.set(track, tail);
    ledger.onCommit.push(() => this.#link.move(track, { tail }));
  }
}

function batchesOf(entries: Batch, ledger: Ledger): Encoded[] {
  const { values } = entries;
  const last = lastStored.get(ledger);
  if (last?.values === values) return last.batches;
  const batches: Encoded[] = [];
  const size = Math.min(BATCH.messages, Math.ceil((values.length * BATCH.bytes) / approximateSize(values)));
  for (let start = 0; start < values.length; start += size)
    batches.push(new Encoded(slice(entries, start, start + size)));
  lastStored.set(ledger, { values, batches });
  return batches;
}
