import { isDeepStrictEqual } from 'node:util';
import { RecordError } from 'millrace';
import { show } from 'millrace/kit';
import { HttpError } from '../status.ts';
import type { Endpoint, Reply } from './endpoint.ts';
import { PagesAhead } from './pages-ahead.ts';
import type { NumberRule } from './paginate.ts';
import { LoopError, type Place, type Step, type Walk } from './walk.ts';

/** A list that claims to go on after this many empty pages in a row is taken to be wrong. */
const MOST_EMPTY = 1000;

/** No provider is expected to cap its pages at fewer records. */
const SMALLEST_CAP = 5;

const SIZE_NAME =
  /^\$?(?:limit|count|top|take|rows|size|(?:per|max)[-_]?(?:page|results)|page[-_[]?(?:size|limit)]?)$/i;

interface Found {
  number: number;
  reply: Reply;
}

/** Goes through a list by offset or page number. The size of its pages is learned, as providers cap what is asked. */
export class NumberWalk implements Walk {
  readonly #endpoint: Endpoint;
  readonly #rule: NumberRule;
  readonly #ahead: PagesAhead;
  #number: number;
  /** The most records seen on one page. The provider's page size is at least this. */
  #largest: number;
  #empty = 0;
  /** The total that the first page gave, until a later one gives another. */
  #total: number | 'changed' | undefined;
  /** The last page with records, and the first number that gave them. */
  #previous: { items: readonly unknown[]; number: number } | undefined;

