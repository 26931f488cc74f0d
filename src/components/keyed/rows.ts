import type { Ledger } from '../../core/chunk.ts';
import type { StageContext } from '../../core/component.ts';
import { entriesIn, sortable } from '../../core/keyspace.ts';

const ROWS = 'key/';
const JOURNAL = 'journal/';

/** Fewer changes than this at once go straight to their rows. */
const MANY = 256;

/** The journal is emptied once it has this much in it, or is this many milliseconds old. */
const FULL = { changes: 50_000, bytes: 6 * 1024 * 1024, pages: 2000, age: 10_000 };

/** How much of it a chunk moves to the rows. */
const STEP = { changes: 4000, bytes: 1024 * 1024 };

/** `null` deletes. */
export type Change = [id: string, text: string | null];

/**
 * A text for each id. A store is slow at rows that lie far apart, as those of random keys do. So many changes at once
 * go into one page of a journal, and stay in memory. Later they go to their rows in order, each id's last one only.
 */
export class Rows {
  readonly #context: StageContext;
  /** What the journal has for each id, unless its row has that too. */
  readonly #newer = new Map<string, string | null>();
  readonly #pages: string[] = [];
  #nextPage = 0;
  /** Of the pages that no move has begun on. */
  #load = { changes: 0, bytes: 0, since: Infinity };
  /** The ids of the first `pages` pages that have yet to move, last first. */
  #move: { ids: string[]; pages: number } | undefined;

  private constructor(context: StageContext) {
    this.#context = context;
  }

  static async open(context: StageContext): Promise<Rows> {
    const rows = new Rows(context);
    for await (const { key, value } of entriesIn<Change[]>(context.state, JOURNAL)) {
      rows.#note(key, value);
      rows.#nextPage = Number(key.slice(JOURNAL.length)) + 1;
    }
    return rows;
  }

  /** Whether the journal is empty. */
  get isSettled(): boolean {
    return this.#pages.length === 0;
  }

  /** When `settleSome` should next be called. */
  get due(): number {
    const { changes, bytes, since } = this.#load;
    const isFull = changes >= FULL.changes || bytes >= FULL.bytes || this.#pages.length >= FULL.pages;
    return this.#move || isFull ? 0 : since + FULL.age;
  }

  async get(ids: string[]): Promise<(string | undefined)[]> {
    const newer = ids.map((id) => this.#newer.get(id));
    const keys = ids.filter((_, index) => newer[index] === undefined).map((id) => ROWS + id);
    const stored = await this.#context.state.get<string>(keys);
    let next = 0;
    return newer.map((text) => (text === undefined ? stored[next++] : (text ?? undefined)));
  }

  /** The first rows with `from <= id < to`. The journal must be empty. */
  async scan(from: string, to: string, limit: number): Promise<[id: string, text: string][]> {
    const entries = await this.#context.state.scan<string>(ROWS + from, ROWS + to, limit);
    return entries.map(({ key, value }) => [key.slice(ROWS.length), value]);
  }

  /** `areNeighbours` says that the rows lie side by side, so that the journal would gain nothing. */
  write(ledger: Ledger, changes: Change[], areNeighbours: boolean): void {
    if (changes.length === 0) return;
    if (this.isSettled && (areNeighbours || changes.length < MANY)) {
      for (const change of changes) this.#writeRow(ledger, change);
      return;
    }
    const page = JOURNAL + sortable(this.#nextPage++);
    this.#context.state.set(ledger, page, changes);
    this.#note(page, changes);
  }

  /** Takes one step towards an empty journal. Its pages go last, so that a restart finds each change in one or the other. */
  settleSome(ledger: Ledger): void {
    if (!this.#move) {
      this.#move = { ids: [...this.#newer.keys()].sort().reverse(), pages: this.#pages.length };
      this.#load = { changes: 0, bytes: 0, since: Infinity };
    }
    const { ids, pages } = this.#move;
    let count = 0;
    for (let bytes = 0; ids.length > 0 && count < STEP.changes && bytes < STEP.bytes; count++) {
      const id = ids.pop()!;
      const text = this.#newer.get(id)!;
      this.#writeRow(ledger, [id, text]);
      this.#newer.delete(id);
      bytes += text?.length ?? 0;
    }
    ledger.taken = Math.max(ledger.taken, count);
    if (ids.length > 0) return;
    for (const page of this.#pages.splice(0, pages)) this.#context.state.delete(ledger, page);
    this.#move = undefined;
  }

  #note(page: string, changes: Change[]): void {
    const load = this.#load;
    this.#pages.push(page);
    for (const [id, text] of changes) {
      this.#newer.set(id, text);
      load.bytes += id.length + (text?.length ?? 0);
    }
    load.changes += changes.length;
    load.since = Math.min(load.since, Math.floor(this.#context.clock.now()));
  }

  #writeRow(ledger: Ledger, [id, text]: Change): void {
    if (text === null) this.#context.state.delete(ledger, ROWS + id);
    else this.#context.state.set(ledger, ROWS + id, text);
  }
}
