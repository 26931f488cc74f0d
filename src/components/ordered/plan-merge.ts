import type { Merge } from './merger.ts';
import type { Run } from './run.ts';
import type { Sizes } from './sizes.ts';

/** Reading further ahead saves no more time. */
const MOST_BLOCKS_AT_ONCE = 8;

/**
 * Chooses what to merge next: all runs if they fit in memory, and otherwise the fewest from the front that bring that
 * nearer. Merged runs join the back, so neighbours in the line are neighbours by rank, except where the rank falls.
 * `waiting` must be the whole line, or over twice as much of it as fits.
 */
export function planMerge(waiting: readonly Run[], sizes: Sizes): Merge & { isLast: boolean } {
  const weightOf = ({ longest }: Run): number => Math.max(longest, sizes.block);
  const total = waiting.reduce((sum, run) => sum + weightOf(run), 0);
  const isLast = total <= sizes.merge || waiting.length <= 2;
  const runs: Run[] = [];
  let weight = 0;
  let heaviest = 0;
  for (const run of waiting) {
    const isEnough = weight + weightOf(run) > sizes.merge || total - weight + heaviest <= sizes.merge;
    if (!isLast && runs.length > 0 && (run.rank < runs.at(-1)!.rank || (runs.length > 1 && isEnough))) break;
    runs.push(run);
    weight += weightOf(run);
    heaviest = Math.max(heaviest, weightOf(run));
  }
  return {
    runs: runs.toSorted((a, b) => (a.rank < b.rank ? -1 : 1)),
    blocksAtOnce: Math.max(1, Math.min(MOST_BLOCKS_AT_ONCE, Math.floor(sizes.cache / weight))),
    isLast,
  };
}