  constructor(endpoint: Endpoint, rule: NumberRule, signal: AbortSignal, mostBytes: number, from: Place | undefined) {
    this.#endpoint = endpoint;
    this.#rule = rule;
    this.#number = (from?.token as number | undefined) ?? rule.first;
    this.#largest = from?.largest ?? 0;
    this.#ahead = new PagesAhead(
      {
        fetch: (number, watch) => endpoint.fetch([rule.slot, number], watch),
        extent: (number, reply) => this.#extent(number, reply),
      },
      signal,
      mostBytes,
      rule.concurrency,
    );
  }

  async next(): Promise<Step> {
    return { ...(await this.#advance()), largest: this.#largest };
  }

  close(): void {
    this.#ahead.close();
  }

  async #advance(): Promise<Step> {
    const { step } = this.#rule;
    let token = this.#number;
    let reply = await this.#ahead.take(token, step ?? this.#largest).catch((error) => this.#explain(error));
    const size = reply.items.length === 0 ? this.#blindSize : undefined;
    if (size !== undefined) {
      const found = await this.#search(token, size);
      if (!found) return { reply, items: [], token, next: null };
      ({ number: token, reply } = found);
    }
    const { length } = reply.items;
    this.#largest = Math.max(this.#largest, length);
    this.#empty = length === 0 ? this.#empty + 1 : 0;
    this.#refuseLoop(token, reply.items);
    this.#warnOfShift(reply);

    // An offset moves by the records that came, so that neither a cap nor a short page leaves a gap.
    const reached = token + (step ?? (length || this.#largest || 1));
    if (this.#isLast(reached, reply)) return { reply, items: reply.items, token, next: null };
    if (step !== undefined) return { reply, items: reply.items, token, next: (this.#number = reached) };

    // The page that fills the gap behind a short one is cut to fit, so that those fetched ahead stay of use.
    const next = (this.#number = this.#ahead.firstBetween(token, reached));
    // Unless the page is as long as was asked, the provider may have hidden records that still count for the offset.
    const overlaps = !Object.values(this.#endpoint.settings.query).some((size) => Number(size) === next - token);
    return { reply, items: next < reached ? reply.items.slice(0, next - token) : reply.items, token, next, overlaps };
  }

  /** The page size that is asked for, if that is all there is to go by: no page has had records, and nothing marks the end. */
  get #blindSize(): number | undefined {
    const { step, total, hasMore } = this.#rule;
    if (this.#largest > 0 || step !== undefined || total || hasMore) return undefined;
    return this.#askedSize;
  }

  get #askedSize(): number | undefined {
    const { query, body } = this.#endpoint.settings;
    const size = Number(Object.entries({ ...body, ...query }).find(([name]) => SIZE_NAME.test(name))?.[1]);
    return Number.isSafeInteger(size) && size > 0 ? size : undefined;
  }

  /**
   * Looks behind an empty first page for an offset that has records. The provider may cap the size, so the steps start small,
   * and what they have passed over is read again once a page shows how much fits.
   */
  async #search(start: number, size: number): Promise<Found | undefined> {
    const at = async (number: number): Promise<Found> => ({ number, reply: await this.#ahead.take(number, 0) });
    const farthest = (this.#rule.endAfterEmpty - 1) * size;
    for (let passed = 0; passed < farthest;) {
      const ahead = Math.min(farthest, passed + Math.min(size, Math.max(SMALLEST_CAP, passed)));
      const found = await at(start + ahead);
      const { length } = found.reply.items;
      if (length === 0) {
        passed = ahead;
        continue;
      }
      for (let number = start + length; number < found.number; number += length) {
        const earlier = await at(number);
        if (earlier.reply.items.length > 0) return earlier;
      }
      return found;
    }
    return undefined;
  }

  #isLast(next: number, reply: Reply): boolean {
    const last = this.#lastByTotal(reply);
    const hasMore = this.#endpoint.hasMore(reply) ?? (last === undefined ? undefined : next <= last);
    if (hasMore === undefined) return this.#empty >= this.#rule.endAfterEmpty;
    if (hasMore && this.#empty >= MOST_EMPTY)
      throw new LoopError(this.#endpoint.name, `${MOST_EMPTY} in a row are empty, and each says that more follow`);
    return !hasMore;
  }

  #extent(number: number, reply: Reply): { last: number; isEnd: boolean } {
    const hasItems = reply.items.length > 0;
    // Until a page has had records, a total of records says little about the number of pages.
    const last = hasItems ? this.#lastByTotal(reply) : undefined;
    if (last !== undefined) return { last, isEnd: true };
    return { last: hasItems ? number : -1, isEnd: !(this.#endpoint.hasMore(reply) ?? hasItems) };
  }

  #lastByTotal(reply: Reply): number | undefined {
    const { kind, first } = this.#rule;
    const pages = this.#count('totalPages', reply);
    if (pages !== undefined) return first + pages - 1;
    const total = this.#count('total', reply);
    if (total === undefined) return undefined;
    return first - 1 + (kind === 'offset' ? total : Math.ceil(total / Math.max(1, this.#largest, reply.items.length)));
  }

  #count(name: 'total' | 'totalPages', reply: Reply): number | undefined {
    const countOf = this.#rule[name];
    if (!countOf) return undefined;
    const given = this.#endpoint.ask(`paginate.${name}`, () => countOf(reply));
    const count = typeof given === 'string' && /^\d+$/.test(given) ? Number(given) : given;
    if (Number.isSafeInteger(count) && (count as number) >= 0) return count as number;
    if (reply.items.length === 0) return undefined;
    throw new RecordError(`paginate.${name} must give a count, but for ${this.#endpoint.name} it gave ${show(given)}`);
  }

  /** A sync makes up for a shift, but a list that is read once can't. */
  #warnOfShift(reply: Reply): void {
    if (this.#total === 'changed' || this.#endpoint.settings.incremental || reply.items.length === 0) return;
    const total = this.#count('total', reply);
    if ((this.#total ??= total) === total) return;
    this.#endpoint.log.warn(
      `${this.#endpoint.name} had ${this.#total} records and now has ${total}, so its pages may have shifted, and records be missed or repeated. Prefer a cursor, or incremental`,
    );
    this.#total = 'changed';
  }

  /** Offsets that are less than a page apart may give the same records, where the provider hides some. */
  #refuseLoop(number: number, items: readonly unknown[]): void {
    if (items.length === 0) return;
    const previous = this.#previous;
    const { step = Math.max(this.#largest, this.#askedSize ?? 0), kind } = this.#rule;
    if (!previous || !isDeepStrictEqual(previous.items, items)) this.#previous = { items, number };
    else if (number - previous.number >= step)
      throw new LoopError(this.#endpoint.name, `${kind} ${number} gives the same records as ${previous.number}`);
  }

  #explain(error: unknown): never {
    const { total, totalPages, hasMore } = this.#rule;
    if (error instanceof HttpError && this.#previous && !total && !totalPages && !hasMore)
      error.message += '. If that is how the API marks its end, give paginate a total or hasMore';
    throw error;
  }
}
