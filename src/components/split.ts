import { type Batch, type Chunk, type Ledger, MAX_CHUNK_MESSAGES } from '../core/chunk.ts';
import { whyUnstorable } from '../core/codec.ts';
import type { Component, StageContext } from '../core/component.ts';
import { FatalError, RecordError } from '../core/errors.ts';
import { inOrder } from '../core/in-order.ts';
import { option } from '../core/options.ts';
import { isNote, type Origin } from '../core/origin.ts';
import { show } from '../core/show.ts';
import { StageOutput } from '../core/stage-output.ts';
import { Caller, type CallOptions, callOptions, isRecordError, type MessageFunction } from './caller.ts';
import { Shelf, slice, storable } from './shelf.ts';

export type Parts<T> = Iterable<T> | AsyncIterable<T>;

const splitOptions = option.object(callOptions);

/** A chunk takes no further message once it has this many parts. An array is never cut: it is in memory anyway. */
const MAX_PARTS = 2 * MAX_CHUNK_MESSAGES;

/** An iterator is cut at this many parts for each message that the chunk may carry. */
const ITERATOR_FAN_OUT = 16;

const PROGRESS = 'progress';

interface Progress {
  nextGroup: number;
  /** Set if the first message on the shelf has given some of its parts. */
  cut?: { group: number; given: number } | undefined;
}

export function split<In, Out>(fn: MessageFunction<In, Parts<Out>>, options?: CallOptions): Component<In, Out> {
  option.function(fn, 'the first argument of split()');
  const { name, ...settings } = splitOptions(options, 'split()');
  return {
    kind: 'split',
    name,
    nesting: 1,
    holds: true,
    calls: true,
    operator(context) {
      let splitter: Splitter<In, Out> | undefined;
      return inOrder(context, async (chunk) => {
        splitter ??= await Splitter.open(context, new Caller(context, fn, settings));
        return splitter.handle(chunk);
      });
    },
  };
}

/** Messages whose parts don't fit in their chunk wait on a shelf, and later chunks go on with them. */
class Splitter<In, Out> {
  readonly #context: StageContext;
  readonly #caller: Caller<In, Parts<Out>>;
  readonly #shelf: Shelf;
  readonly #progress: Progress;
  readonly #isAggregated: boolean;
  #hasBacklog = false;
  /** Where the cut message goes on. After a restart the function is called again, and the parts given are passed over. */
  #iterator: Iterator<Out> | AsyncIterator<Out> | undefined;

  private constructor(context: StageContext, caller: Caller<In, Parts<Out>>, shelf: Shelf, progress: Progress) {
    this.#context = context;
    this.#caller = caller;
    this.#shelf = shelf;
    this.#progress = progress;
    this.#isAggregated = context.isAggregated(context.depth + 1);
  }

  static async open<In, Out>(context: StageContext, caller: Caller<In, Parts<Out>>): Promise<Splitter<In, Out>> {
    const [progress = { nextGroup: 0 }] = await context.state.get<Progress>([PROGRESS]);
    const splitter = new Splitter(context, caller, await Shelf.open(context), progress);
    await splitter.#lookAtShelf();
    return splitter;
  }

  async handle(chunk: Chunk<In>): Promise<Chunk<Out>> {
    const { ledger } = chunk;
    const output = new StageOutput<Out>(this.#context, ledger);
    if (this.#hasBacklog) {
      this.#shelve(ledger, storable(this.#context, chunk));
      const [batch] = await this.#shelf.peek(0, 1);
      this.#shelf.remove(ledger, batch!, await this.#splitBatch(batch!, output));
      await this.#lookAtShelf();
    } else if (chunk.values.length > 0) {
      const done = await this.#splitBatch(chunk, output);
      this.#hasBacklog = done < chunk.values.length;
      this.#shelve(ledger, slice(chunk, done));
    } else {
      return output;
    }
    this.#context.state.set(ledger, PROGRESS, this.#progress);
    this.#context.wakeAt(this.#hasBacklog ? 0 : undefined);
    if (this.#hasBacklog) {
      ledger.ending = undefined;
      ledger.taken = ledger.size;
    }
    return output;
  }

  #shelve(ledger: Ledger, batch: Batch): void {
    this.#shelf.put(ledger, [[0, batch]]);
  }

