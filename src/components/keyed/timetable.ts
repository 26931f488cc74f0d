import { approximateSize } from '../../core/approximate-size.ts';
import { type Ledger, MAX_CHUNK_BYTES, MAX_CHUNK_MESSAGES } from '../../core/chunk.ts';
import type { StageContext } from '../../core/component.ts';
import { after, sortable, withPrefix } from '../../core/keyspace.ts';

/** What is left of a page is written again whenever some of it is taken, so pages stay small. */
const PAGE = { entries: 128, bytes: 16 * 1024 };

/** The most that is read at once to find the first entries. */
const POOL = { entries: 2 * MAX_CHUNK_MESSAGES, bytes: MAX_CHUNK_BYTES };

/** Chunks grow large while all goes into state, so takes start small again, in case what follows is slow. */
const FIRST_TAKE = 8;

type Entry<Item> = [due: number, serial: number, bytes: number, item: Item];

/** Entries in order, under the key of the first. */
type Page<Item> = Entry<Item>[];

/**
 * Items that wait in a stage's state, and leave in the order of their due times, and then of their arrival.
 *
 * Each chunk's items are sorted and stored in pages, so a row holds many items however their times are spread. Pages of
 * different chunks overlap. A take merges those that it reads, and writes back the rest as pages that don't.
 */
export class Timetable<Item> {
  readonly #context: StageContext;
  readonly #prefix: string;
  readonly #serialKey: string;
  #serial = 0;
  /** The first stored entry's place. Scans start there, and so pass over no page whose removal has yet to commit. */
  #first: Place | undefined;
  #added: Entry<Item>[] = [];
  #limit = FIRST_TAKE;

  private constructor(context: StageContext, prefix: string) {
    this.#context = context;
    this.#prefix = prefix;
    this.#serialKey = `serial/${prefix}`;
  }

  static async open<Item>(context: StageContext, prefix: string): Promise<Timetable<Item>> {
    const timetable = new Timetable<Item>(context, prefix);
    const [serial] = await context.state.get<number>([timetable.#serialKey]);
    if (serial === undefined) return timetable;
    timetable.#serial = serial;
    timetable.#first = await timetable.#firstFrom(prefix);
    return timetable;
  }

  /** Infinity if nothing is stored. */
  get nextDue(): number {
    return this.#first?.[0] ?? Infinity;
  }

  /** Grows with each item, and is above that of all stored ones. */
  get serial(): number {
    return this.#serial;
  }

  /** `due` is a whole number, and the item is storable. `bytes` is what taking it brings into memory. */
  add(due: number, item: Item, bytes: number = approximateSize(item)): void {
    this.#added.push([due, this.#serial++, bytes, item]);
  }

  save(ledger: Ledger): void {
    if (this.#added.length === 0) return;
    this.#write(ledger, this.#added.sort(byPlace));
    this.#context.state.set(ledger, this.#serialKey, this.#serial);
    this.#added = [];
  }

  /** Removes the first saved items that are due by `time`, as many as the chunk has room for. */
  async take(ledger: Ledger, time: number): Promise<[due: number, item: Item][]> {
    if (!this.#first || this.nextDue > time || this.#context.isHeldBack()) return [];
    const limit = Math.min(ledger.size, this.#limit);
    const { pages, isAllDue } = await this.#read(this.#first, time, limit);
    const lastHead = pages.at(-1)![0]!;
    const pool = ([] as Entry<Item>[]).concat(...pages).sort(byPlace);

    const taken: [number, Item][] = [];
    let bytes = 0;
    for (const entry of pool) {
      // Past the head of the last page that was read, an unread page may hold earlier entries.
      if (entry[0] > time || (!isAllDue && byPlace(entry, lastHead) > 0)) break;
      taken.push([entry[0], entry[3]]);
      bytes += entry[2];
      if (taken.length === limit || bytes >= MAX_CHUNK_BYTES) break;
    }

    const last = pool[taken.length - 1]!;
    const opened = pages.filter(([head]) => byPlace(head!, last) <= 0);
    const untouched = new Set(pages.slice(opened.length).flat());
    for (const [head] of opened) this.#context.state.delete(ledger, this.#keyOf(head!));
    this.#first = pages[opened.length]?.[0] ?? (await this.#firstFrom(after(this.#keyOf(lastHead))));
    this.#write(
      ledger,
      pool.slice(taken.length).filter((entry) => !untouched.has(entry)),
    );
    if (!this.#first) this.#context.state.delete(ledger, this.#serialKey);

    this.#limit = Math.max(FIRST_TAKE, 2 * (this.nextDue <= time ? limit : taken.length));
    ledger.taken = Math.max(ledger.taken, taken.length);
    ledger.bytes += bytes;
    return taken;
  }

  /** Reads pages until `wanted` entries are known to come first, or the pool is full. */
  async #read(first: Place, time: number, wanted: number): Promise<{ pages: Page<Item>[]; isAllDue: boolean }> {
    const to = time === Infinity ? withPrefix(this.#prefix).to : this.#prefix + sortable(time + 1);
    const pages: Page<Item>[] = [];
    let from = this.#keyOf(first);
    let entries = 0;
    let bytes = 0;
    for (let asked = Math.ceil(wanted / PAGE.entries) + 1; ; asked = pages.length) {
      const found = await this.#context.state.scan<Page<Item>>(from, to, asked);
      if (found.length === 0) return { pages, isAllDue: true };
      for (const page of found) {
        pages.push(page.value);
        entries += page.value.length;
        bytes += page.bytes;
      }
      if (entries >= POOL.entries || bytes >= POOL.bytes || countUpTo(pages, pages.at(-1)![0]!) >= wanted)
        return { pages, isAllDue: false };
      from = after(found.at(-1)!.key);
    }
  }

  async #firstFrom(from: string): Promise<Place | undefined> {
    const [page] = await this.#context.state.scan<Page<Item>>(from, withPrefix(this.#prefix).to, 1);
    return page?.value[0];
  }

  #write(ledger: Ledger, sorted: Entry<Item>[]): void {
    const [head] = sorted;
    if (head && (!this.#first || byPlace(head, this.#first) < 0)) this.#first = head;
    for (let start = 0, end = 0; start < sorted.length; start = end) {
      const last = Math.min(sorted.length, start + PAGE.entries);
      for (let bytes = 0; end < last && bytes < PAGE.bytes; end++) bytes += sorted[end]![2];
      this.#context.state.set(ledger, this.#keyOf(sorted[start]!), sorted.slice(start, end));
    }
  }

  #keyOf([due, serial]: Place): string {
    return `${this.#prefix}${sortable(due)}/${sortable(serial)}`;
  }
}

type Place = readonly [due: number, serial: number, ...rest: unknown[]];

function byPlace(a: Place, b: Place): number {
  return a[0] - b[0] || a[1] - b[1];
}

function countUpTo(pages: Page<unknown>[], place: Place): number {
  let count = 0;
  for (const page of pages) count += page.findLastIndex((entry) => byPlace(entry, place) <= 0) + 1;
  return count;
}
