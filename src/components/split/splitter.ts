import { type Batch, type Chunk, MAX_CHUNK_BYTES, MAX_CHUNK_MESSAGES, slice } from '../../core/chunk.ts';
import { whyUnstorable } from '../../core/codec.ts';
import type { StageContext } from '../../core/component.ts';
import { isNote, type Origin } from '../../core/origin.ts';
import { StageOutput } from '../../core/stage-output.ts';
import type { Caller } from '../caller.ts';
import { isRecordError } from '../outcome.ts';
import type { LotLimits } from '../parking/lot.ts';
import type { Ticket } from '../parking/parking.ts';
import { storable } from '../storable.ts';
import { Backlog } from './backlog.ts';
import { type Cut, Groups } from './groups.ts';
import { type Begun, Lookahead } from './lookahead.ts';
import { Opener, type Rest } from './opener.ts';
import { ParkedSplits } from './parked-splits.ts';
import { shareStage } from './share-stage.ts';
import { AHEAD, SourceStream } from './source-stream.ts';

/** A chunk takes no further message once it has this many parts. An array is never cut: it is in memory anyway. */
const MAX_PARTS = 2 * MAX_CHUNK_MESSAGES;

/** An iterator or a source is cut at this many parts for each message that the chunk may carry. */
const FAN_OUT = 16;

/** A chunk waits this long for pages, and then commits what it has. */
const LINGER = 50;

/** Without slots, the one call is all that the stage can do. */
const ONE_AT_A_TIME = { pending: 1, size: 0, concurrency: 1 };

export interface SplitSettings {
  /** Without them, each message is begun at its turn. */
  slots: { readonly count: number } | undefined;
  lot: LotLimits;
}

/** Messages whose parts don't fit in their chunk wait in a backlog, and later chunks go on with them. */
export class Splitter<In, Out> {
  readonly #context: StageContext;
  readonly #caller: Caller<In, unknown>;
  readonly #opener: Opener<In>;
  readonly #lookahead: Lookahead | undefined;
  readonly #parked: ParkedSplits<In>;
  #backlog!: Backlog;
  #groups!: Groups;
  #loading: Promise<void> | undefined;
  #hasBacklog = false;
  /** Where the cut message goes on. After a restart the function is called again. */
  #open: { ticket: Ticket; rest: Rest } | undefined;
  /** What the latest chunk may take from iterators and sources, and until when. */
  #limit = FAN_OUT;
  #closesAt = 0;
  /** How many messages the latest chunk has finished. */
  #handled = 0;
  /** Set between chunks, while the cut message waits for a page. */
  #isStalled = false;

