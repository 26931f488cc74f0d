import type { SinkContext, Writer } from 'millrace';
import { messageOf } from 'millrace/kit';
import { lostOutput } from './disk.ts';
import type { Encoder } from './encoder.ts';
import { fileName } from './file-names.ts';
import { fillParts } from './fill-parts.ts';
import { type Change, emptyPart, Journal, type Part } from './journal.ts';
import type { Output } from './output.ts';
import { type CompleteFile, Publisher } from './publisher.ts';
import { type StagedReceipt, Staging } from './staging.ts';

/** A journal is written anew when it is this much longer than twice what it needs to hold. */
const SLACK = 4 * 1024 * 1024;
const BYTES_FOR_A_PART = 200;

const TRY_AGAIN_AFTER = 10_000;

const LAST_BATCH = 'end';

/** The files of a sink that rolls or splits. Each is published when it is full, when its period is over, or at the end. */
export class ManyFiles<T> implements Writer<T, StagedReceipt> {
  readonly #output: Output<T>;
  readonly #encoder: Encoder<T>;
  readonly #context: SinkContext<StagedReceipt>;
  readonly #staging: Staging;
  readonly #publisher: Publisher;
  /** By key. */
  readonly #parts = new Map<string, Part>();
  #journal: Journal;
  /** The start of the period that the open files belong to, or of the earliest that later ones can. */
  #period = -Infinity;
  /** Set once the journal lacks a change to the parts. */
  #isStale = false;
  #isEnding = false;
  #hasRows: boolean;
  /** Set from a commit until the store has it. No file is published by the clock meanwhile. */
  #pending: Change | undefined;
  #cancelTimer: (() => void) | undefined;
  #timedWork: Promise<void> | undefined;
  /** The journal's length below which it can't have outgrown its use. */
  #weighAt = SLACK;

  private constructor(output: Output<T>, encoder: Encoder<T>, context: SinkContext<StagedReceipt>, staging: Staging) {
    this.#output = output;
    this.#encoder = encoder;
    this.#context = context;
    this.#staging = staging;
    this.#publisher = new Publisher(output, staging, context);
    this.#journal = new Journal(staging.segments(context.receipt?.segments));
    this.#hasRows = context.receipt !== undefined;
  }

  static async open<T>(
    output: Output<T>,
    encoder: Encoder<T>,
    context: SinkContext<StagedReceipt>,
  ): Promise<ManyFiles<T>> {
    const files = new ManyFiles(output, encoder, context, await Staging.open(output, context));
    try {
      await files.#recover();
      return files;
    } catch (error) {
      await files.close(false);
      throw error;
    }
  }

