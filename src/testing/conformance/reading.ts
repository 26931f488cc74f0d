import { setTimeout } from 'node:timers/promises';
import type { Page, Reader, Source } from '../../core/channel.ts';
import { whyUnstorable } from '../../core/codec.ts';
import type { DryRun } from '../../core/dry-run.ts';
import { messageOf } from '../../core/errors.ts';
import { checkKeys, IDLE_WAIT, recordsIn } from '../../core/page.ts';
import { show } from '../../core/show.ts';
import { asStored, type Bench, must } from './check.ts';

/** For this long a source may be idle, or give empty pages, although it has records left. */
const PATIENCE = 5000;

/** Plays the engine's part for one instance that reads a source, and holds its pages to the contract. */
export class Reading<T> {
  /** The pages that have committed. */
  readonly pages: Page<T>[] = [];
  readonly #bench: Bench;
  readonly #source: Source<T>;
  readonly #instance = crypto.randomUUID().slice(0, 16);
  readonly #state = new Map<string, unknown>();
  #position: unknown;
  #reader: Reader<T> | undefined;

  constructor(bench: Bench, source: Source<T>) {
    this.#bench = bench;
    this.#source = source;
    bench.atEnd(() => this.close());
  }

  get values(): T[] {
    return this.pages.flatMap(({ values }) => values);
  }

  /** Whether the reader wants to hear of commits. */
  get acknowledges(): boolean {
    return this.#reader?.committed !== undefined || this.#reader?.committing !== undefined;
  }

  /** Opens a new reader at the last committed page. */
  async open(dryRun?: DryRun): Promise<this> {
    await this.close();
    const entries = this.#state;
    async function* values<V>(prefix: string): AsyncGenerator<V> {
      for (const key of [...entries.keys()].toSorted())
        if (key.startsWith(prefix)) yield asStored(entries.get(key)) as V;
    }
    const context = { ...this.#bench.context(dryRun), showsKeys: true, instance: this.#instance, state: { values } };
    this.#reader = await this.#source.openReader(context, asStored(this.#position));
    return this;
  }

  /** The next page, or undefined if there is none. With `isExpected`, it waits for one while the source is idle. */
  async read(max: number, isExpected: boolean = false): Promise<Page<T> | undefined> {
    const { polling } = this.#bench.context();
    for (const giveUpAt = performance.now() + PATIENCE; ; await setTimeout(IDLE_WAIT)) {
      const page = await this.#reader!.read(max);
      if (page !== 'idle' && page !== 'end') return this.#checked(page, max);
      if (polling ? !isExpected : page === 'end') return undefined;
      if (performance.now() < giveUpAt) continue;
      must(
        polling,
        "read() keeps giving 'idle', so a job that reads the source would never end. Give 'end' at the end",
      );
      return undefined;
    }
  }

  async commit(page: Page<T>): Promise<void> {
    await this.#reader!.committing?.(page.position);
    this.#position = asStored(page.position);
    for (const [key, value] of page.state ?? [])
      if (value === undefined) this.#state.delete(key);
      else this.#state.set(key, asStored(value));
    this.pages.push(page);
    await this.#reader!.committed?.(page.position);
  }

  /** Reads and commits until the source has no more, or has given more than `count` records. `step` gets each page first. */
  async readAll(count: number, max: number, step = (page: Page<T>): Promise<void> => this.commit(page)): Promise<T[]> {
    let movedAt = performance.now();
    for (let page; this.values.length <= count && (page = await this.read(max, this.values.length < count));) {
      await step(page);
      if (page.values.length > 0) movedAt = performance.now();
      else if (this.#bench.context().polling && this.values.length === count) break;
      must(
        performance.now() - movedAt < PATIENCE,
        "read() keeps giving empty pages. Give 'end' or 'idle' when there is nothing",
      );
    }
    return this.values;
  }

  async close(): Promise<void> {
    const reader = this.#reader;
    this.#reader = undefined;
    await reader?.close();
  }

  #checked(page: Page<T>, max: number): Page<T> {
    must(Array.isArray(page?.values), `read() must give { values, position }, 'idle' or 'end', but gave ${show(page)}`);
    must(recordsIn(page) <= max, `read(${max}) gave ${recordsIn(page)} records`);
    must(!page.bad?.length, `a good record was given as a bad one: ${messageOf(page.bad?.[0]?.error)}`);
    const unstorable = whyUnstorable([page.position, page.state]);
    must(!unstorable, `a page's position and state must be plain data: ${unstorable?.message}`);
    checkKeys(page, this.#source);
    return page;
  }
}
