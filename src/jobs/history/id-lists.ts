import { after } from '../../core/keyspace.ts';
import type { State } from '../../core/store.ts';

const PAGE = { first: 64, most: 1024 };

/** The ids that lie under a prefix, below `to`. It is read forwards, a page at a time. */
class IdList {
  readonly #state: State;
  readonly #prefix: string;
  readonly #to: string;
  #page: string[] = [];
  #at = 0;
  #hasEnded = false;
  #size = PAGE.first;
  /** How many entries it has read. */
  cost = 0;

  constructor(state: State, prefix: string, to: string) {
    this.#state = state;
    this.#prefix = prefix;
    this.#to = to;
  }

  /** The first id at or after `from`, which must not go back. */
  async seek(from: string): Promise<string | undefined> {
    const start = this.#at;
    while (this.#at < this.#page.length && this.#page[this.#at]! < from) this.#at++;
    if (this.#at < this.#page.length || this.#hasEnded) return this.#page[this.#at];
    // A list that is walked gets longer pages, and one that is leapt through gets short ones.
    this.#size = start > 0 ? Math.min(this.#size * 2, PAGE.most) : PAGE.first;
    const entries = await this.#state.scanKeys({ from: this.#prefix + from, to: this.#prefix + this.#to }, this.#size);
    this.#page = entries.map((key) => key.slice(this.#prefix.length));
    this.#at = 0;
    this.#hasEnded = entries.length < this.#size;
    this.cost += entries.length;
    return this.#page[0];
  }
}

/** The ids that lie under some prefix of each group. The groups leap over each other, so the rarest sets the cost. */
export class Intersection {
  readonly #groups: IdList[][];
  #from: string;
  #hasEnded = false;

  constructor(state: State, groups: readonly (readonly string[])[], { from, to }: { from: string; to: string }) {
    this.#groups = groups.map((prefixes) => prefixes.map((prefix) => new IdList(state, prefix, to)));
    this.#from = from;
  }

  /** Where the search has got to, unless it is at its end. */
  get position(): string | undefined {
    return this.#hasEnded ? undefined : this.#from;
  }

  get cost(): number {
    return this.#groups.flat().reduce((sum, { cost }) => sum + cost, 0);
  }

  /** Gives fewer at the end, and once `budget` entries have been read in all. */
  async take(count: number, budget: number = Infinity): Promise<string[]> {
    const ids: string[] = [];
    while (ids.length < count && !this.#hasEnded && this.cost < budget) {
      const firsts: (string | undefined)[] = [];
      for (const group of this.#groups) firsts.push(await this.#firstOf(group));
      if (this.#hasEnded) break;
      if (!firsts.every((id) => id === this.#from)) continue;
      ids.push(this.#from);
      this.#from = after(this.#from);
    }
    return ids;
  }

  /** Moves the search on to it. */
  async #firstOf(group: readonly IdList[]): Promise<string | undefined> {
    let first: string | undefined;
    for (const list of group) {
      const id = await list.seek(this.#from);
      if (id !== undefined && (first === undefined || id < first)) first = id;
    }
    if (first === undefined) this.#hasEnded = true;
    else this.#from = first;
    return first;
  }
}