  readonly commit = async (rows: T[], sequence: number): Promise<StagedReceipt> => {
    if (this.#isEnding) throw lostOutput(this.#output.site.identity);
    await this.#stopTimer();
    try {
      await this.#endPeriodIfOver();
      await this.#compactIfDue();
      const { pieces, open, full } = fillParts(rows, this.#parts, this.#encoder, this.#output.settings);
      this.#pending = { isFresh: false, open, full, batch: `full-${sequence}`, period: this.#period };
      await this.#journal.append(pieces, this.#pending);
      await this.#journal.segments.sync();
      return this.#staging.receiptOf(this.#journal.segments);
    } finally {
      this.#startTimer();
    }
  };

  async committed(): Promise<void> {
    const change = this.#pending!;
    this.#hasRows = true;
    this.#apply(change);
    await this.#staging.committed();
    await this.#publish(change.batch, change.full);
    this.#pending = undefined;
    this.#startTimer();
  }

  async close(complete: boolean): Promise<void> {
    this.#isEnding = true;
    try {
      await this.#stopTimer();
      // With no rows at all there is still a first file, unless there is no key to name it by.
      const isEmpty = !this.#hasRows && !this.#output.settings.splitBy;
      if (complete && isEmpty) await this.#endPeriodIfOver();
      if (complete && !this.#staging.isPublished)
        await this.#publish(LAST_BATCH, isEmpty ? [emptyPart('', 1)] : this.#withRows());
    } finally {
      await this.#journal.segments.close();
    }
    await (complete ? this.#staging.finish() : this.#staging.leave());
  }

  async #recover(): Promise<void> {
    this.#isEnding = this.#staging.isPublished || this.#publisher.hasBegun(LAST_BATCH);
    if (this.#staging.isPublished) return;
    let last: Change | undefined;
    for await (last of this.#journal.changes()) this.#apply(last);
    if (!last) return;
    await this.#publish(last.batch, last.full);
    if (!this.#isEnding || this.#publisher.hasBegun(`period-${this.#period}`)) await this.#endPeriodIfOver();
    this.#startTimer();
  }

  #apply({ isFresh, open, period }: Change): void {
    if (isFresh) this.#parts.clear();
    for (const part of open) this.#parts.set(part.key, part);
    this.#period = period;
  }

  #withRows(): Part[] {
    return [...this.#parts.values()].filter(({ rows }) => rows > 0);
  }

  /**
   * No commit says so, as there may be none for a long time. A writer that recovers finds the period over too, or else
   * the batch that was begun for it.
   */
  async #endPeriodIfOver(): Promise<void> {
    const { site, settings } = this.#output;
    const every = settings.roll?.every;
    if (every === undefined) return;
    const now = this.#context.shared.clock.now();
    const batch = `period-${this.#period}`;
    if (now < this.#period + every && !this.#publisher.hasBegun(batch)) return;
    const ended = this.#withRows();
    await this.#publish(batch, ended);
    if (site.rest.includes('{time}')) this.#parts.clear();
    else for (const { key, number } of ended) this.#parts.set(key, emptyPart(key, number + 1));
    this.#period = Math.max(this.#period + every, now - (now % every));
    this.#isStale = true;
  }

  async #compactIfDue(): Promise<void> {
    const old = this.#journal;
    if (!this.#isStale && (!this.#output.settings.roll || old.segments.length < this.#weighAt)) return;
    const parts = [...this.#parts.values()];
    this.#weighAt = SLACK + 2 * parts.reduce((sum, { size }) => sum + size + BYTES_FOR_A_PART, 0);
    if (!this.#isStale && old.segments.length < this.#weighAt) return;
    const open = parts.map((part) => ({ ...part, at: 0, length: 0 }));
    const pieces = open.map((part, index) => ({ part, length: part.size, blocks: old.blocksOf(parts[index]!) }));
    const change = { isFresh: true, open, full: [], batch: '', period: this.#period };
    this.#journal = new Journal(this.#staging.segments());
    await this.#journal
      .append(
        pieces.filter(({ length }) => length > 0),
        change,
      )
      .finally(() => old.segments.close());
    this.#staging.discardAfterCommit(...old.segments.all.map(({ name }) => name));
    this.#apply(change);
    this.#isStale = false;
  }

  async #publish(batch: string, parts: Part[]): Promise<void> {
    if (parts.length > 0) this.#staging.discardAfterCommit(await this.#publisher.publish(batch, this.#filesOf(parts)));
  }

  *#filesOf(parts: Part[]): Generator<CompleteFile> {
    for (const part of parts)
      yield {
        name: fileName(this.#output.site.rest, part.key, part.number, this.#period),
        blocks: this.#blocksOf(part),
      };
  }

  *#blocksOf(part: Part): Generator<Buffer> {
    yield* this.#journal.blocksOf(part);
    yield this.#encoder.end(part.state);
  }

  #startTimer(atLeast: number = 0): void {
    const { shared, log } = this.#context;
    const every = this.#output.settings.roll?.every;
    // Once a period has ended, no file has rows until the next commit.
    if (every === undefined || this.#pending || this.#isEnding || this.#isStale || !this.#hasRows) return;
    this.#cancelTimer?.();
    this.#cancelTimer = shared.clock.setTimer(Math.max(atLeast, this.#period + every - shared.clock.now()), () => {
      this.#timedWork = this.#endPeriodIfOver().then(
        () => this.#startTimer(),
        (error: unknown) => {
          log.error(`the files of a period that is over can't be published yet: ${messageOf(error)}`);
          this.#startTimer(TRY_AGAIN_AFTER);
        },
      );
    });
  }

  async #stopTimer(): Promise<void> {
    this.#cancelTimer?.();
    await this.#timedWork;
    this.#cancelTimer?.();
  }
}
