import { isDeepStrictEqual } from 'node:util';
import type { Page, Reader } from '../core/channel.ts';
import { type Chunk, type Ending, type Ledger, MAX_CHUNK_BYTES } from '../core/chunk.ts';
import type { Clock } from '../core/clock.ts';
import { encode } from '../core/codec.ts';
import { keyInInput, type Origin, type SourceKey } from '../core/origin.ts';
import { checkKeys, IDLE_WAIT, recordsIn } from '../core/page.ts';
import type { Input } from '../core/plan.ts';
import { StageOutput } from '../core/stage-output.ts';
import { RetriedError } from './retries.ts';
import { WholeGroups } from './whole-groups.ts';

/** A chunk that is not full closes this long after its first record came. */
const LINGER = 100;

/** An idle lane waits a millisecond for more with each so many records, so a trickle passes at once and a flood in large chunks. */
const RECORDS_A_MILLISECOND = 4;

export interface FeedSettings {
  input: Input;
  /** Whether it is the flow's first, whose keys are origins as they are. */
  isFirst: boolean;
  drain: boolean;
  clock: Clock;
  /** How many records earlier chunks have read. */
  recordsRead: number;
  /** Set if the source must not be read, because its end has committed. */
  ended: Ending | undefined;
  /** Where in the keyspace the source's state is. */
  statePrefix: string;
  placeOf: (origin: Origin) => string;
}

/** Reads pages, one at a time and only when asked, and gathers them into a chunk. */
export class SourceFeed {
  readonly #reader: Pick<Reader<unknown>, 'read'>;
  readonly #settings: FeedSettings;
  readonly #onNews: () => void;
  readonly #groups: WholeGroups | undefined;
  #recordsRead: number;
  #position: unknown;
  #pages: Page<unknown>[] = [];
  #records = 0;
  #bytes = 0;
  #firstPageAt = 0;
  #isReading = false;
  #idleUntil = 0;
  /** Whether the source has had news since the last read began. */
  #isWoken = false;
  #lastChunk = { takenAt: 0, records: 0, hasCommitted: true };
  #ending: Ending | undefined;
  #failure: { error: unknown } | undefined;

