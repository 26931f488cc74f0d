import { finalize, firstValueFrom, pipe } from 'rxjs';
import { type Batch, type Chunk, type Ledger, slice } from '../../core/chunk.ts';
import { abortable } from '../../core/clock.ts';
import { Encoded } from '../../core/codec.ts';
import type { Component, StageContext } from '../../core/component.ts';
import { inOrder } from '../../core/in-order.ts';
import { countMessages } from '../../core/origin.ts';
import { storable } from '../storable.ts';
import { withArrival } from './arrivals.ts';
import { byPriority, type Priority } from './priority.ts';
import { type QueueLink, TAIL, type Tail, type Track } from './queue-link.ts';

const BATCH_SIZE = 1000;

/** What each chunk has stored last. The branches of a multicast get the same list in turn, and so share its texts. */
const lastStored = new WeakMap<Ledger, { values: unknown[]; batches: Encoded[] }>();

export interface Feeding {
  /** Tells the lane from the others that feed the queue. It becomes part of keys. */
  feeder?: string;
  priority?: Priority<unknown> | undefined;
}

/** Moves each chunk into the queue's state. A queue with any room admits a whole chunk. */
export function enqueue(link: QueueLink, { feeder = '', priority }: Feeding = {}): Component {
  link.endings.set(feeder, undefined);
  return {
    kind: 'queue',
    holds: true,
    operator(context) {
      const adder = new Adder(context, link, feeder, priority);
      const following = link.changed.subscribe(() => context.roomChanged());
      context.limitIntake(() => adder.room);
      return pipe(
        inOrder(context, (chunk) => adder.append(chunk)),
        finalize(() => following.unsubscribe()),
      );
    },
  };
}

class Adder {
  readonly #context: StageContext;
  readonly #link: QueueLink;
  readonly #feeder: string;
  readonly #priority: Priority<unknown> | undefined;
  /** Ahead of the tracks' own while chunks are on their way to the commit. */
  readonly #tails = new Map<Track, Tail>();
  #uncommitted = 0;
  #isLoaded = false;

  constructor(context: StageContext, link: QueueLink, feeder: string, priority: Priority<unknown> | undefined) {
    this.#context = context;
    this.#link = link;
    this.#feeder = feeder;
    this.#priority = priority;
  }

  get room(): number {
    return Math.max(0, this.#link.capacity - this.#link.depth - this.#uncommitted);
  }

  async append(chunk: Chunk): Promise<Chunk> {
    const { ledger } = chunk;
    const context = this.#context;
    const link = this.#link;
    if (!this.#isLoaded) await link.load(context.state);
    this.#isLoaded = true;
    const levels = this.#priority
      ? byPriority(context, chunk, this.#priority)
      : new Map([[0, storable(context, chunk)]]);
    const count = [...levels.values()].reduce((sum, { origins }) => sum + countMessages(origins), 0);
    while (count > 0 && this.room === 0) await abortable(firstValueFrom(link.changed), context.stopping);

    for (const [level, entries] of levels)
      if (entries.values.length > 0) this.#add(ledger, link.track(`${level}${this.#feeder}`), entries);
    ledger.countsOf(context.id).held += count;
    this.#uncommitted += count;
    ledger.onCommit.push(() => {
      this.#uncommitted -= count;
      link.endings.set(this.#feeder, ledger.ending);
      link.changed.next();
    });
    return { values: [], origins: [], ledger };
  }

  #add(ledger: Ledger, track: Track, entries: Batch): void {
    const { state, clock } = this.#context;
    const tail = { ...(this.#tails.get(track) ?? track.tail) };
    tail.arrivals = withArrival(tail.arrivals, [tail.batch, clock.now()], track.head.batch);
    for (const batch of batchesOf(entries, ledger)) state.set(ledger, track.keyOf(tail.batch++), batch);
    tail.count += countMessages(entries.origins);
    state.set(ledger, TAIL + track.name, tail);
    this.#tails.set(track, tail);
    ledger.onCommit.push(() => (track.tail = tail));
  }
}

function batchesOf(entries: Batch, ledger: Ledger): Encoded[] {
  const { values } = entries;
  const last = lastStored.get(ledger);
  if (last?.values === values) return last.batches;
  const batches: Encoded[] = [];
  for (let start = 0; start < values.length; start += BATCH_SIZE)
    batches.push(new Encoded(slice(entries, start, start + BATCH_SIZE)));
  lastStored.set(ledger, { values, batches });
  return batches;
}
