import type { Page, Reader, SourceChange } from '../../core/channel.ts';
import { MAX_CHUNK_BYTES } from '../../core/chunk.ts';
import { decode } from '../../core/codec.ts';
import { FatalError } from '../../core/errors.ts';
import { keys, withPrefix } from '../../core/keyspace.ts';
import { BATCH, INDEX, type IndexEntry, onAddition } from '../../core/queue-inlet.ts';
import type { State } from '../../core/store.ts';

/** The messages of a batch that a page takes: from `taken` up to `to`. */
interface Portion extends IndexEntry {
  id: string;
  to: number;
}

/** Reads a shared queue. A page's changes take its messages out, so they leave when their chunk commits. */
export class QueueReader<T> implements Reader<T, number> {
  readonly #name: string;
  readonly #prefix: string;
  readonly #state: State;
  /** How far each batch has been read, until the index no longer has it. */
  readonly #read = new Map<string, number>();
  /** The batch that the last page has ended in. */
  #open: { id: string; messages: T[] } | undefined;
  #position: number;

  readonly close: () => void;

  constructor(name: string, state: State, position: number, wake: () => void = () => {}) {
    this.close = onAddition(name, wake);
    this.#name = name;
    this.#prefix = keys.queue(name);
    this.#state = state;
    this.#position = position;
  }

  async read(max: number): Promise<Page<T, number> | 'end'> {
    const portions = await this.#nextPortions(max);
    if (portions.length === 0) return 'end';
    const batches = await this.#load(portions);
    const page = { values: [] as T[], keys: [] as string[], state: [] as SourceChange[], bytes: 0 };
    for (const [index, { id, count, taken, to, bytes }] of portions.entries()) {
      const messages = batches[index]!;
      for (let offset = taken; offset < to; offset++) {
        page.values.push(messages[offset]!);
        page.keys.push(`${id}.${offset}`);
      }
      page.bytes += (bytes * (to - taken)) / count;
      if (to === count) page.state.push([INDEX + id, undefined], [BATCH + id, undefined]);
      else page.state.push([INDEX + id, { count, taken: to, bytes } satisfies IndexEntry]);
      this.#read.set(id, to);
      this.#open = to < count ? { id, messages } : undefined;
    }
    const isLatest = page.values.length < max && page.bytes < MAX_CHUNK_BYTES;
    return { ...page, position: (this.#position += page.values.length), isLatest };
  }

  /** Each look starts at the beginning of the index, because a writer may commit an id below those that were read. */
  async #nextPortions(max: number): Promise<Portion[]> {
    const index = this.#prefix + INDEX;
    const entries = await this.#state.scan(withPrefix(index), this.#read.size + max);
    const found = new Map(entries.map(({ key, value }) => [key.slice(index.length), value]));
    const last = entries.at(-1)?.key.slice(index.length);
    for (const id of this.#read.keys()) if (!found.has(id) && (last === undefined || id < last)) this.#read.delete(id);

    const portions: Portion[] = [];
    let [room, bytes] = [max, 0];
    for (const [id, text] of found) {
      if (room === 0 || bytes >= MAX_CHUNK_BYTES) break;
      const entry = decode(text) as IndexEntry;
      const taken = this.#read.get(id) ?? entry.taken;
      if (taken === entry.count) continue;
      const to = Math.min(entry.count, taken + room);
      portions.push({ ...entry, id, taken, to });
      room -= to - taken;
      bytes += entry.bytes;
    }
    return portions;
  }

  async #load(portions: Portion[]): Promise<T[][]> {
    const open = this.#open;
    const wanted = portions.filter(({ id }) => id !== open?.id);
    const texts = await this.#state.get(wanted.map(({ id }) => this.#prefix + BATCH + id));
    let next = 0;
    return portions.map(({ id }) => {
      if (id === open?.id) return open.messages;
      const text = texts[next++];
      if (text === undefined)
        throw new FatalError(`the batch ${id} of the shared queue '${this.#name}' is missing from the store`);
      return decode(text) as T[];
    });
  }
}
