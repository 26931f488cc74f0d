import { isDeepStrictEqual } from 'node:util';
import type { Origin } from '../../core/origin.ts';
import type { Pool, Ticket } from '../parking/parking.ts';
import { SourceStream } from './source-stream.ts';

/** For each slot, this many messages may wait with their parts ready, so that one slow message idles no slot. */
export const READY_PER_SLOT = 4;

export interface Begun {
  ticket: Ticket;
  /** They may be a promise, or a stream. */
  parts: unknown;
}

interface Entry {
  origin: Origin;
  begin(): Begun;
  begun?: Begun;
}

/** Begins a split's next messages before their turn. One takes a slot until its call, and its source if any, has ended. */
export class Lookahead implements Pool {
  readonly #slots: { readonly count: number };
  readonly #onRoom: () => void;
  readonly #begun: Entry[] = [];
  readonly #waiting: Entry[] = [];
  #busy = 0;

  constructor(slots: { readonly count: number }, onRoom: () => void) {
    this.#slots = slots;
    this.#onRoom = onRoom;
  }

  get concurrency(): number {
    return this.#slots.count;
  }

  /** A message that is being begun has not taken its slot yet. */
  get pending(): number {
    return Math.max(1, this.#busy);
  }

  get size(): number {
    return this.#waiting.length;
  }

  /** Whether too few messages wait to refill every slot. */
  get wantsMore(): boolean {
    return this.#slots.count > 1 && this.#waiting.length < this.#slots.count;
  }

  /** Messages must be added in the order in which they will be taken. */
  add(origin: Origin, begin: () => Begun): void {
    this.#waiting.push({ origin, begin });
    this.#fill();
  }

  /** What `begin` gave for the message. Those before it that were never taken have failed on their way here. */
  take(origin: Origin): Begun {
    for (;;) {
      if (this.#begun.length === 0) this.#beginNext();
      const { origin: found, begun } = this.#begun.shift()!;
      this.#fill();
      if (found === origin || isDeepStrictEqual(found, origin)) return begun!;
      void streamOf(begun!.parts).then((stream) => stream?.close());
    }
  }

  close(): void {
    this.#waiting.length = 0;
  }

  #fill(): void {
    const { count } = this.#slots;
    if (count === 1) return;
    while (this.#waiting.length > 0 && this.#busy < count && this.#begun.length < count * READY_PER_SLOT)
      this.#beginNext();
    if (this.wantsMore) this.#onRoom();
  }

  #beginNext(): void {
    const entry = this.#waiting.shift()!;
    const { parts } = (entry.begun = entry.begin());
    this.#begun.push(entry);
    if (!(parts instanceof Promise || parts instanceof SourceStream)) return;
    this.#busy++;
    void streamOf(parts)
      .then((stream) => stream?.closed)
      .then(() => {
        this.#busy--;
        this.#fill();
      });
  }
}

/** A failed call is reported when its message has its turn. */
function streamOf(parts: unknown): Promise<SourceStream | undefined> {
  return Promise.resolve(parts).then(
    (given) => (given instanceof SourceStream ? given : undefined),
    () => undefined,
  );
}
