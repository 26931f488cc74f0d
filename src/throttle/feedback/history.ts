import { fittingLimits, SECOND, type Tally, TICK } from './fit.ts';

const MOST_TALLIES = 5000;

/** Bounds on a limit for a second. */
export interface Bounds {
  low: number;
  high: number;
}

/** When the latest calls left. Each counts as accepted until it is refused. */
export class History {
  #tallies: Tally[] = [];

  add(at: number, cost: number): Tally {
    const tick = Math.floor(at / TICK);
    let tally = this.#tallies.at(-1);
    if (tally?.tick !== tick) this.#tallies.push((tally = { tick, accepted: 0, refused: 0 }));
    if (this.#tallies.length > MOST_TALLIES) this.#tallies.splice(0, MOST_TALLIES / 10);
    tally.accepted += cost;
    return tally;
  }

  /** What the limit can be. If none explains it all, the limit has changed, and older calls are forgotten. */
  bounds(): Bounds | undefined {
    for (;;) {
      const limits = fittingLimits(this.#tallies);
      if (limits.length > 0) return { low: Math.min(...limits), high: Math.max(...limits) };
      const first = this.#tallies.findIndex(({ refused }) => refused > 0);
      const last = this.#tallies.findLastIndex(({ refused }) => refused > 0);
      if (last < 0) return undefined;
      // The second before the last refusal stays, or the few calls since a short pause would pass for the limit.
      const kept = this.#tallies.findIndex(({ tick }) => tick > this.#tallies[last]!.tick - SECOND);
      if (first < last) this.#tallies[first]!.refused = 0;
      else if (kept === 0) return undefined;
      this.#tallies.splice(0, first < last ? Math.min(first + 1, kept) : Math.ceil(kept / 2));
    }
  }
}
