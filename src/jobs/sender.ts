import { randomUUID } from 'node:crypto';
import { MAX_CHUNK_BYTES } from '../core/chunk.ts';
import { sleep, systemClock } from '../core/clock.ts';
import { decode, encode, whyUnstorable } from '../core/codec.ts';
import type { Duration } from '../core/duration.ts';
import { kindOf, OutageError, RefusedError } from '../core/errors.ts';
import { keys } from '../core/keyspace.ts';
import { option } from '../core/options.ts';
import { QueueInlet, type SharedQueueSettings } from '../core/queue-inlet.ts';
import type { Commit, Fence, Store } from '../core/store.ts';
import { storeFor } from './store-for.ts';

export interface SenderOptions {
  /** An open store, which stays open, or the URL of one. Default: see `openStore`. */
  store?: Store | string | undefined;
}

export interface SendOptions {
  /** How long to wait for room in a full queue. By default it doesn't. */
  wait?: Duration;
}

/** Nothing of the call was stored. Inside a flow it is an outage, so the flow waits. */
export class QueueFullError extends OutageError {
  override name = 'QueueFullError';
}

interface Sending {
  messages: unknown[];
  bytes: number;
  /** Until when it may wait for room. */
  deadline: number;
  resolve: () => void;
  reject: (error: unknown) => void;
}

/** A sender's lease is never renewed. If another takes it after this time, the sender just takes a new one. */
const SLOT_TIME = 3_600_000;
const LOOK_EVERY = 20;

const queueOption = option.define('a queue, as sharedQueue(name) returns it', (value) =>
  typeof value === 'object' && value !== null && 'keyPrefix' in value && 'capacity' in value ? value : undefined,
);
const senderOptions = option.object({ store: (store) => store as SenderOptions['store'] });
const sendOptions = option.object({ wait: option.withDefault(option.duration, 0) });
const listOption = option.listOf((message) => message);

/** Opens a shared queue for an application to send to. */
export async function openSender<T>(
  queue: SharedQueueSettings & { readonly accepts?: (message: T) => void },
  options?: SenderOptions,
): Promise<Sender<T>> {
  queueOption(queue, 'the first argument of openSender()');
  const { store } = senderOptions(options, 'openSender()');
  return new Sender(queue, await storeFor(store));
}

/** Sends to a shared queue, in the order of the calls. Those that are made while a commit runs share the next. */
export class Sender<T> {
  readonly #queue: SharedQueueSettings;
  readonly #store: Store;
  readonly #inlet: QueueInlet;
  #waiting: Sending[] = [];
  #working: Promise<void> | undefined;
  #fence: Fence | undefined;
  #closed: Promise<void> | undefined;

  constructor(queue: SharedQueueSettings, store: Store) {
    this.#queue = queue;
    this.#store = store;
    this.#inlet = new QueueInlet(queue, store.state);
  }

  /**
   * Resolves once the message is durable. Rejects with `QueueFullError` or, if it can't be stored, `RecordError`, and has
   * then stored nothing. After an error of the store itself, the message may or may not be in the queue.
   */
  send(message: T, options?: SendOptions): Promise<void> {
    return this.sendAll([message], options);
  }

  /** As `send`, for messages that must be stored all or not at all. A queue with any room admits them. */
  sendAll(messages: readonly T[], options?: SendOptions): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#refuseClosed();
      const deadline = options === undefined ? 0 : performance.now() + sendOptions(options, 'send()').wait;
      const given = listOption(messages, 'the first argument of sendAll()');
      for (const error of given.map(whyUnstorable)) if (error) throw error;
      if (given.length === 0) return resolve();
      // The caller may change its messages while they wait.
      const text = encode(given);
      this.#enqueue({ messages: decode(text) as unknown[], bytes: text.length, deadline, resolve, reject });
    });
  }

  /** As `send`, but quicker, for a message of about this size that the caller will never touch again. */
  hand(message: T, bytes: number): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#refuseClosed();
      const error = whyUnstorable(message);
      if (error) throw error;
      this.#enqueue({ messages: [message], bytes, deadline: 0, resolve, reject });
    });
  }

  /** Finishes the calls that have been made, without waiting for room. */
  close(): Promise<void> {
    return (this.#closed ??= (async () => {
      await this.#working;
      await this.#giveUpSlot();
      await this.#store.close();
    })());
  }

  #refuseClosed(): void {
    if (this.#closed) throw new RefusedError(`the sender to the shared queue '${this.#queue.name}' is closed`);
  }

  #enqueue(sending: Sending): void {
    this.#waiting.push(sending);
    this.#working ??= this.#work();
  }

  async #work(): Promise<void> {
    do {
      let group: Sending[] | undefined;
      try {
        group = this.#admit(await this.#inlet.room());
        if (group.length > 0) await this.#append(group.flatMap(({ messages }) => messages));
        else await this.#turnAway();
        for (const { resolve } of group) resolve();
      } catch (error) {
        for (const { reject } of group ?? this.#waiting.splice(0)) reject(error);
      }
    } while (this.#waiting.length > 0);
    this.#working = undefined;
  }

  #admit(room: number): Sending[] {
    let [calls, count, bytes] = [0, 0, 0];
    for (const sending of this.#waiting) {
      if (count >= room || bytes >= MAX_CHUNK_BYTES) break;
      calls++;
      count += sending.messages.length;
      bytes += sending.bytes;
    }
    return this.#waiting.splice(0, calls);
  }

  /** Refuses the calls that may wait no longer for room. */
  async #turnAway(): Promise<void> {
    const now = this.#closed ? Infinity : performance.now();
    const { name, capacity } = this.#queue;
    const error = new QueueFullError(`the shared queue '${name}' is full (capacity: ${capacity})`);
    for (const { deadline, reject } of this.#waiting) if (deadline <= now) reject(error);
    this.#waiting = this.#waiting.filter(({ deadline }) => deadline > now);
    if (this.#waiting.length > 0) await sleep(systemClock, LOOK_EVERY);
  }

  async #append(messages: unknown[]): Promise<void> {
    const commit: Commit = { changes: this.#inlet.add(messages) };
    try {
      while (!(await this.#tryCommit(commit)));
    } finally {
      this.#inlet.settled(messages.length);
    }
  }

  /** False if the slot was lost, so that nothing has committed. */
  async #tryCommit(commit: Commit): Promise<boolean> {
    try {
      await this.#store.lanes.commit((this.#fence ??= await this.#takeSlot()), commit);
      return true;
    } catch (error) {
      await this.#giveUpSlot();
      if (kindOf(error) === 'elsewhere') return false;
      throw error;
    }
  }

  /** Every commit needs a lease. Senders reuse a few numbered ones, so that they leave no trail in the store. */
  async #takeSlot(): Promise<Fence> {
    for (let slot = 1; ; slot++) {
      const name = `${keys.queue(this.#queue.name)}sender/${slot}`;
      const token = await this.#store.lanes.acquire(name, randomUUID(), SLOT_TIME);
      if (token !== undefined) return { name, token };
    }
  }

  async #giveUpSlot(): Promise<void> {
    const fence = this.#fence;
    this.#fence = undefined;
    // A lease that can't be released expires.
    if (fence) await this.#store.lanes.release(fence).catch(() => {});
  }
}
