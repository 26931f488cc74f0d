import type { Page, Reader, SourceChange, SourceContext } from 'millrace';
import { backoffDelay, kindOf, messageOf, sleep } from 'millrace/kit';
import { closerOf } from '../../closer.ts';
import { digestOf } from './digest.ts';

/** One of the lists that a source reads side by side. */
export interface Strand {
  name: string;
  tenant: string | undefined;
  /** Its reader must be able to go on after an error. `prefix` is for its keys in the source's state. */
  open(position: unknown, prefix: string, signal: AbortSignal): Promise<Reader<unknown>>;
}

interface Offer {
  strand: Strand;
  page: Page<unknown>;
  taken: () => void;
}

const POSITIONS = 'positions/';
const BACKOFF = { initial: 1000, max: 60_000 };

/** The change that gives a strand its position. */
export function placing(name: string, position: unknown): SourceChange {
  const id = digestOf(name);
  return [POSITIONS + id, [id, position]];
}

/** Reads several lists, each at its own pace and with its own position, which is kept in the source's state. */
export class MergedReader implements Reader<unknown, number> {
  readonly #context: SourceContext;
  readonly #closer: AbortController;
  /** Without it, each strand is read once. */
  readonly #every: number | undefined;
  /** At most one for each strand, in the order in which they came. */
  readonly #offers: Offer[] = [];
  readonly #failures: { strand: Strand; error: unknown }[] = [];
  #unstarted: [Strand, unknown][] = [];
  #running = 0;
  #max = 1;
  #pages: number;
  #wake = (): void => {};

  private constructor(context: SourceContext, pages: number) {
    this.#context = context;
    this.#closer = closerOf(context.signal);
    this.#every = context.polling ? context.pollEvery : undefined;
    this.#pages = pages;
  }

  static async open(strands: Strand[], context: SourceContext, pages = 0): Promise<MergedReader> {
    const positions = new Map<string, unknown>();
    for await (const [id, position] of context.state.values<[string, unknown]>(POSITIONS)) positions.set(id, position);
    const reader = new MergedReader(context, pages);
    reader.#unstarted = strands.map((strand) => [strand, positions.get(digestOf(strand.name))]);
    return reader;
  }

  async read(max: number): Promise<Page<unknown, number> | 'end'> {
    this.#max = max;
    for (const [strand, position] of this.#unstarted.splice(0)) void this.#run(strand, position);
    for (;;) {
      const offer = this.#offers.shift();
      if (offer) return this.#accept(offer);
      // A tenant's failure is kept until the others are done.
      const failure = this.#failures.find(({ strand }) => strand.tenant === undefined || this.#running === 0);
      if (failure) throw failure.error;
      if (this.#running === 0) return 'end';
      await new Promise<void>((resolve) => (this.#wake = resolve));
    }
  }

  close(): void {
    this.#closer.abort();
    for (const offer of this.#offers.splice(0)) offer.taken();
  }

  #accept({ strand: { name, tenant }, page, taken }: Offer): Page<unknown, number> {
    const { values, keys = [], bad = [], state = [], position, bytes = 0 } = page;
    taken();
    return {
      values: tenant === undefined ? values : values.map((record) => ({ tenant, record })),
      keys: keys.map((key) => `${name} ${key}`),
      bad: bad.map((record) => ({ ...record, key: `${name} ${record.key}` })),
      state: [...state, placing(name, position)],
      position: ++this.#pages,
      bytes,
    };
  }

  async #run(strand: Strand, position: unknown): Promise<void> {
    const { signal } = this.#closer;
    let reader: Reader<unknown> | undefined;
    this.#running++;
    try {
      const opened = await this.#patiently(strand, () => strand.open(position, `${digestOf(strand.name)}/`, signal));
      reader = opened;
      for (;;) {
        const page = await this.#patiently(strand, () => opened.read(this.#max));
        signal.throwIfAborted();
        if (typeof page === 'object') await this.#offer(strand, page);
        else if (this.#every === undefined) break;
        else await sleep(this.#context.shared.clock, this.#every, signal);
      }
    } catch (error) {
      if (!signal.aborted && strand.tenant !== undefined)
        this.#context.log.warn(`${strand.name} is left for the next run: ${messageOf(error)}`);
      this.#failures.push({ strand, error });
    }
    await reader?.close();
    this.#running--;
    this.#wake();
  }

  #offer(strand: Strand, page: Page<unknown>): Promise<void> {
    return new Promise((taken) => {
      this.#offers.push({ strand, page, taken });
      this.#wake();
    });
  }

  /** A service tries a tenant again for as long as it takes, whatever is wrong with it. */
  async #patiently<T>(strand: Strand, work: () => Promise<T>): Promise<T> {
    const { signal } = this.#closer;
    const { log } = this.#context;
    for (let failures = 1; ; failures++) {
      try {
        return await work();
      } catch (error) {
        if (signal.aborted || this.#every === undefined || strand.tenant === undefined) throw error;
        log.warn({ kind: kindOf(error) }, `${strand.name} waits, and the others go on: ${messageOf(error)}`);
        await sleep(this.#context.shared.clock, backoffDelay(failures, BACKOFF), signal);
      }
    }
  }
}
