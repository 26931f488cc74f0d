import { decode } from '../../core/codec.ts';
import { after, keys, withPrefix } from '../../core/keyspace.ts';
import { option } from '../../core/options.ts';
import type { State, Store } from '../../core/store.ts';
import { type DeadLetter, idPrefixAt, letterKeys } from '../../engine/dead-letter.ts';
import { pageLimitOption } from '../page-limit.ts';
import { type DeadLetterFilter, filterOption, filterOptions, fits, idOption } from './filter.ts';
import { binsOf } from './kinds.ts';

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

/** Merging more lists of ids than this is slower than looking at the letters. */
const MOST_BINS = 64;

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

export async function lettersById(state: State, job: string, ids: readonly string[]): Promise<DeadLetter[]> {
  const texts = ids.length > 0 ? await state.get(ids.map((id) => letterKeys.letter(job, id))) : [];
  return texts.flatMap((text) => (text === undefined ? [] : (decode(text) as DeadLetter)));
}

/** The letters that may fit, in order, read `size` at a time. */
async function* candidates(
  state: State,
  filter: DeadLetterFilter,
  cursor: string | undefined,
  size: number,
): AsyncGenerator<DeadLetter> {
  const [firstJob, lastId] = cursor?.split('/') ?? [];
  for await (const job of filter.job === undefined ? jobsFrom(state, firstJob) : [filter.job]) {
    const since = filter.since ? idPrefixAt(filter.since.getTime()) : '';
    const resumed = job === firstJob ? after(lastId!) : '';
    const range = {
      from: since > resumed ? since : resumed,
      to: filter.until ? idPrefixAt(filter.until.getTime()) : '\x7f',
    };
    const read = await readerOf(state, job, filter, size);
    for (
      let batch;
      range.from < range.to && (batch = await read(range)).last !== undefined;
      range.from = after(batch.last)
    )
      yield* batch.letters;
  }
}

type ReadBatch = (ids: { from: string; to: string }) => Promise<{ letters: DeadLetter[]; last: string | undefined }>;

async function readerOf(state: State, job: string, filter: DeadLetterFilter, size: number): Promise<ReadBatch> {
  const byId = async (ids: string[]): ReturnType<ReadBatch> => ({
    letters: await lettersById(state, job, ids),
    last: ids.at(-1),
  });
  const scan = (prefix: string, { from, to }: Parameters<ReadBatch>[0]): ReturnType<State['scan']> =>
    state.scan({ from: prefix + from, to: prefix + to }, size);
  const { ids, instance, step, partition, stage, error } = filter;
  if (ids) {
    const sorted = [...new Set(ids)].toSorted();
    let next = 0;
    return ({ from, to }) => {
      while (next < sorted.length && sorted[next]! < from) next++;
      return byId(sorted.slice(next, next + MOST_IN_PAGE).filter((id) => id < to));
    };
  }
  const bins = (instance ?? step ?? partition ?? stage ?? error) ? await binsOf(state, { ...filter, job }) : undefined;
  if (bins && bins.length <= MOST_BINS) {
    return async (range) => {
      const lists = await Promise.all(
        bins.map(async ({ index }) => (await scan(index, range)).map(({ key }) => key.slice(index.length))),
      );
      return byId(lists.flat().toSorted().slice(0, size));
    };
  }
  return async (range) => {
    const letters = (await scan(keys.deadLetters(job), range)).map(({ value }) => decode(value) as DeadLetter);
    return { letters, last: letters.at(-1)?.id };
  };
}

/** The jobs that have letters. */
async function* jobsFrom(state: State, first: string | undefined): AsyncGenerator<string> {
  const range = { ...withPrefix(keys.deadLetters()), from: keys.deadLetters(first) };
  for (let entry; ([entry] = await state.scan(range, 1)).length > 0;) {
    const job = entry!.key.split('/')[1]!;
    yield job;
    range.from = withPrefix(keys.deadLetters(job)).to;
  }
}
