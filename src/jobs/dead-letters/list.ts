import { option } from '../../core/options.ts';
import type { Store } from '../../core/store.ts';
import type { DeadLetter } from '../../engine/dead-letter.ts';
import { pageLimitOption } from '../page-limit.ts';
import { type DeadLetterFilter, filterOption, filterOptions, fits, idOption } from './filter.ts';
import { binsOf } from './kinds.ts';
import { candidates } from './stored-letters.ts';

export type { DeadLetter };

export interface DeadLetterPage {
  letters: DeadLetter[];
  /** The `after` of the next page, unless this is the last. A page of a search may be short, or empty, and have one. */
  next?: string;
}

export interface DeadLetterPaging {
  /** Default 100, and at most 1,000. */
  limit?: number | undefined;
  after?: string | undefined;
}

const MOST_IN_PAGE = 1000;

/** How many letters one page may look at, so that it comes quickly whatever is searched for. */
const MOST_EXAMINED = 5000;

const pageOptions = option.object({
  ...filterOptions,
  limit: pageLimitOption(MOST_IN_PAGE, 100),
  after: option.optional(
    option.define('the next of an earlier page', (value) =>
      typeof value === 'string' && /^[\w.-]+\/[a-z\d]+$/.test(value) ? value : undefined,
    ),
  ),
});

/** One page of dead letters, by job and then oldest first. */
export async function pageOfDeadLetters(
  store: Store,
  query: DeadLetterFilter & DeadLetterPaging = {},
): Promise<DeadLetterPage> {
  const { limit, after: cursor, ...filter } = pageOptions(query, 'the query');
  const letters: DeadLetter[] = [];
  let examined = 0;
  let next = '';
  for await (const letter of candidates(store.state, filter, cursor, filter.search ? MOST_IN_PAGE : limit + 1)) {
    const isWanted = fits(filter, letter);
    if ((isWanted && letters.length === limit) || examined++ === MOST_EXAMINED) return { letters, next };
    if (isWanted) letters.push(letter);
    next = `${letter.job}/${letter.id}`;
  }
  return { letters };
}

/** Dead letters, by job and then oldest first. */
export async function* listDeadLetters(store: Store, given: DeadLetterFilter = {}): AsyncGenerator<DeadLetter> {
  const filter = filterOption(given, 'the filter');
  for await (const letter of candidates(store.state, filter, undefined, MOST_IN_PAGE))
    if (fits(filter, letter)) yield letter;
}

export async function getDeadLetter(
  store: Store,
  id: string,
  { job }: { job?: string | undefined } = {},
): Promise<DeadLetter | undefined> {
  return (await pageOfDeadLetters(store, { job, ids: [idOption(id, 'the id')] })).letters[0];
}

/** It reads no letters, unless the filter has `ids`, a time, `status` or `search`. */
export async function countDeadLetters(store: Store, given: DeadLetterFilter = {}): Promise<number> {
  const filter = filterOption(given, 'the filter');
  if (!needsLetters(filter)) return (await binsOf(store.state, filter)).reduce((sum, { count }) => sum + count, 0);
  let count = 0;
  for await (const _ of listDeadLetters(store, filter)) count++;
  return count;
}

/** Whether tallies can't answer the filter. */
export function needsLetters({ ids, since, until, status, search }: DeadLetterFilter): boolean {
  return (ids ?? since ?? until ?? status ?? search) !== undefined;
}