  async #lookAtShelf(): Promise<void> {
    this.#hasBacklog = (await this.#shelf.peek(0, 1)).length > 0;
  }

  /** Returns how many of the batch's entries it finished. It stops early only if the rest can be shelved. */
  async #splitBatch({ values, origins }: Batch, output: StageOutput<Out>): Promise<number> {
    let firstShelvable: number | undefined;
    const canStopAt = (index: number): boolean =>
      index >= (firstShelvable ??= values.findLastIndex((value) => whyUnstorable(value)) + 1);
    const iteratorLimit = Math.min(MAX_PARTS, output.ledger.size * ITERATOR_FAN_OUT);
    let handled = 0;
    for (let index = 0; index < values.length; index++) {
      const message = values[index] as In;
      const origin = origins[index]!;
      if (isNote(origin)) {
        output.push(message, origin);
        continue;
      }
      if (output.counts.created >= MAX_PARTS && canStopAt(index)) return index;
      try {
        if (!this.#iterator) {
          const called = this.#caller.call(message, origin);
          const parts = called instanceof Promise ? await called : called;
          if (Array.isArray(parts) && !this.#progress.cut) this.#emitArray(parts as Out[], message, origin, output);
          else await this.#startIterator(parts, origin);
        }
        const isFull = (): boolean => output.counts.created >= iteratorLimit && canStopAt(index);
        if (this.#iterator && !(await this.#emitIterated(message, origin, output, isFull))) return index;
      } catch (error) {
        if (!isRecordError(error)) throw error;
        this.#fail(message, origin, error, handled, output);
      }
      handled++;
    }
    return values.length;
  }

  #emitArray(parts: Out[], message: In, of: Origin, output: StageOutput<Out>): void {
    const group = this.#progress.nextGroup++;
    for (let index = 0; index < parts.length; index++) output.push(parts[index], { of, group, index });
    output.counts.created += parts.length;
    output.counts.merged++;
    this.#endGroup(message, of, group, parts.length, output);
  }

  async #startIterator(parts: unknown, origin: Origin): Promise<void> {
    const iterator = iteratorOf<Out>(parts);
    const { given } = (this.#progress.cut ??= { group: this.#progress.nextGroup++, given: 0 });
    for (let passed = 0; passed < given; passed++) {
      if ((await iterator.next()).done) {
        const place = this.#context.placeOf(origin);
        throw new FatalError(
          `${this.#context.id} now gives ${passed} parts for ${place}, but ${given} have been committed. An iterator must give the same parts each time`,
        );
      }
    }
    this.#iterator = iterator;
  }

  /** Returns false if the chunk filled up first. */
  async #emitIterated(message: In, of: Origin, output: StageOutput<Out>, isFull: () => boolean): Promise<boolean> {
    const cut = this.#progress.cut!;
    while (!isFull()) {
      const pending = this.#caller.step(this.#iterator!, of);
      const next = 'then' in pending ? await pending : pending;
      if (next.done) {
        output.counts.merged++;
        this.#endGroup(message, of, cut.group, cut.given, output);
        return true;
      }
      output.push(next.value, { of, group: cut.group, index: cut.given++ });
      output.counts.created++;
    }
    return false;
  }

  /** Parts that an iterator gave before it failed are on their way, so their group gets one more part: a failed one. */
  #fail(message: In, of: Origin, error: unknown, handled: number, output: StageOutput<Out>): void {
    const { cut } = this.#progress;
    if (cut && this.#isAggregated) {
      output.counts.dead++;
      output.push(output.charge(message, of, error, handled), {
        of,
        group: cut.group,
        index: cut.given++,
        note: 'failed',
      });
    } else {
      output.fail(message, of, error, handled);
    }
    if (cut) this.#endGroup(message, of, cut.group, cut.given, output);
  }

  #endGroup(original: In, of: Origin, group: number, size: number, output: StageOutput<Out>): void {
    if (this.#isAggregated) output.push(original, { of, group, index: size, note: 'end' });
    this.#iterator = this.#progress.cut = undefined;
  }
}

function iteratorOf<T>(parts: unknown): Iterator<T> | AsyncIterator<T> {
  if (typeof parts === 'object' && parts !== null) {
    if (Symbol.asyncIterator in parts) return (parts as AsyncIterable<T>)[Symbol.asyncIterator]();
    if (Symbol.iterator in parts) return (parts as Iterable<T>)[Symbol.iterator]();
  }
  throw new RecordError(`split() was given ${show(parts)}. Return an array, an iterator or an async iterator of parts`);
}