  constructor(reader: Pick<Reader<unknown>, 'read'>, settings: FeedSettings, onNews: () => void) {
    this.#reader = reader;
    this.#settings = settings;
    this.#recordsRead = settings.recordsRead;
    this.#ending = settings.ended;
    this.#onNews = onNews;
    const { together } = settings.input;
    const placeOf = ({ keys }: Page<unknown>, index: number): string =>
      settings.placeOf(this.#originOf(keys?.[index] ?? this.#recordsRead + this.#records + index + 1));
    this.#groups = together && new WholeGroups(together, placeOf);
  }

  /** Set once the source has ended and all that it gave has been taken. */
  get ending(): Ending | undefined {
    return this.#wholePages === 0 ? this.#ending : undefined;
  }

  get isReading(): boolean {
    return this.#isReading;
  }

  /**
   * Works towards a chunk of `size` records. Returns `ready`, or else the time at which to ask again if there has been
   * no news by then. A failed read is thrown once the pages before it have been taken.
   */
  advance(size: number): 'ready' | number {
    const { clock, input } = this.#settings;
    const now = clock.now();
    const lingers = this.#pages.length > 0 && input.chunk === undefined;
    const isLast = this.#ending !== undefined || this.#failure !== undefined;
    const closesAt = this.#firstPageAt + (this.#pages.at(-1)?.isLatest ? this.#lingerFor(this.#records) : LINGER);
    const isClosed = lingers && (this.#bytes >= MAX_CHUNK_BYTES || now >= closesAt || now < this.#idleUntil);
    const isDue = this.#records >= size || isLast || isClosed;
    if (isDue && this.#wholePages > 0 && (!this.#groups || isLast || this.#closesHere(this.#groups, size, isClosed)))
      return 'ready';
    if (this.#failure) throw this.#failure.error;
    const { takenAt, records } = this.#lastChunk;
    const readsAt = Math.min(this.#idleUntil, this.#isWoken ? takenAt + this.#lingerFor(records) : Infinity);
    if (now < readsAt) return readsAt;
    // A source has a position only after a page, so the end of a group is looked for one record at a time.
    if (!this.#isReading && !this.#ending) void this.#read(isDue ? 1 : size - this.#records);
    return lingers && !isDue ? closesAt : Infinity;
  }

  wake(): void {
    if (this.#isWoken) return;
    this.#isWoken = true;
    this.#onNews();
  }

  /** While a chunk is under way, the next would only queue up behind it. */
  #lingerFor(records: number): number {
    return this.#lastChunk.hasCommitted ? Math.min(LINGER, Math.floor(records / RECORDS_A_MILLISECOND)) : LINGER;
  }

  get #wholePages(): number {
    return this.#groups?.wholePages ?? this.#pages.length;
  }

  /** A chunk closes at the first end of a group that makes it full, or at any if its time is up. */
  #closesHere({ wholePages }: WholeGroups, size: number, isClosed: boolean): boolean {
    return isClosed || this.#records - recordsOf(this.#pages.slice(wholePages)) >= size;
  }

  #originOf(key: SourceKey): SourceKey {
    const { input, isFirst } = this.#settings;
    return isFirst ? key : keyInInput(input.id, key);
  }

  take(ledger: Ledger): Chunk {
    const { input, isFirst, placeOf } = this.#settings;
    const output = new StageOutput({ id: input.id, isAggregated: () => false, placeOf }, ledger);
    const originOf = (key: SourceKey): SourceKey => this.#originOf(key);
    const pages = this.#pages.splice(0, this.#wholePages);
    this.#groups?.take();
    const keysOfPages: SourceKey[][] = [];
    let records = 0;
    for (const { values, keys, bad = [], state = [] } of pages) {
      for (const [key, value] of state)
        ledger.changes.set(this.#settings.statePrefix + key, value === undefined ? undefined : encode(value));
      const first = this.#recordsRead + records + 1;
      const ownKeys = keys ?? values.map((_, index) => first + index);
      keysOfPages.push(isFirst ? ownKeys : ownKeys.map(originOf));
      for (const record of bad) output.failToRead(record, originOf(record.key), records + record.index);
      records += values.length + bad.length;
    }
    // `concat` copies whole pages at once, where `flat` goes value by value.
    const values = ([] as unknown[]).concat(...pages.map((page) => page.values));
    const origins = ([] as Origin[]).concat(...keysOfPages);
    const { position, fingerprint, fraction } = pages.at(-1)!;
    ledger.source = { position, fingerprint, fraction };
    ledger.taken = output.counts.in = records;
    ledger.bytes = pages.reduce((sum, { bytes = 0 }) => sum + bytes, 0);
    output.counts.out = values.length;
    this.#recordsRead += records;
    this.#records -= records;
    this.#bytes -= ledger.bytes;
    this.#firstPageAt = this.#settings.clock.now();
    const chunk = (this.#lastChunk = { takenAt: this.#firstPageAt, records, hasCommitted: false as boolean });
    ledger.onCommit.push(() => (chunk.hasCommitted = true));
    return { values, origins, ledger };
  }

  async #read(max: number): Promise<void> {
    const { clock, input, drain } = this.#settings;
    this.#isReading = true;
    this.#isWoken = false;
    this.#idleUntil = 0;
    try {
      // The news must come after this turn even if `read` throws at once, because nobody waits for it yet.
      const read = await Promise.resolve().then(() => this.#reader.read(max));
      const isNothing =
        typeof read === 'object' &&
        read.values.length === 0 &&
        !read.bad?.length &&
        !read.state?.length &&
        isDeepStrictEqual(read.position, this.#position);
      const page = isNothing && input.polling ? 'idle' : read;
      if (page !== 'idle' && page !== 'end') this.#add(page);
      else if (input.polling && drain) this.#ending = 'drained';
      else if (input.polling || page === 'idle') this.#idleUntil = clock.now() + (input.polling?.every ?? IDLE_WAIT);
      else this.#ending = 'complete';
      if (typeof page === 'string' && (input.polling || page === 'end')) this.#groups?.pause(!input.polling);
    } catch (error) {
      this.#failure = { error: RetriedError.wrap(error, input.retry) };
    }
    this.#isReading = false;
    this.#onNews();
  }

  #add(page: Page<unknown>): void {
    checkKeys(page, this.#settings.input.source);
    if (this.#pages.length === 0) this.#firstPageAt = this.#settings.clock.now();
    this.#groups?.add(page);
    // If a source's own objects lasted as long as the chunk, V8 would come to make them in its old heap. There they keep
    // their values alive long after the commit.
    this.#pages.push({ ...page, values: page.values.slice() });
    this.#position = page.position;
    this.#records += recordsIn(page);
    this.#bytes += page.bytes ?? 0;
  }
}

function recordsOf(pages: readonly Page<unknown>[]): number {
  return pages.reduce((sum, page) => sum + recordsIn(page), 0);
}
