import type { Ledger } from '../../core/chunk.ts';
import { HELD, type StageState } from '../../core/component.ts';
import { Entry } from './entry.ts';
import type { Sizes } from './sizes.ts';

/** How a spill stands at a commit. */
export interface SpillState {
  /** For each stored page, the index after its last entry. */
  ends: number[];
  /** The lines after the last page. */
  tail: string[];
}

/** Kept as one text, because so many entries would take several times its memory. */
interface Page {
  text: string;
  /** Where each line starts, and where one more would. */
  starts: Uint32Array;
}

/** A list of entries that may outgrow memory, such as those of one key. A short one never touches the store. */
export class Spill {
  readonly #state: StageState;
  readonly #prefix: string;
  readonly #sizes: Sizes;
  #ends: number[];
  /** Empty only if the whole list is. */
  #tail: Entry[];
  #tailLength: number;
  /** By page, the one that was read longest ago first. */
  readonly #cache = new Map<number, Page>();
  #cacheLength = 0;

  constructor(state: StageState, name: string, sizes: Sizes, { ends, tail }: SpillState = { ends: [], tail: [] }) {
    this.#state = state;
    this.#prefix = `${HELD}${name}/`;
    this.#sizes = sizes;
    this.#ends = ends;
    this.#tail = tail.map((line) => new Entry(line));
    this.#tailLength = tail.join('').length;
  }

  get size(): number {
    return this.#paged + this.#tail.length;
  }

  get last(): Entry | undefined {
    return this.#tail.at(-1);
  }

  get state(): SpillState {
    return { ends: this.#ends, tail: this.#tail.map(({ line }) => line) };
  }

  add(entry: Entry, ledger: Ledger): void {
    if (this.#tailLength >= this.#sizes.page) {
      this.#state.set(ledger, this.#prefix + this.#ends.length, this.state.tail.join('\n'));
      this.#ends.push(this.size);
      this.#dropTail();
    }
    this.#tail.push(entry);
    this.#tailLength += entry.line.length;
  }

  /** The entry, if it is in memory. Otherwise `load` gets it. */
  at(index: number): Entry | undefined {
    if (index >= this.#paged) return this.#tail[index - this.#paged];
    const page = this.#pageOf(index);
    const cached = this.#cache.get(page);
    const line = index - (this.#ends[page - 1] ?? 0);
    return cached && new Entry(cached.text.slice(cached.starts[line], cached.starts[line + 1]! - 1));
  }

  async load(index: number): Promise<Entry> {
    const page = this.#pageOf(index);
    const [text] = (await this.#state.get<string>([this.#prefix + page])) as [string];
    for (const [oldest, cached] of this.#cache) {
      if (this.#cacheLength + text.length <= this.#sizes.cache || this.#cache.size === 1) break;
      this.#cache.delete(oldest);
      this.#cacheLength -= cached.text.length;
    }
    const starts = new Uint32Array(this.#ends[page]! - (this.#ends[page - 1] ?? 0) + 1);
    for (let line = 1; line < starts.length; line++)
      starts[line] = text.indexOf('\n', starts[line - 1]) + 1 || text.length + 1;
    this.#cache.set(page, { text, starts });
    this.#cacheLength += text.length;
    return this.at(index)!;
  }

  clear(ledger: Ledger): void {
    this.#dropTail();
    if (this.#ends.length === 0) return;
    for (const page of this.#ends.keys()) this.#state.delete(ledger, this.#prefix + page);
    this.#ends = [];
    this.#cache.clear();
    this.#cacheLength = 0;
  }

  get #paged(): number {
    return this.#ends.at(-1) ?? 0;
  }

  #dropTail(): void {
    this.#tail = [];
    this.#tailLength = 0;
  }

  #pageOf(index: number): number {
    let low = 0;
    for (let high = this.#ends.length - 1; low < high;) {
      const middle = (low + high) >> 1;
      if (this.#ends[middle]! > index) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
