/** Calls are counted in ticks of this many milliseconds. */
export const TICK = 10;

export const SECOND = 1000 / TICK;

/** Calls reach a provider with uneven delays, so its count may differ from ours by this share, and by these ticks. */
const TOLERANCE = 0.02;
const BLUR = 1;

/**
 * A fixed window refuses before its end, so the starts that put a refusal at the very end are unlikely. The highest limit
 * is lowered by this share of the range, and by no more than this share of itself.
 */
const DISCOUNT = { share: 0.3, most: 0.035 };

/** A start of a fixed window is likely if it misses by no more than the best one does, and this share of its limit. */
const CLOSE = 0.005;

/** The calls that left in one tick. */
export interface Tally {
  readonly tick: number;
  /** Their cost, without those that were refused. */
  accepted: number;
  /** The cost of the call with which a run of refusals began, or 0. */
  refused: number;
}

/**
 * The limits for a second under which a provider would have accepted and refused just those calls: as a sliding window,
 * as a fixed window that starts at any tick, and as a bucket that holds a second's worth.
 */
export function fittingLimits(tallies: Tally[]): number[] {
  const sliding = windowFit(tallies, (tick) => tick - SECOND + 1, 1);
  return [...fixedLimits(tallies), sliding.limit, bucketLimit(tallies)].filter((limit) => limit > 0);
}

/** The lowest that is possible, and the highest that is likely. */
function fixedLimits(tallies: Tally[]): number[] {
  const fits = Array.from({ length: SECOND }, (_, phase) =>
    windowFit(tallies, (tick) => tick - ((tick + phase) % SECOND), 0),
  ).filter(({ limit }) => limit > 0);
  if (fits.length === 0) return [];
  const best = Math.min(...fits.map(({ misfit }) => misfit));
  const likely = fits.filter(({ misfit, limit }) => misfit <= best + limit * CLOSE).map(({ limit }) => limit);
  const [least, most] = [Math.min(...likely), Math.max(...likely)];
  const discount = Math.min(most * DISCOUNT.most, (most - least) * DISCOUNT.share);
  // It is rounded down where one call is much of the limit.
  return [Math.min(...fits.map(({ limit }) => limit)), most - Math.floor(discount + Math.min(0.5, most / 100))];
}

/**
 * The most that a window held, if it may have been that full at each refusal, or else 0, and how much it lacked at one.
 * `edge` is the ticks by which its start is unsure.
 */
function windowFit(
  tallies: Tally[],
  startOf: (tick: number) => number,
  edge: number,
): { limit: number; misfit: number } {
  const [surely, likely, perhaps] = [counter(tallies), counter(tallies), counter(tallies)];
  let [mostSurely, most, leastRefused, leastLikely] = [0, 0, Infinity, Infinity];
  for (const { tick, accepted, refused } of tallies) {
    const start = startOf(tick);
    mostSurely = Math.max(mostSurely, surely(accepted, Math.min(tick, start + BLUR)));
    const [held, heldAtMost] = [likely(accepted, start), perhaps(accepted, start - BLUR - edge)];
    most = Math.max(most, held);
    if (refused === 0) continue;
    leastRefused = Math.min(leastRefused, heldAtMost + refused - 1);
    leastLikely = Math.min(leastLikely, held + refused - 1);
  }
  const limit = leastRefused >= mostSurely * (1 - TOLERANCE) ? Math.min(most, leastRefused) : 0;
  return { limit, misfit: Math.max(0, most - leastLikely) };
}

/** A running sum, which takes each tally's cost in turn and drops those from before a tick. */
function counter(tallies: Tally[]): (accepted: number, start: number) => number {
  let [first, held] = [0, 0];
  return (accepted, start) => {
    while (tallies[first]!.tick < start) held -= tallies[first++]!.accepted;
    return (held += accepted);
  };
}

/** The smallest bucket that would have let the accepted calls through, if it was empty at each refusal, or else 0. */
function bucketLimit(tallies: Tally[]): number {
  let [low, high] = [0, tallies.reduce((sum, { accepted }) => sum + accepted, 0)];
  for (let step = 0; step < 24; step++) {
    const middle = (low + high) / 2;
    if (drawnFrom(tallies, middle).most > middle) low = middle;
    else high = middle;
  }
  const smaller = high * (1 - TOLERANCE);
  return drawnFrom(tallies, smaller).leastRefused > smaller ? high : 0;
}

/** How much a bucket that refills at that rate lacked: at most, and at least with a refused call. */
function drawnFrom(tallies: Tally[], rate: number): { most: number; leastRefused: number } {
  let [last, drawn, most, leastRefused] = [-Infinity, 0, 0, Infinity];
  for (const { tick, accepted, refused } of tallies) {
    drawn = Math.max(0, drawn - ((tick - last) * rate) / SECOND) + accepted;
    last = tick;
    most = Math.max(most, drawn);
    if (refused > 0) leastRefused = Math.min(leastRefused, drawn + refused);
  }
  return { most, leastRefused };
}
