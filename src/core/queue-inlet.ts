import { randomBytes } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { decode, encode } from './codec.ts';
import { after, keys, sortable, withPrefix } from './keyspace.ts';
import { slices } from './slices.ts';
import type { State } from './store.ts';

/*
 * A shared queue is a set of batches, each with a small entry in an index. Writers only add, under ids of their own, and
 * the one reader only changes or removes what it has read. So no key is written under two leases at once.
 */

export interface SharedQueueSettings {
  readonly name: string;
  readonly capacity: number;
}

export interface IndexEntry {
  /** Messages in the batch, and how many of them the reader has committed. */
  count: number;
  taken: number;
  bytes: number;
}

/** Within the queue's prefix. Each is followed by a batch's id. */
export const INDEX = 'index/';
export const BATCH = 'batch/';

const BATCH_SIZE = 1000;
const SCAN_SIZE = 5000;

/** The depth is measured again after this many times as long as measuring takes, or once this share of the capacity was added. */
const MEASURE_AFTER = { rests: 10, share: 0.1 };

/** By a queue's prefix. One of the same name in another store costs its reader only a look. */
const additions = new EventEmitter().setMaxListeners(0);

/** Calls the listener when a writer on this thread may have added to the queue, until the returned function is called. */
export function onAddition(name: string, listener: () => void): () => void {
  additions.on(keys.queue(name), listener);
  return () => void additions.off(keys.queue(name), listener);
}

/** One writer's view of a shared queue. */
export class QueueInlet {
  readonly #name: string;
  readonly #prefix: string;
  readonly #capacity: number;
  readonly #state: State;
  readonly #writer = randomBytes(6).toString('hex');
  /** An id starts with a time in microseconds, above that of each batch that was found or added, whatever the clock does. */
  #lastTime = 0;
  #measured = 0;
  #addedSince = 0;
  #uncommitted = 0;
  #staleAt = 0;

  constructor({ name, capacity }: SharedQueueSettings, state: State) {
    this.#name = name;
    this.#prefix = keys.queue(name);
    this.#capacity = capacity;
    this.#state = state;
  }

  /** Calls must not overlap, with each other or with `add`. */
  async room(): Promise<number> {
    if (performance.now() >= this.#staleAt || this.#addedSince >= this.#capacity * MEASURE_AFTER.share)
      await this.#measure();
    return Math.max(0, this.#capacity - this.#measured - this.#addedSince);
  }

  /** The changes that append the messages, which must be storable. Call `settled` when their commit is over. */
  add(messages: readonly unknown[]): [key: string, value: string][] {
    const changes: [string, string][] = [];
    for (const batch of slices(messages, BATCH_SIZE)) {
      this.#lastTime = Math.max(this.#lastTime + 1, Date.now() * 1000);
      const id = `${sortable(this.#lastTime)}-${this.#writer}`;
      const text = encode(batch);
      const entry: IndexEntry = { count: batch.length, taken: 0, bytes: text.length };
      changes.push([this.#prefix + BATCH + id, text], [this.#prefix + INDEX + id, encode(entry)]);
    }
    this.#addedSince += messages.length;
    this.#uncommitted += messages.length;
    return changes;
  }

  settled(count: number): void {
    this.#uncommitted -= count;
    if (count > 0) additions.emit(this.#prefix);
  }

  async #measure(): Promise<void> {
    const startedAt = performance.now();
    // What commits during the scan may count twice, which errs on the safe side.
    const uncommitted = this.#uncommitted;
    const { depth, lastTime = 0 } = await measureQueue(this.#state, this.#name);
    this.#lastTime = Math.max(this.#lastTime, lastTime);
    this.#measured = uncommitted + depth;
    this.#addedSince = 0;
    const now = performance.now();
    this.#staleAt = now + (now - startedAt) * MEASURE_AFTER.rests;
  }
}

/** A shared queue's depth, and the times in microseconds at which its first and last batches were added. */
export async function measureQueue(
  state: State,
  name: string,
): Promise<{ depth: number; firstTime?: number | undefined; lastTime?: number | undefined }> {
  const index = keys.queue(name) + INDEX;
  const range = withPrefix(index);
  const timeOf = (key: string): number => parseInt(key.slice(index.length), 10);
  let [depth, firstTime, lastTime]: [number, number?, number?] = [0];
  for (let entries; (entries = await state.scan(range, SCAN_SIZE)).length > 0;) {
    for (const { value } of entries) {
      const { count, taken } = decode(value) as IndexEntry;
      depth += count - taken;
    }
    const last = entries.at(-1)!.key;
    firstTime ??= timeOf(entries[0]!.key);
    lastTime = timeOf(last);
    range.from = after(last);
  }
  return { depth, firstTime, lastTime };
}
