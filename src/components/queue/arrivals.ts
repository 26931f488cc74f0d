/** This batch came at that time, and so did those up to the next arrival, or a little later. */
export type Arrival = readonly [batch: number, at: number];

/** They are written with each chunk, so there are few. A message's age is then too high by at most a tenth of the oldest's. */
const MOST = 24;

/** Adds one, forgets those before the queue's `head`, and merges the two that are closest if there are too many. */
export function withArrival(arrivals: readonly Arrival[], latest: Arrival, head: number): Arrival[] {
  const all = [...arrivals, latest];
  const kept = all.slice(
    Math.max(
      0,
      all.findLastIndex(([batch]) => batch <= head),
    ),
  );
  if (kept.length <= MOST) return kept;
  const spans = kept.slice(2).map(([, at], index) => at - kept[index]![1]);
  return kept.toSpliced(spans.indexOf(Math.min(...spans)) + 1, 1);
}

export function arrivalOf(arrivals: readonly Arrival[], batch: number): number {
  return (arrivals.findLast(([first]) => first <= batch) ?? arrivals[0]!)[1];
}
