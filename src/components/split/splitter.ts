import { type Batch, type Chunk, MAX_CHUNK_BYTES, MAX_CHUNK_MESSAGES } from '../../core/chunk.ts';
import { whyUnstorable } from '../../core/codec.ts';
import type { StageContext } from '../../core/component.ts';
import { FatalError, RecordError } from '../../core/errors.ts';
import { isNote, type Origin } from '../../core/origin.ts';
import { isSource } from '../../core/page.ts';
import { Pulse } from '../../core/pulse.ts';
import { show } from '../../core/show.ts';
import { StageOutput } from '../../core/stage-output.ts';
import { type Caller, isRecordError } from '../caller.ts';
import { Shelf, slice, storable } from '../shelf.ts';
import { type Cut, Groups } from './groups.ts';
import { Lookahead } from './lookahead.ts';
import { AHEAD, SourceStream } from './source-stream.ts';

/** A chunk takes no further message once it has this many parts. An array is never cut: it is in memory anyway. */
const MAX_PARTS = 2 * MAX_CHUNK_MESSAGES;

/** An iterator or a source is cut at this many parts for each message that the chunk may carry. */
const FAN_OUT = 16;

/** A chunk waits this long for pages, and then commits what it has. */
const LINGER = 50;

type AnyIterator = Iterator<unknown> | AsyncIterator<unknown>;

/** Messages whose parts don't fit in their chunk wait on a shelf, and later chunks go on with them. */
export class Splitter<In, Out> {
  readonly #context: StageContext;
  readonly #caller: Caller<In, unknown>;
  readonly #lookahead: Lookahead | undefined;
  readonly #streams = new Set<SourceStream>();
  readonly #news = new Pulse();
  #shelf!: Shelf;
  #groups!: Groups;
  #loading: Promise<void> | undefined;
  #hasBacklog = false;
  #isClosed = false;
  /** Where the cut message goes on. After a restart the function is called again. */
  #rest: AnyIterator | SourceStream | undefined;
  /** What the latest chunk may take from iterators and sources, and until when. */
  #limit = FAN_OUT;
  #closesAt = 0;
  /** Set between chunks, while the cut message waits for a page. */
  #isStalled = false;

  /** Without `slots`, each message is begun at its turn. */
  constructor(context: StageContext, caller: Caller<In, unknown>, slots: { readonly count: number } | undefined) {
    this.#context = context;
    this.#caller = caller;
    this.#lookahead = slots && new Lookahead(slots, () => context.roomChanged());
  }

  get hasBacklog(): boolean {
    return this.#hasBacklog;
  }

  get wantsMore(): boolean {
    return this.#lookahead?.wantsMore ?? false;
  }

