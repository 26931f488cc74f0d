import { after, keys, pagesUnder, withPrefix } from '../../core/keyspace.ts';
import { slices } from '../../core/slices.ts';
import type { KeyRange, State } from '../../core/store.ts';
import { type DeadLetter, letterKeys } from '../../engine/dead-letter.ts';
import { idPrefixAt, lastIdUnder, lettersIn, packNameOf } from '../../engine/letter-pack.ts';
import { type DeadLetterFilter, fitsKind } from './filter.ts';
import { binsOf } from './kinds.ts';

/** Merging more lists of ids than this is slower than looking at the letters. */
const MOST_BINS = 64;

/** How many letters that are named by id are read at once. */
const NAMED_AT_ONCE = 1000;

/** How many letters or packs that an index names are. */
const INDEXED_AT_ONCE = 128;

/** Those of the letters that are there, and the packs that any of them lie in. */
export async function lettersById(
  state: State,
  job: string,
  ids: readonly string[],
): Promise<{ letters: DeadLetter[]; packs: DeadLetter[][] }> {
  const read = async (names: readonly string[]): Promise<DeadLetter[][]> =>
    (names.length > 0 ? await state.get(names.map((name) => letterKeys.letter(job, name))) : [])
      .filter((text) => text !== undefined)
      .map(lettersIn);
  // Packs come first: by the time that one is gone, its letters have their own rows.
  const packs = await read([...new Set(ids.map(packNameOf))]);
  const found = new Map(packs.flat().map((letter) => [letter.id, letter]));
  for (const letter of (await read(ids.filter((id) => !found.has(id)))).flat()) found.set(letter.id, letter);
  return { letters: ids.flatMap((id) => found.get(id) ?? []), packs };
}

/** The letters that may fit, in order. The store is asked for `size` letters or packs at a time. */
export async function* candidates(
  state: State,
  filter: DeadLetterFilter,
  cursor: string | undefined,
  size: number,
): AsyncGenerator<DeadLetter> {
  const [firstJob, lastId] = cursor?.split('/') ?? [];
  for await (const job of filter.job === undefined ? jobsFrom(state, firstJob) : [filter.job]) {
    const since = filter.since ? idPrefixAt(filter.since.getTime()) : '';
    let last = job === firstJob && lastId! > since ? lastId! : since;
    const range = { from: packNameOf(last), to: filter.until ? idPrefixAt(filter.until.getTime()) : '\x7f' };
    if (range.from >= range.to) continue;
    const indexes = await indexesFor(state, job, filter);
    const isIndexed = indexes !== undefined;
    const groups = filter.ids
      ? named(state, job, [...new Set(filter.ids)].filter((id) => id >= range.from && id < range.to).toSorted())
      : isIndexed
        ? indexed(state, job, indexes, range, size)
        : scanned(state, job, range, size);
    for await (const letters of groups) {
      for (const letter of letters) {
        // A cursor may lie inside a pack, and one that is being undone may be met along with its letters.
        if (letter.id <= last) continue;
        last = letter.id;
        // The other kinds in a pack that an index has named must not use up a page's look.
        if (!isIndexed || fitsKind(filter, letter, { stage: letter.stage, error: letter.error.name })) yield letter;
      }
    }
  }
}

/** Undefined if no index serves the filter. */
async function indexesFor(state: State, job: string, filter: DeadLetterFilter): Promise<string[] | undefined> {
  const { ids, instance, step, partition, stage, error } = filter;
  if (ids || (instance ?? step ?? partition ?? stage ?? error) === undefined) return undefined;
  const bins = await binsOf(state, { ...filter, job });
  return bins.length <= MOST_BINS ? bins.map(({ index }) => index) : undefined;
}

async function* named(state: State, job: string, ids: readonly string[]): AsyncGenerator<DeadLetter[]> {
  for (const some of slices(ids, NAMED_AT_ONCE)) yield (await lettersById(state, job, some)).letters;
}

async function* indexed(
  state: State,
  job: string,
  indexes: readonly string[],
  { from, to }: KeyRange,
  size: number,
): AsyncGenerator<DeadLetter[]> {
  const namesIn = async (index: string): Promise<string[]> =>
    (await state.scanKeys({ from: index + from, to: index + to }, size)).map((key) => key.slice(index.length));
  for (;;) {
    const names = [...new Set((await Promise.all(indexes.map(namesIn))).flat())].toSorted().slice(0, size);
    if (names.length === 0) return;
    for (const slice of slices(names, INDEXED_AT_ONCE)) {
      const some = slice.map((name) => letterKeys.letter(job, name));
      for (const [at, text] of (await state.get(some)).entries()) {
        if (text !== undefined) yield lettersIn(text);
        // A pack may have been undone since the index was read.
        else for await (const page of pagesUnder(state, some[at]!)) yield page.flatMap(({ value }) => lettersIn(value));
      }
    }
    from = after(lastIdUnder(names.at(-1)!));
  }
}

async function* scanned(state: State, job: string, { from, to }: KeyRange, size: number): AsyncGenerator<DeadLetter[]> {
  const prefix = keys.deadLetters(job);
  for (let page; (page = await state.scan({ from: prefix + from, to: prefix + to }, size)).length > 0;) {
    for (const { value } of page) yield lettersIn(value);
    from = after(lastIdUnder(page.at(-1)!.key.slice(prefix.length)));
  }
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
