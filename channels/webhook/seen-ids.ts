import { hash } from 'node:crypto';
import type { SourceChange, SourceContext } from 'millrace';
import { decode } from 'millrace/kit';
import { sortable } from '../sortable.ts';

/* Within the queue's prefix. */
/** Followed by a time. Holds the ids that were new in one page. */
const LISTS = 'seen-at/';
/** Followed by an id. */
const ROWS = 'seen/';
/** Holds the last list whose ids all have their rows. */
const FILED = 'seen-filed';

/** How much gathers in memory before it gets its rows, and how many of those go with one page. */
const FILE_AT = { ids: 50_000, lists: 1000 };
const ROWS_A_PAGE = 5000;

const SWEEP_EVERY = 60_000;

/** More than the one list that a page adds. */
const LISTS_A_SWEEP = 4;

interface Filing {
  ids: Set<string>;
  /** Those that have no row yet, in order. */
  left: string[];
  lastList: string;
}

/**
 * The ids that a webhook has had. A store is slow at scattered rows, so a page commits its ids as one list, and they stay in
 * memory until many get their rows together, in order. Each call gives changes, which must commit in the order of the calls.
 */
export class SeenIds {
  readonly #shared: SourceContext['shared'];
  readonly #prefix: string;
  readonly #remember: number;
  #recent = new Set<string>();
  #recentLists = 0;
  /** Kept until the store is seen to have all of its rows. */
  #filing: Filing | undefined;
  #lastList = listAt(0);
  #sweepFrom = LISTS;
  #sweepAt = 0;

  constructor(shared: SourceContext['shared'], prefix: string, remember: number) {
    this.#shared = shared;
    this.#prefix = prefix;
    this.#remember = remember;
  }

  async load(): Promise<void> {
    this.#lastList = (await this.#filedList()) ?? this.#lastList;
    for (let lists; (lists = await this.#lists(after(this.#lastList), `${LISTS}~`, FILE_AT.lists)).length > 0;)
      for (const [list, ids] of lists) this.#note(list, ids);
  }

  /** Which of the ids are new, and the changes that remember them. Where there is no id, it counts as new. */
  async add(ids: (string | undefined)[]): Promise<{ isNew: boolean[]; changes: SourceChange[] }> {
    const keys = ids.map((id) => (id === undefined ? undefined : keyOf(id)));
    const unknown = keys.filter((key) => key !== undefined && !this.#recent.has(key) && !this.#filing?.ids.has(key));
    const rows =
      unknown.length === 0 ? [] : await this.#shared.state.get(unknown.map((key) => this.#prefix + ROWS + key));
    const fresh = new Set(unknown.filter((_, index) => rows[index] === undefined) as string[]);
    const changes: SourceChange[] = [];
    if (fresh.size > 0) {
      // Lists are in order whatever the clock does.
      const list = listAt(Math.max(this.#shared.clock.now(), Number(this.#lastList.slice(LISTS.length)) + 1));
      this.#note(list, fresh);
      changes.push([list, [...fresh]]);
    }
    return { isNew: keys.map((key) => key === undefined || fresh.delete(key)), changes };
  }

  /** The changes that forget the oldest ids if their time is up, and give rows to recent ones if there are many. */
  async upkeep(): Promise<SourceChange[]> {
    return [...(await this.#sweep()), ...(await this.#file())];
  }

  #note(list: string, ids: Iterable<string>): void {
    for (const id of ids) this.#recent.add(id);
    this.#recentLists++;
    this.#lastList = list;
  }

  async #file(): Promise<SourceChange[]> {
    if (this.#filing?.left.length === 0) {
      if ((await this.#filedList()) !== this.#filing.lastList) return [];
      this.#filing = undefined;
    }
    if (!this.#filing) {
      if (this.#recent.size < FILE_AT.ids && this.#recentLists < FILE_AT.lists) return [];
      this.#filing = { ids: this.#recent, left: [...this.#recent].sort(), lastList: this.#lastList };
      [this.#recent, this.#recentLists] = [new Set(), 0];
    }
    const { ids, left, lastList } = this.#filing;
    const rows = left.splice(0, ROWS_A_PAGE).filter((id) => ids.has(id));
    return [...rows.map((id) => [ROWS + id, 1] as const), ...(left.length === 0 ? [[FILED, lastList] as const] : [])];
  }

  async #sweep(): Promise<SourceChange[]> {
    const now = this.#shared.clock.now();
    if (now < this.#sweepAt) return [];
    const lists = await this.#lists(this.#sweepFrom, listAt(now - this.#remember), LISTS_A_SWEEP);
    if (lists.length === 0) this.#sweepAt = now + SWEEP_EVERY;
    return lists.flatMap(([list, ids]) => {
      this.#sweepFrom = after(list);
      for (const id of ids) if (!this.#recent.delete(id)) this.#filing?.ids.delete(id);
      return [list, ...ids.map((id) => ROWS + id)].map((key): SourceChange => [key, undefined]);
    });
  }

  async #filedList(): Promise<string | undefined> {
    const [text] = await this.#shared.state.get([this.#prefix + FILED]);
    return text === undefined ? undefined : (decode(text) as string);
  }

  async #lists(from: string, to: string, limit: number): Promise<[list: string, ids: string[]][]> {
    const entries = await this.#shared.state.scan({ from: this.#prefix + from, to: this.#prefix + to }, limit);
    return entries.map(({ key, value }) => [key.slice(this.#prefix.length), decode(value) as string[]]);
  }
}

function listAt(time: number): string {
  return LISTS + sortable(Math.max(0, Math.floor(time)));
}

function after(list: string): string {
  return `${list}0`;
}

/** Keys are short and ASCII. */
function keyOf(id: string): string {
  return /^[\w.:-]{1,64}$/.test(id) ? id : `#${hash('sha256', id, 'base64url')}`;
}
