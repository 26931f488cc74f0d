import { addCounts } from '../../core/counts.ts';
import { type Tally, tallyOf } from '../summary.ts';

export function sumOf(parts: readonly { totals: Tally }[]): Tally {
  return parts.reduce(
    (sum, { totals }) => ({
      read: sum.read + totals.read,
      written: sum.written + totals.written,
      filtered: sum.filtered + totals.filtered,
      deadLetters: sum.deadLetters + totals.deadLetters,
      stages: addCounts(sum.stages, totals.stages),
    }),
    tallyOf([]),
  );
}
