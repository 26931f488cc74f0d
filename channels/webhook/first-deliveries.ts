import { createHash } from 'node:crypto';
import { decode, type Page, type Reader, type SourceChange, type SourceContext } from 'millrace';

/** Within the queue's prefix: a key for each id, and for each page the list of its ids, in the order of time. */
const SEEN = 'seen/';
const LISTS = 'seen-at/';

const SWEEP_EVERY = 60_000;

/** More than the one list that a read adds. */
const LISTS_A_SWEEP = 4;

/**
 * Passes over each delivery whose id has come before. A queue has many writers but one reader, so only here can two
 * replicas that took the same delivery at the same moment be told apart. An id commits with the page that first had it.
 */
export class FirstDeliveries<T extends { id?: string }> implements Reader<T, number> {
  readonly #queue: Reader<T, number>;
  readonly #prefix: string;
  readonly #remember: number;
  readonly #context: SourceContext;
  /** The ids that have been read, by the key of their list, until the store is seen to have it. */
  readonly #uncommitted = new Map<string, Set<string>>();
  #position: number;
  #sweepFrom = LISTS;
  #sweepAt = 0;

  constructor(
    queue: Reader<T, number>,
    { prefix, remember, position }: { prefix: string; remember: number; position: number },
    context: SourceContext,
  ) {
    this.#queue = queue;
    this.#prefix = prefix;
    this.#remember = remember;
    this.#position = position;
    this.#context = context;
  }

  async read(max: number): Promise<Page<T, number> | 'idle' | 'end'> {
    const removals = await this.#sweep();
    const page = await this.#queue.read(max);
    if (typeof page === 'string')
      return removals.length === 0 ? page : { values: [], position: this.#position, state: removals };
    this.#position = page.position;
    const firsts = await this.#firstsOf(page);
    return { ...firsts, state: [...removals, ...firsts.state!] };
  }

  close(): void | Promise<void> {
    return this.#queue.close();
  }

  async #firstsOf(page: Page<T, number>): Promise<Page<T, number>> {
    const keys = page.values.map(({ id }) => (id === undefined ? undefined : keyOf(id)));
    const fresh = await this.#unseen(keys.filter((key) => key !== undefined));
    const state = [...page.state!];
    if (fresh.size > 0) {
      const list = `${listsAt(this.#context.shared.clock.now())}-${page.position}`;
      this.#uncommitted.set(list, new Set(fresh));
      state.push([list, [...fresh]]);
      for (const key of fresh) state.push([key, 1]);
    }
    const isFirst = keys.map((key) => key === undefined || fresh.delete(key));
    const values = page.values.filter((_, index) => isFirst[index]);
    const redeliveries = keys.length - values.length;
    if (redeliveries > 0) this.#context.log.info({ redeliveries }, 'passing over webhooks that have come before');
    return { ...page, values, keys: page.keys!.filter((_, index) => isFirst[index]), state };
  }

  async #unseen(keys: string[]): Promise<Set<string>> {
    // The lists are looked up first, so that the ids of one that is found are found too.
    const lists = [...this.#uncommitted.keys()];
    for (const [index, found] of (await this.#get(lists)).entries()) if (found) this.#uncommitted.delete(lists[index]!);
    const uncommitted = [...this.#uncommitted.values()];
    const stored = await this.#get(keys);
    return new Set(keys.filter((key, index) => !stored[index] && !uncommitted.some((ids) => ids.has(key))));
  }

  async #get(keys: string[]): Promise<(string | undefined)[]> {
    return keys.length === 0 ? [] : this.#context.shared.state.get(keys.map((key) => this.#prefix + key));
  }

  /** The changes that forget the oldest ids, if their time is up. */
  async #sweep(): Promise<SourceChange[]> {
    const { state, clock } = this.#context.shared;
    const now = clock.now();
    if (now < this.#sweepAt) return [];
    const range = { from: this.#prefix + this.#sweepFrom, to: this.#prefix + listsAt(now - this.#remember) };
    const entries = await state.scan(range, LISTS_A_SWEEP);
    if (entries.length === 0) this.#sweepAt = now + SWEEP_EVERY;
    return entries.flatMap(({ key, value }) => {
      const list = key.slice(this.#prefix.length);
      this.#sweepFrom = `${list}\x01`;
      this.#uncommitted.delete(list);
      return [list, ...(decode(value) as string[])].map((stale): SourceChange => [stale, undefined]);
    });
  }
}

function listsAt(time: number): string {
  return LISTS + String(Math.max(0, Math.floor(time))).padStart(16, '0');
}

/** Keys are short and ASCII. */
function keyOf(id: string): string {
  return SEEN + (/^[\w.:-]{1,64}$/.test(id) ? id : `#${createHash('sha256').update(id).digest('base64url')}`);
}