  /** Sees each chunk as it arrives, which may be long before its turn. */
  async expect(chunk: Chunk<In>): Promise<Chunk<In>> {
    await (this.#loading ??= this.#load());
    this.#lookAhead(chunk, undefined);
    return chunk;
  }

  async handle(chunk: Chunk<In>): Promise<Chunk<Out>> {
    const context = this.#context;
    const { ledger } = chunk;
    const output = new StageOutput<Out>(context, ledger);
    if (!this.#hasBacklog && chunk.values.length === 0) return output;
    this.#isStalled = false;
    this.#limit = Math.min(MAX_PARTS, ledger.size * FAN_OUT);
    this.#closesAt = context.clock.now() + LINGER;
    if (this.#hasBacklog) {
      this.#shelf.put(ledger, [[0, storable(context, chunk)]]);
      if (!context.isHeldBack()) await this.#splitBacklog(output);
    } else {
      const done = await this.#splitBatch(chunk, output);
      this.#hasBacklog = done < chunk.values.length;
      this.#shelf.put(ledger, [[0, slice(chunk, done)]]);
    }
    this.#groups.save(ledger);
    this.#isStalled = this.#rest instanceof SourceStream && !this.#rest.isReady;
    context.wakeAt(this.#hasBacklog && !this.#isStalled ? 0 : undefined);
    if (this.#hasBacklog) ledger.ending = undefined;
    if (this.#hasBacklog && output.counts.created >= this.#limit) ledger.taken = ledger.size;
    return output;
  }

  close(): void {
    this.#isClosed = true;
    this.#lookahead?.close();
    for (const stream of this.#streams) stream.close();
  }

  async #load(): Promise<void> {
    this.#groups = await Groups.open(this.#context);
    this.#shelf = await Shelf.open(this.#context);
    let { cut } = this.#groups;
    for await (const batch of this.#shelf.all()) {
      this.#hasBacklog = true;
      if (!this.#lookahead) break;
      this.#lookAhead(batch, cut);
      cut = undefined;
    }
  }

  /** `cut` belongs to the batch's first entry. */
  #lookAhead({ values, origins }: Batch, cut: Cut | undefined): void {
    if (!this.#lookahead) return;
    for (const [index, origin] of origins.entries()) {
      if (!isNote(origin))
        this.#lookahead.add(origin, () => this.#begin(values[index] as In, origin, index === 0 ? cut : undefined));
    }
  }

  /** The message's parts, or a promise of them. A source comes as a stream that has started to read. */
  #begin(message: In, origin: Origin, cut: Cut | undefined): unknown {
    const called = this.#caller.call(message, origin);
    return called instanceof Promise || (cut && isSource(called))
      ? Promise.resolve(called).then((parts) => this.#streamed(parts, origin, cut))
      : this.#streamed(called, origin, cut);
  }

  #streamed(parts: unknown, origin: Origin, cut: Cut | undefined): unknown {
    if (!isSource(parts) || this.#isClosed) return parts;
    if (cut && (cut.source ? cut.source.identity !== parts.identity : cut.given > 0)) {
      throw new FatalError(
        `${this.#context.id} has committed part of ${cut.source?.identity ?? 'an iterator'} for ${this.#context.placeOf(origin)}, but now gives ${parts.identity}. Give the same source to resume, or pass --new-instance to start over`,
      );
    }
    const stream = new SourceStream(parts, {
      caller: this.#caller,
      origin,
      position: cut?.source?.position,
      pageSize: () => Math.min(AHEAD.records, this.#limit),
      onNews: () => {
        if (stream !== this.#rest) return;
        this.#news.notify();
        if (this.#isStalled && stream.isReady) this.#context.wakeAt(0);
      },
    });
    this.#streams.add(stream);
    void stream.closed.then(() => this.#streams.delete(stream));
    return stream;
  }

  async #splitBacklog(output: StageOutput): Promise<void> {
    for (;;) {
      const [batch] = await this.#shelf.peek(0, 1);
      this.#hasBacklog = batch !== undefined;
      if (!batch || this.#isFull(output)) return;
      const done = await this.#splitBatch(batch, output);
      if (done > 0) this.#shelf.remove(output.ledger, batch, done);
      if (done < batch.values.length) return;
    }
  }

  #isFull({ counts, ledger }: StageOutput): boolean {
    return counts.created >= this.#limit || (counts.created > 0 && ledger.bytes >= MAX_CHUNK_BYTES);
  }

  /** Returns how many of the batch's entries it finished. It stops early only if the rest can be shelved. */
  async #splitBatch({ values, origins }: Batch, output: StageOutput): Promise<number> {
    let firstShelvable: number | undefined;
    const canStopAt = (index: number): boolean =>
      index >= (firstShelvable ??= values.findLastIndex((value) => whyUnstorable(value)) + 1);
    const groups = this.#groups;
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
        if (!this.#rest) {
          const begun = this.#lookahead ? this.#lookahead.take(origin) : this.#begin(message, origin, groups.cut);
          const parts: unknown = begun instanceof Promise ? await begun : begun;
          if (Array.isArray(parts) && !groups.cut) groups.emitWhole(parts, message, origin, output);
          else this.#rest = parts instanceof SourceStream ? parts : await this.#iterate(parts, origin);
        }
        if (this.#rest) {
          if (!(await this.#emitRest(this.#rest, origin, output, () => canStopAt(index)))) return index;
          await groups.end(message, origin, output);
        }
      } catch (error) {
        if (!isRecordError(error)) throw error;
        await groups.fail(message, origin, error, handled, output);
      }
      this.#rest = undefined;
      handled++;
    }
    return values.length;
  }

  /** Passes over the parts that have been given. */
  async #iterate(parts: unknown, origin: Origin): Promise<AnyIterator> {
    const iterator = iteratorOf(parts);
    const { given } = this.#groups.begin();
    for (let passed = 0; passed < given; passed++) {
      if ((await iterator.next()).done) {
        const place = this.#context.placeOf(origin);
        throw new FatalError(
          `${this.#context.id} now gives ${passed} parts for ${place}, but ${given} have been committed. An iterator must give the same parts each time`,
        );
      }
    }
    return iterator;
  }

  /** Returns false if the chunk closed first. */
  async #emitRest(
    rest: AnyIterator | SourceStream,
    of: Origin,
    output: StageOutput,
    canStop: () => boolean,
  ): Promise<boolean> {
    const { clock } = this.#context;
    while (!(this.#isFull(output) && canStop())) {
      if (!(rest instanceof SourceStream)) {
        const pending = this.#caller.step(rest, of);
        const next = 'then' in pending ? await pending : pending;
        if (next.done) return true;
        this.#groups.emit(next.value, of, output);
      } else if (rest.isReady) {
        const page = rest.take();
        if (page === 'end') return true;
        this.#groups.emitPage(page, rest, of, output);
      } else {
        const left = this.#closesAt - clock.now();
        if (left <= 0 && canStop()) break;
        const cancel = left > 0 ? clock.setTimer(left, this.#news.notify) : undefined;
        await this.#news.wait();
        cancel?.();
      }
    }
    return false;
  }
}

function iteratorOf(parts: unknown): AnyIterator {
  if (typeof parts === 'object' && parts !== null) {
    if (Symbol.asyncIterator in parts) return (parts as AsyncIterable<unknown>)[Symbol.asyncIterator]();
    if (Symbol.iterator in parts) return (parts as Iterable<unknown>)[Symbol.iterator]();
  }
  throw new RecordError(
    `split() was given ${show(parts)}. Return an array, an iterator, an async iterator or a source`,
  );
}
