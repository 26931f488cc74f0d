import type { Page, Reader, Source } from '../../core/channel.ts';
import { sleep } from '../../core/clock.ts';
import { FatalError, InterruptedError, messageOf } from '../../core/errors.ts';
import type { FileLine, Origin, SourceKey } from '../../core/origin.ts';
import { checkKeys, IDLE_WAIT, placeIn, recordsIn } from '../../core/page.ts';
import { Pulse } from '../../core/pulse.ts';
import type { Caller } from '../caller.ts';
import type { Attendant } from '../parking/attendant.ts';
import { sourceStateOf } from './source-state.ts';

/** It reads on while the pages that wait to be taken hold less than this. */
export const AHEAD = { records: 1000, bytes: 1024 * 1024, pages: 100 };

export interface StreamSettings {
  caller: Pick<Caller<unknown, unknown>, 'stage' | 'persist'>;
  /** The message whose parts it gives. */
  origin: Origin;
  /** Where an earlier stream of the message left off. */
  cut: { group: number; source?: { position: unknown } } | undefined;
  attendant: Attendant;
  pageSize: () => number;
  onNews: (stream: SourceStream) => void;
}

/** One message's source, read a little ahead of its use. After an outage it is opened again where it was. */
export class SourceStream {
  readonly identity: string;
  /** Resolves once it reads no more, for whatever reason. */
  readonly closed: Promise<void>;
  /** Notified when it has read a page, or has ended. */
  readonly news = new Pulse();
  /** The group under which its state is kept, from the first page that is taken. */
  group: number | undefined;
  /** Who attends its next reads. */
  attendant: Attendant;
  readonly #source: Source<unknown>;
  readonly #settings: StreamSettings;
  readonly #abort = new AbortController();
  readonly #taken = new Pulse();
  readonly #pages: Page<unknown>[] = [];
  /** After the last page that was taken. */
  #position: unknown;
  #reader: Promise<Reader<unknown>> | undefined;
  /** Stays set if a read fails or times out, which leaves its reader unfit for another. */
  #isReading = false;
  #outcome: 'end' | { error: unknown } | undefined;

  constructor(source: Source<unknown>, settings: StreamSettings) {
    this.identity = source.identity;
    this.#source = source;
    this.#settings = settings;
    this.attendant = settings.attendant;
    this.#position = settings.cut?.source?.position;
    this.group = settings.cut?.group;
    this.closed = this.#run();
  }

  get hasPages(): boolean {
    return this.#pages.length > 0;
  }

  /** What follows the pages that it has, once that is known. */
  get outcome(): 'end' | { error: unknown } | undefined {
    return this.#outcome;
  }

  get isReady(): boolean {
    return this.hasPages || this.#outcome !== undefined;
  }

  /** Whether it reads no more unless a page is taken. */
  get isResting(): boolean {
    return this.#isFull || this.#outcome !== undefined;
  }

  /** Only while it has pages. */
  take(): Page<unknown> {
    const page = this.#pages.shift()!;
    this.#position = page.position;
    this.#taken.notify();
    return page;
  }

  place(key: SourceKey): string {
    return placeIn(this.#source, key);
  }

  locate(key: SourceKey | undefined): FileLine | undefined {
    return key === undefined ? undefined : this.#source.locate?.(key);
  }

  close(): void {
    this.#abort.abort(new InterruptedError('the source is no longer read'));
    this.#taken.notify();
  }

  async #run(): Promise<void> {
    const { caller, origin } = this.#settings;
    const onNews = (): void => {
      this.news.notify();
      this.#settings.onNews(this);
    };
    try {
      for (;;) {
        while (this.#isFull && !this.#abort.signal.aborted) await this.#taken.wait();
        const page = await caller.persist(() => this.#read(), origin, this.attendant);
        this.#isReading = false;
        if (page === 'end') break;
        if (page === 'idle') await sleep(caller.stage.clock, IDLE_WAIT, caller.stage.stopping);
        else this.#pages.push(page);
        onNews();
      }
      this.#outcome = 'end';
    } catch (error) {
      this.#outcome = { error };
    }
    onNews();
    // A read that has timed out would hold its reader's closing up.
    if (this.#isReading) this.close();
    await this.#closeReader();
  }

  get #isFull(): boolean {
    const sum = (of: (page: Page<unknown>) => number): number => this.#pages.reduce((all, page) => all + of(page), 0);
    return (
      this.#pages.length >= AHEAD.pages ||
      sum(recordsIn) >= AHEAD.records ||
      sum(({ bytes = 0 }) => bytes) >= AHEAD.bytes
    );
  }

  async #read(): Promise<Page<unknown> | 'idle' | 'end'> {
    this.#abort.signal.throwIfAborted();
    if (this.#isReading) void this.#closeReader();
    this.#isReading = true;
    const reader = await (this.#reader ??= this.#open());
    if (reader.committing !== undefined || reader.committed !== undefined)
      throw new FatalError(`${this.identity} claims or acknowledges its records, so only read() or poll() can take it`);
    const page = await reader.read(this.#settings.pageSize());
    if (typeof page === 'object') checkKeys(page, this.#source);
    return page;
  }

  async #open(): Promise<Reader<unknown>> {
    const { caller, origin } = this.#settings;
    const { stage } = caller;
    // A reader must find the state that goes with its position, and pages change it only as they are taken.
    if (this.#pages.some(({ state }) => state?.length)) this.#pages.length = 0;
    return this.#source.openReader(
      {
        polling: false,
        showsKeys: false,
        instance: `${stage.idOf(origin)}/${stage.id}`,
        token: stage.token,
        state: sourceStateOf(stage.state, this.group),
        log: stage.log,
        shared: stage.shared,
        signal: this.#abort.signal,
      },
      this.#pages.length > 0 ? this.#pages.at(-1)!.position : this.#position,
    );
  }

  async #closeReader(): Promise<void> {
    const opening = this.#reader;
    this.#reader = undefined;
    try {
      await (await opening?.catch(() => undefined))?.close();
    } catch (error) {
      this.#settings.caller.stage.log.warn(`could not close ${this.identity}: ${messageOf(error)}`);
    }
  }
}
