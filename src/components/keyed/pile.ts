import { approximateSize } from '../../core/approximate-size.ts';
import type { Ledger } from '../../core/chunk.ts';
import { HELD, type StageState } from '../../core/component.ts';
import type { Counts } from '../../core/counts.ts';
import type { Origin } from '../../core/origin.ts';
import type { StageOutput } from '../../core/stage-output.ts';

/** An open group is written again whenever a part arrives, so its parts move to a page of their own at this size. */
const PAGE_BYTES = 512;

/** Parts in the order they came. */
export interface Page {
  values: unknown[];
  /** One for each value, if the parts are to leave in another order. */
  numbers?: number[];
}

/** The parts of a group: the latest ones, and where the earlier ones are. */
export interface Pile extends Page {
  earlier?: { id: number; pages: number; bytes: number };
}

/** Call it before the pile is stored. `newId` must name it among the stage's piles. */
export function spill(state: StageState, ledger: Ledger, pile: Pile, newId: () => number): void {
  const bytes = approximateSize(pile.values);
  if (bytes < PAGE_BYTES) return;
  const earlier = (pile.earlier ??= { id: newId(), pages: 0, bytes: 0 });
  const page: Page = { values: pile.values.splice(0), ...(pile.numbers && { numbers: pile.numbers.splice(0) }) };
  state.set(ledger, keyOf(earlier.id, earlier.pages++), page);
  earlier.bytes += bytes;
}

export function bytesOf({ values, earlier }: Pile): number {
  return approximateSize(values) + (earlier?.bytes ?? 0);
}

/** Each pile's parts, in order. Their pages are removed. */
export async function takePiles(state: StageState, ledger: Ledger, piles: Pile[]): Promise<unknown[][]> {
  return (await takeWhole(state, ledger, piles)).map(partsOf);
}

/** Each pile as one page. Its earlier pages are removed. */
export async function takeWhole(state: StageState, ledger: Ledger, piles: Pile[]): Promise<Page[]> {
  const keys = piles.flatMap(({ earlier }) =>
    earlier ? Array.from({ length: earlier.pages }, (_, page) => keyOf(earlier.id, page)) : [],
  );
  const stored = (await state.get<Page>(keys)) as Page[];
  for (const key of keys) state.delete(ledger, key);
  let next = 0;
  return piles.map((pile) => {
    if (!pile.earlier) return pile;
    const pages = [...stored.slice(next, (next += pile.earlier.pages)), pile];
    return {
      values: pages.flatMap((page) => page.values),
      numbers: pages.flatMap((page) => page.numbers ?? []),
    };
  });
}

/** The parts of a page, by their numbers if each has one. */
export function partsOf({ values, numbers }: Page): unknown[] {
  if (numbers?.length !== values.length || numbers.every((number, at) => at === 0 || numbers[at - 1]! < number))
    return values;
  return [...numbers.keys()].toSorted((a, b) => numbers[a]! - numbers[b]!).map((at) => values[at]);
}

/** Gives out a message that takes the place of `count` held ones. */
export function pushMerged(output: StageOutput, message: unknown, origin: Origin, count: number): void {
  countMerged(output.counts, count);
  output.push(message, origin);
}

export function countMerged(counts: Counts, count: number): void {
  counts.held -= count;
  counts.merged += count;
  counts.created++;
}

function keyOf(id: number, page: number): string {
  return `${HELD}pile/${id}/${page}`;
}