  constructor(stage: StageContext, caller: Caller<In, unknown>, { slots, lot }: SplitSettings) {
    // Only `Groups` knows which failures may be caught.
    const partOf = shareStage({ ...stage, isCaught: false });
    const context = (this.#context = partOf('backlog'));
    const opener = (this.#opener = new Opener(caller, {
      pageSize: () => Math.min(AHEAD.records, this.#limit),
      onNews: (stream) => {
        if (stream === this.#open?.rest && this.#isStalled && stream.isReady) context.wakeAt(0);
      },
    }));
    this.#caller = caller;
    this.#lookahead = slots && new Lookahead(slots, () => context.roomChanged());
    this.#parked = new ParkedSplits(partOf('parked'), { caller, opener }, lot, this.#lookahead ?? ONE_AT_A_TIME);
    context.holdInput(() => this.#hasBacklog && !this.wantsMore);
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
    const { ledger } = chunk;
    const output = new StageOutput<Out>(this.#context, ledger);
    const hasWork = this.#hasBacklog || chunk.values.length > 0;
    this.#limit = Math.min(MAX_PARTS, ledger.size * FAN_OUT);
    this.#handled = 0;
    if (hasWork) await this.#splitInTurn(chunk, output);
    const { held } = output.counts;
    this.#parked.release(this.#groups, output, this.#limit, this.#handled);
    if (hasWork || output.counts.created > 0 || output.counts.held < held) await this.#groups.save(ledger);
    return output;
  }

  close(): void {
    this.#lookahead?.close();
    this.#parked.close();
    this.#opener.close();
  }

  async #splitInTurn(chunk: Chunk<In>, output: StageOutput): Promise<void> {
    const context = this.#context;
    const { ledger } = chunk;
    this.#isStalled = false;
    this.#closesAt = context.clock.now() + LINGER;
    if (this.#hasBacklog) {
      this.#backlog.put(ledger, storable(context, chunk));
      if (!context.isHeldBack()) await this.#splitBacklog(output);
    } else {
      const done = await this.#splitBatch(chunk, output);
      this.#hasBacklog = done < chunk.values.length;
      this.#backlog.put(ledger, slice(chunk, done));
    }
    const rest = this.#open?.rest;
    this.#isStalled = rest instanceof SourceStream && !rest.isReady;
    context.wakeAt(this.#hasBacklog && !this.#isStalled ? 0 : undefined);
    if (this.#hasBacklog) ledger.ending = undefined;
    if (this.#hasBacklog && output.counts.created >= this.#limit) ledger.taken = ledger.size;
  }

  async #load(): Promise<void> {
    this.#groups = await Groups.open(this.#context, this.#caller.stage.isCaught);
    this.#backlog = await Backlog.open(this.#context);
    let { cut } = this.#groups.inTurn;
    for await (const batch of this.#backlog.all()) {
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

  #begin(message: In, origin: Origin, cut: Cut | undefined): Begun {
    const ticket = this.#parked.ticketFor(message);
    return { ticket, parts: this.#opener.begin(message, origin, cut, ticket) };
  }

  async #splitBacklog(output: StageOutput): Promise<void> {
    for (;;) {
      const batch = await this.#backlog.first();
      this.#hasBacklog = batch !== undefined;
      if (!batch || this.#isFull(output)) return;
      const done = await this.#splitBatch(batch, output);
      if (done > 0) this.#backlog.remove(output.ledger, batch, done);
      if (done < batch.values.length) return;
    }
  }

  #isFull({ counts, ledger }: StageOutput): boolean {
    return counts.created >= this.#limit || (counts.created > 0 && ledger.bytes >= MAX_CHUNK_BYTES);
  }

  /** Returns how many of the batch's entries it finished or parked. It stops early only if the rest can be stored. */
  async #splitBatch({ values, origins }: Batch, output: StageOutput): Promise<number> {
    let firstStorable: number | undefined;
    const canStopAt = (index: number): boolean =>
      index >= (firstStorable ??= values.findLastIndex((value) => whyUnstorable(value)) + 1);
    const groups = this.#groups;
    const { inTurn } = groups;
    for (let index = 0; index < values.length; index++) {
      const message = values[index] as In;
      const origin = origins[index]!;
      if (isNote(origin)) {
        output.push(message, origin);
        continue;
      }
      if (output.counts.created >= MAX_PARTS && canStopAt(index)) return index;
      const begun = this.#open
        ? undefined
        : (this.#lookahead?.take(origin) ?? this.#begin(message, origin, inTurn.cut));
      const { ticket } = begun ?? this.#open!;
      let parts = begun?.parts;
      try {
        if (parts instanceof Promise) parts = await parts;
        if (Array.isArray(parts) && !inTurn.cut) {
          this.#parked.keepInLine(ticket);
          groups.emitWhole(parts, message, origin, output);
        } else {
          this.#open ??= {
            ticket,
            rest: parts instanceof SourceStream ? parts : await this.#opener.iterate(parts, origin, inTurn.cut, ticket),
          };
          if (!(await this.#emitRest(origin, output, canStopAt.bind(undefined, index)))) {
            groups.noteLast(inTurn, output);
            return index;
          }
          // A page that was asked for ahead may have parked it.
          if (ticket.parked) throw ticket.parked;
          groups.end(inTurn, message, origin, output);
        }
        this.#handled++;
      } catch (error) {
        this.#setAside(ticket, origin, parts, error, output);
      }
      ticket.isOver = true;
      this.#open = undefined;
    }
    return values.length;
  }

  /** The message in turn is parked, or has failed. */
  #setAside(ticket: Ticket, origin: Origin, parts: unknown, error: unknown, output: StageOutput): void {
    const { inTurn } = this.#groups;
    if (ticket.parked) {
      this.#groups.noteLast(inTurn, output);
      const whole = Array.isArray(parts) && !inTurn.cut ? parts : undefined;
      this.#parked.add(ticket, origin, inTurn.cut, this.#open?.rest ?? whole, output);
      inTurn.cut = undefined;
    } else if (isRecordError(error)) {
      this.#groups.fail(inTurn, ticket.message, origin, error, this.#handled++, output);
    } else {
      throw error;
    }
  }

  /** Returns false if the chunk closed first. */
  async #emitRest(of: Origin, output: StageOutput, canStop: () => boolean): Promise<boolean> {
    const { clock } = this.#context;
    const { rest, ticket } = this.#open!;
    const groups = this.#groups;
    while (!(this.#isFull(output) && canStop())) {
      if (!(rest instanceof SourceStream)) {
        const pending = this.#caller.step(rest, of, ticket);
        const next = 'then' in pending ? await pending : pending;
        this.#parked.keepInLine(ticket);
        if (next.done) return true;
        groups.emit(groups.inTurn, next.value, of, output);
        // Each time that the chunk has doubled, so that large parts close it early and small ones cost nothing.
        const { created } = output.counts;
        if ((created & (created - 1)) === 0) output.ledger.weigh(next.value, created);
      } else if (rest.isReady) {
        this.#parked.keepInLine(ticket);
        if (rest.hasPages) groups.emitPage(groups.inTurn, rest.take(), rest, of, output);
        else if (typeof rest.outcome === 'object') throw rest.outcome.error;
        else return true;
      } else {
        const left = this.#closesAt - clock.now();
        if (left <= 0 && canStop()) break;
        const cancel = left > 0 ? clock.setTimer(left, rest.news.notify) : undefined;
        await rest.news.wait();
        cancel?.();
      }
    }
    return false;
  }
}
