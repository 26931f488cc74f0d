import { isDeepStrictEqual } from 'node:util';
import type { Page, Reader } from '../core/channel.ts';
import { type Chunk, type Ending, type Ledger, MAX_CHUNK_BYTES } from '../core/chunk.ts';
import type { Clock } from '../core/clock.ts';
import { encode } from '../core/codec.ts';
import { keyInInput, type Origin, type SourceKey } from '../core/origin.ts';
import { checkKeys, IDLE_WAIT, recordsIn } from '../core/page.ts';
import type { Input } from '../core/plan.ts';
import { StageOutput } from '../core/stage-output.ts';

/** A chunk that is not full closes this long after its first record came. */
const LINGER = 100;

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
  #recordsRead: number;
  #position: unknown;
  #pages: Page<unknown>[] = [];
  #records = 0;
  #bytes = 0;
  #firstPageAt = 0;
  #isReading = false;
  #idleUntil = 0;
  #ending: Ending | undefined;
  #failure: { error: unknown } | undefined;

  constructor(reader: Pick<Reader<unknown>, 'read'>, settings: FeedSettings, onNews: () => void) {
    this.#reader = reader;
    this.#settings = settings;
    this.#recordsRead = settings.recordsRead;
    this.#ending = settings.ended;
    this.#onNews = onNews;
  }

  /** Set once the source has ended and all that it gave has been taken. */
  get ending(): Ending | undefined {
    return this.#pages.length === 0 ? this.#ending : undefined;
  }

  /**
   * Works towards a chunk of `size` records. Returns `ready`, or else the time at which to ask again if there has been
   * no news by then. A failed read is thrown once the pages before it have been taken.
   */
  advance(size: number): 'ready' | number {
    const { clock, input } = this.#settings;
    const now = clock.now();
    const lingers = this.#pages.length > 0 && input.chunk === undefined;
    if (this.#pages.length > 0) {
      const isLast = this.#ending !== undefined || this.#failure !== undefined;
      const isClosed =
        lingers && (this.#bytes >= MAX_CHUNK_BYTES || now >= this.#firstPageAt + LINGER || now < this.#idleUntil);
      if (this.#records >= size || isLast || isClosed) return 'ready';
    }
    if (this.#failure) throw this.#failure.error;
    if (now < this.#idleUntil) return this.#idleUntil;
    if (!this.#isReading && !this.#ending) void this.#read(size - this.#records);
    return lingers ? this.#firstPageAt + LINGER : Infinity;
  }

  take(ledger: Ledger): Chunk {
    const { input, isFirst, placeOf } = this.#settings;
    const output = new StageOutput({ id: input.id, isAggregated: () => false, placeOf }, ledger);
    const originOf = (key: SourceKey): SourceKey => (isFirst ? key : keyInInput(input.id, key));
    const keysOfPages: SourceKey[][] = [];
    let records = 0;
    for (const { values, keys, bad = [], state = [] } of this.#pages) {
      for (const [key, value] of state)
        ledger.changes.set(this.#settings.statePrefix + key, value === undefined ? undefined : encode(value));
      const first = this.#recordsRead + records + 1;
      const ownKeys = keys ?? values.map((_, index) => first + index);
      keysOfPages.push(isFirst ? ownKeys : ownKeys.map(originOf));
      for (const { raw, key, error, index } of bad) output.fail(raw, originOf(key), error, records + index);
      records += values.length + bad.length;
    }
    // `concat` copies whole pages at once, where `flat` goes value by value.
    const values = ([] as unknown[]).concat(...this.#pages.map((page) => page.values));
    const origins = ([] as Origin[]).concat(...keysOfPages);
    const { position, fingerprint, fraction } = this.#pages.at(-1)!;
    ledger.source = { position, fingerprint, fraction };
    ledger.taken = output.counts.in = records;
    ledger.bytes = this.#bytes;
    output.counts.out = values.length;
    this.#recordsRead += records;
    this.#pages = [];
    this.#records = this.#bytes = 0;
    return { values, origins, ledger };
  }

  async #read(max: number): Promise<void> {
    const { clock, input, drain } = this.#settings;
    this.#isReading = true;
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
    } catch (error) {
      this.#failure = { error };
    }
    this.#isReading = false;
    this.#onNews();
  }

  #add(page: Page<unknown>): void {
    checkKeys(page, this.#settings.input.source);
    if (this.#pages.length === 0) this.#firstPageAt = this.#settings.clock.now();
    this.#pages.push(page);
    this.#position = page.position;
    this.#records += recordsIn(page);
    this.#bytes += page.bytes ?? 0;
  }
}
