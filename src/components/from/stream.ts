import { setImmediate } from 'node:timers/promises';
import { Observable } from 'rxjs';
import { approximateSize } from '../../core/approximate-size.ts';
import { MAX_CHUNK_BYTES, MAX_CHUNK_MESSAGES } from '../../core/chunk.ts';
import { FatalError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import { Pulse } from '../../core/pulse.ts';

/** An Observable, of whichever copy of RxJS. */
export interface Subscribable<T> {
  subscribe(observer: { next(message: T): void; error(error: unknown): void; complete(): void }): {
    unsubscribe(): void;
  };
  /** Never called. The compiler reads the type of the messages from it, as `subscribe` has overloads. */
  forEach?(next: (message: T) => void, ...rest: never[]): unknown;
}

export type Messages<T> = (Iterable<T> & object) | AsyncIterable<T> | Subscribable<T>;

export const messagesOption = option.define('an array, an iterable, an async iterable or an Observable', (value) =>
  typeof value === 'object' &&
  value !== null &&
  (Symbol.iterator in value || Symbol.asyncIterator in value || isSubscribable(value))
    ? (value as Messages<unknown>)
    : undefined,
);

function isSubscribable<T>(value: object): value is Subscribable<T> {
  return typeof (value as Partial<Subscribable<T>>).subscribe === 'function';
}

/** One in this many messages is weighed. */
const WEIGH_EVERY = 16;

export interface StreamSettings<T> {
  /** How many messages of an Observable may wait. */
  buffer: number;
  /** Whether a message is wanted. If it throws, the stream fails. */
  admits: (message: T) => boolean;
}

/** One pass over some messages. An iterator is pulled only as far as a read has asked. */
export class Stream<T> {
  readonly #admits: (message: T) => boolean;
  readonly #news = new Pulse();
  readonly #iterator: Iterator<T> | AsyncIterator<T> | undefined;
  #release: () => unknown = () => {};
  #waiting: T[] = [];
  #bytes = 0;
  #wanted = 0;
  #isPulling = false;
  #hasEnded = false;
  #failure: { error: unknown } | undefined;

  constructor(messages: Messages<T>, { buffer, admits }: StreamSettings<T>) {
    this.#admits = admits;
    if (Symbol.asyncIterator in messages) this.#iterator = messages[Symbol.asyncIterator]();
    else if (Symbol.iterator in messages) this.#iterator = messages[Symbol.iterator]();
    else this.#subscribe(messages, buffer);
    if (this.#iterator) this.#release = () => this.#iterator!.return?.();
  }

  /** Whether all that has come was read, and the next message is up to the input. */
  get isCaughtUp(): boolean {
    return this.#waiting.length === 0 && !this.#hasEnded && (this.#isPulling || !this.#iterator);
  }

  /** Waits for a message, or for `patience` milliseconds. What came before a failure is given before it is thrown. */
  async read(max: number, patience?: number): Promise<T[] | 'idle' | 'end'> {
    this.#wanted = max;
    if (this.#iterator && !this.#isPulling) void this.#pull(this.#iterator);
    if (this.#waiting.length === 0 && !this.#hasEnded) {
      const timer = patience === undefined ? undefined : setTimeout(this.#news.notify, patience);
      await this.#news.wait();
      clearTimeout(timer);
    }
    // Those that come in the same turn of the event loop join the page.
    if (this.#isPulling) await setImmediate();
    this.#wanted = this.#bytes = 0;
    if (this.#waiting.length > 0) return this.#waiting.splice(0, max);
    if (this.#failure) throw this.#failure.error;
    return this.#hasEnded ? 'end' : 'idle';
  }

  /** It doesn't wait: an async generator returns only once its pending step has. */
  close(): void {
    if (!this.#hasEnded) this.#end();
  }

  async #pull(iterator: Iterator<T> | AsyncIterator<T>): Promise<void> {
    this.#isPulling = true;
    try {
      for (
        let steps = 1;
        !this.#hasEnded && this.#waiting.length < this.#wanted && this.#bytes < MAX_CHUNK_BYTES;
        steps++
      ) {
        // Passing over what was read before may take long, and leases must be renewed meanwhile.
        if (steps % (2 * MAX_CHUNK_MESSAGES) === 0) await setImmediate();
        const pending = iterator.next();
        const step = 'then' in pending ? await pending : pending;
        if (step.done) this.#end();
        else this.#add(step.value);
      }
    } catch (error) {
      this.#end({ error });
    }
    this.#isPulling = false;
  }

  #subscribe(messages: Subscribable<T>, limit: number): void {
    // A subscriber of our own can be closed while a synchronous Observable is still inside `subscribe`.
    new Observable<T>((subscriber) => {
      this.#release = () => subscriber.unsubscribe();
      return messages.subscribe(subscriber);
    }).subscribe({
      next: (message) => {
        try {
          if (this.#waiting.length >= limit) throw overflow(limit);
          this.#add(message);
        } catch (error) {
          this.#end({ error });
        }
      },
      error: (error) => this.#end({ error }),
      complete: () => this.#end(),
    });
  }

  #add(message: T): void {
    if (this.#hasEnded || !this.#admits(message)) return;
    if (this.#waiting.length % WEIGH_EVERY === 0) this.#bytes += approximateSize(message) * WEIGH_EVERY;
    if (this.#waiting.push(message) === 1) this.#news.notify();
  }

  #end(failure?: { error: unknown }): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.#failure = failure;
    void (async () => this.#release())().catch(() => {});
    this.#news.notify();
  }
}

function overflow(limit: number): FatalError {
  return new FatalError(
    `the Observable is more than ${limit.toLocaleString('en')} messages ahead of the flow, and can't be paused. ` +
      'Raise buffer in from(), put a queue() after the source, or give an iterable, which is read only as fast as the flow goes',
  );
}
