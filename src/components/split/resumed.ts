import { approximateSize } from '../../core/approximate-size.ts';
import { endsByItself, RATE_LIMIT } from '../../core/call-scope.ts';
import type { Origin } from '../../core/origin.ts';
import type { StageOutput } from '../../core/stage-output.ts';
import type { Caller } from '../caller.ts';
import { isRecordError } from '../outcome.ts';
import { type Attendant, ParkedError } from '../parking/attendant.ts';
import type { Recall } from '../parking/recalls.ts';
import type { Groups, Splitting } from './groups.ts';
import { abandon, type AnyIterator, type Opener, type Rest } from './opener.ts';
import { AHEAD, SourceStream } from './source-stream.ts';

/** The first of a line hands in what an iterator has given after this many milliseconds. */
const LINGER = 50;

/** A parked message of a split, as it is stored. */
export interface ParkedSplitting<In> extends Splitting {
  message: In;
}

export interface SplitTools<In> {
  caller: Caller<In, unknown>;
  opener: Opener<In>;
}

/**
 * A parked message whose turn has come. It gives its parts in instalments, one for each recall, and its source or
 * iterator stays open between them. So it attends its own calls, and tells the latest recall of them.
 */
export class Resumed<In> implements Attendant {
  parked: ParkedError | undefined;
  isOver = false;
  readonly splitting: ParkedSplitting<In>;
  readonly #origin: Origin;
  readonly #tools: SplitTools<In>;
  #rest: Rest | undefined;
  #adopted: SourceStream | undefined;
  /** What an array or an iterator has given since the last instalment. */
  #parts: unknown[] = [];
  #outcome: 'end' | { error: unknown } | undefined;
  #recall: Recall | undefined;
  #key: string | undefined;
  #waits = 0;

  constructor(splitting: ParkedSplitting<In>, origin: Origin, tools: SplitTools<In>) {
    this.splitting = splitting;
    this.#origin = origin;
    this.#tools = tools;
  }

  /** Takes over what the message had got, but not given, when it was parked, so that no call is made twice for it. */
  adopt(parts: unknown[] | SourceStream): this {
    if (parts instanceof SourceStream) {
      this.#rest = this.#adopted = parts;
      parts.attendant = this;
    } else {
      this.#parts = parts.slice();
      this.#outcome = 'end';
    }
    return this;
  }

  mayPark(key: string, wait: number, reason: string): void {
    this.#key = key;
    this.#recall?.mayPark(key, 0, RATE_LIMIT);
    if (!endsByItself(reason)) this.parked ??= new ParkedError(key, wait, reason);
    if (this.parked) throw this.parked;
  }

  noteHeldUp(change: 1 | -1): void {
    this.#waits += change;
    this.#recall?.noteHeldUp(change);
  }

  /** Resolves when it has an instalment to give. After a rejection it is of no more use. */
  async prepare(recall: Recall): Promise<void> {
    this.#recall = recall;
    if (this.#key !== undefined) recall.mayPark(this.#key, 0, RATE_LIMIT);
    recall.noteHeldUp(this.#waits);
    try {
      if (!this.#rest && !this.#outcome) await this.#open();
      if (this.#rest instanceof SourceStream) await this.#awaitPages(this.#rest, recall);
      else if (this.#rest) await this.#pull(this.#rest, recall);
    } catch (error) {
      abandon(this.#rest);
      // An adopted stream ends where its message was parked.
      if (error instanceof ParkedError && !this.parked && this.#rest && this.#rest === this.#adopted)
        return this.#restart(recall);
      // What an iterator gave before it was parked is progress, which must not be lost each time.
      if (this.parked && this.#parts.length > 0) return;
      if (this.parked) recall.mayPark(this.parked.key, this.parked.wait, this.parked.reason);
      if (!isRecordError(error)) throw error;
      this.#outcome = { error };
    }
  }

  /** `handled` counts the messages that the stage has finished in this chunk. */
  give(groups: Groups, output: StageOutput, handled: number): void {
    const { splitting } = this;
    const origin = this.#origin;
    const stream = this.#rest instanceof SourceStream ? this.#rest : undefined;
    for (const part of this.#parts.splice(0)) groups.emit(splitting, part, origin, output);
    if (!this.#outcome) groups.noteLast(splitting, output);
    while (stream?.hasPages) groups.emitPage(splitting, stream.take(), stream, origin, output);
    const outcome = this.#outcome ?? (stream?.outcome === 'end' ? 'end' : undefined);
    this.isOver = outcome !== undefined;
    if (outcome === 'end') groups.end(splitting, splitting.message, origin, output);
    else if (outcome) groups.fail(splitting, splitting.message, origin, outcome.error, handled, output);
  }

  #restart(recall: Recall): Promise<void> {
    this.#rest = undefined;
    recall.noteHeldUp(-this.#waits);
    return this.prepare(recall);
  }

  async #open(): Promise<void> {
    const { opener } = this.#tools;
    const { message, cut } = this.splitting;
    const parts = await opener.begin(message, this.#origin, cut, this);
    if (Array.isArray(parts) && !cut) {
      this.adopt(parts);
    } else {
      this.#rest = parts instanceof SourceStream ? parts : await opener.iterate(parts, this.#origin, cut, this);
    }
  }

  /** One that can't give yet keeps its slot for as long as it reads, so that a line reads no more sources than it may. */
  async #awaitPages(stream: SourceStream, recall: Recall): Promise<void> {
    while (!(recall.isFirst ? stream.isReady : stream.isResting)) await stream.news.wait();
    if (!stream.hasPages && typeof stream.outcome === 'object') throw stream.outcome.error;
  }

  async #pull(iterator: AnyIterator, recall: Recall): Promise<void> {
    const { caller } = this.#tools;
    const { clock } = caller.stage;
    const closesAt = clock.now() + LINGER;
    let bytes = 0;
    const isFull = (): boolean => this.#parts.length >= AHEAD.records || bytes >= AHEAD.bytes;
    do {
      if (this.parked) throw this.parked;
      const next = await caller.step(iterator, this.#origin, this);
      if (next.done) this.#outcome = 'end';
      else this.#parts.push(next.value);
      bytes += approximateSize(next.value);
    } while (!this.#outcome && !isFull() && !(recall.isFirst && clock.now() >= closesAt));
  }
}
