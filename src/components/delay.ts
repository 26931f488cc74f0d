import { type Batch, type Chunk, MAX_CHUNK_BYTES } from '../core/chunk.ts';
import type { Component, StageContext } from '../core/component.ts';
import { type Duration, parseDuration } from '../core/duration.ts';
import { RecordError } from '../core/errors.ts';
import { inOrder } from '../core/in-order.ts';
import { option } from '../core/options.ts';
import { isNote } from '../core/origin.ts';
import { show } from '../core/show.ts';
import { StageOutput } from '../core/stage-output.ts';
import { Shelf } from './shelf.ts';

/** A duration for all messages, or a function that gives each its due time (a `Date`) or its own duration. */
export type Delay<T> = Duration | ((message: T) => Date | Duration);

export interface DelayOptions {
  name?: string;
}

const delayOptions = option.object({ name: option.optional(option.name) });

/** Chunks grow large while all goes into state, so releases start small again, in case what follows is slow. */
const FIRST_RELEASE = 8;

const FOREVER = Number.MAX_SAFE_INTEGER - 1;

/** Messages that count from 1970 by mistake would wait this long. */
const LOOKS_LIKE_A_TIME = 20 * 365 * 86_400_000;

export function delay<T>(wait: Delay<T>, options?: DelayOptions): Component<T, T> {
  const { name } = delayOptions(options, 'delay()');
  const rule = typeof wait === 'function' ? wait : option.duration(wait, 'the first argument of delay()');
  return {
    kind: 'delay',
    name,
    holds: true,
    operator(context) {
      let delayer: Delayer<T> | undefined;
      return inOrder(context, async (chunk) => {
        delayer ??= new Delayer(context, await Shelf.open(context), rule);
        delayer.hold(chunk);
        return delayer.release(chunk);
      });
    },
  };
}

class Delayer<T> {
  readonly #context: StageContext;
  readonly #shelf: Shelf;
  readonly #rule: number | ((message: T) => Date | Duration);
  /** No entry is due before this. It starts at 0, so that the first chunk looks at what earlier runs left. */
  #nextDue = 0;
  #releaseLimit = FIRST_RELEASE;

  constructor(context: StageContext, shelf: Shelf, rule: number | ((message: T) => Date | Duration)) {
    this.#context = context;
    this.#shelf = shelf;
    this.#rule = rule;
  }

  /** The due time is stored, so a restart or a new setting doesn't move it. */
  hold({ values, origins, ledger }: Chunk<T>): void {
    const now = this.#context.clock.now();
    const kept = new StageOutput(this.#context, ledger);
    const byDue = new Map<number, Batch>();
    let moved = 0;
    let handled = 0;
    for (const [index, origin] of origins.entries()) {
      const value = values[index]!;
      // Under one duration notes wait too, so that groups keep their order.
      let due = typeof this.#rule === 'number' ? now + this.#rule : now;
      try {
        if (typeof this.#rule === 'function' && !isNote(origin)) due = dueTime(this.#rule(value), now);
        kept.pushStorable(value, origin, handled);
      } catch (error) {
        kept.fail(value, origin, error, handled);
      }
      due = Math.max(0, Math.ceil(due));
      let batch = byDue.get(due);
      if (!batch) byDue.set(due, (batch = { values: [], origins: [] }));
      while (moved < kept.values.length) {
        batch.values.push(kept.values[moved]);
        batch.origins.push(kept.origins[moved++]!);
      }
      this.#nextDue = Math.min(this.#nextDue, due);
      if (!isNote(origin)) handled++;
    }
    this.#shelf.put(ledger, byDue);
  }

  async release({ ledger }: Chunk<T>): Promise<Chunk<T>> {
    const output = new StageOutput<T>(this.#context, ledger);
    const now = Math.floor(this.#context.clock.now());
    if (this.#nextDue <= now && !this.#context.isHeldBack()) {
      const limit = Math.min(ledger.size, this.#releaseLimit);
      await this.#takeDue(output, now, limit);
      this.#releaseLimit = Math.max(FIRST_RELEASE, output.values.length * 2);
      ledger.taken = Math.max(ledger.taken, output.values.length);
      const [next] = await this.#shelf.peek(FOREVER, 1);
      this.#nextDue = next?.due ?? Infinity;
    }
    const isEmpty = this.#nextDue === Infinity;
    if (!isEmpty) ledger.ending = undefined;
    this.#context.wakeAt(isEmpty ? undefined : this.#nextDue);
    return output;
  }

  async #takeDue(output: StageOutput<T>, now: number, limit: number): Promise<void> {
    let bytes = 0;
    let batchSize = Infinity;
    for (let room = limit; room > 0 && bytes < MAX_CHUNK_BYTES;) {
      const batches = await this.#shelf.peek(now, Math.max(1, Math.ceil(room / batchSize)));
      if (batches.length === 0) break;
      for (const batch of batches) {
        if (room === 0) break;
        batchSize = batch.values.length;
        const count = Math.min(room, batchSize);
        this.#shelf.remove(output.ledger, batch, count);
        for (let index = 0; index < count; index++) output.push(batch.values[index], batch.origins[index]!);
        room -= count;
        bytes += (batch.bytes * count) / batchSize;
      }
    }
    output.ledger.bytes += bytes;
  }
}

function dueTime(given: unknown, now: number): number {
  if (given instanceof Date && !Number.isNaN(given.getTime())) return given.getTime();
  const length = typeof given === 'number' ? Math.max(0, given) : parseDuration(given);
  if (length !== undefined && length < LOOKS_LIKE_A_TIME) return now + length;
  throw new RecordError(
    `delay() was given ${show(given)}. Return a valid Date for a due time, or a duration such as '5s'`,
  );
}
