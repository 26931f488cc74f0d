import type { Account } from './finding.ts';
import { fittingLimits, SECOND, type Tally, TICK } from './fit.ts';

/** How many tallies are kept, and told to other processes. */
const MOST_TALLIES = 1500;

/** A limit is in doubt if the second before the last refusal had this many times as much. */
const DOUBTFUL = 1.2;

/** Bounds on a limit for a second. */
export interface Bounds {
  low: number;
  high: number;
}

/** When the latest calls left. Each counts as accepted until it is refused. */
export class History {
  readonly #tallies: Tally[] = [];

  get calls(): Account['calls'] {
    return this.#tallies.map(({ tick, accepted, refused }) => [(tick + 0.5) * TICK, accepted, refused]);
  }

  add(at: number, cost: number): Tally {
    const tick = Math.floor(at / TICK);
    let tally = this.#tallies.at(-1);
    if (tally?.tick !== tick) this.#tallies.push((tally = { tick, accepted: 0, refused: 0 }));
    if (this.#tallies.length > MOST_TALLIES) this.#tallies.splice(0, MOST_TALLIES / 10);
    tally.accepted += cost;
    return tally;
  }
}

/** What the limit can be. If none explains all the calls, the limit has changed, and older ones are left out. */
export function boundsOf(accounts: Account[]): Bounds | undefined {
  const tallies = talliesOf(accounts);
  for (let isWhole = true; ; isWhole = false) {
    const refusals = tallies.filter(({ refused }) => refused > 0);
    if (refusals.length === 0) return undefined;
    const limits = fittingLimits(tallies);
    if (limits.length > 0) {
      const [low, high] = [Math.min(...limits), Math.max(...limits)];
      const second = secondUpTo(refusals.at(-1)!, tallies);
      // Once the calls that speak against it are left out, a low limit may fit by chance. Not so one alone, and twice.
      const isDoubtful = !isWhole && (limits.length > 1 ? second > high * DOUBTFUL : refusals.length === 1);
      return { low, high: isDoubtful ? Math.max(high, second) : high };
    }
    if (!dropOldest(tallies)) return undefined;
  }
}

function secondUpTo(last: Tally, tallies: Tally[]): number {
  const second = tallies.filter(({ tick }) => tick > last.tick - SECOND && tick <= last.tick);
  return second.reduce((sum, { accepted }) => sum + accepted, 0);
}

/** False if there is nothing left to drop. */
function dropOldest(tallies: Tally[]): boolean {
  const first = tallies.findIndex(({ refused }) => refused > 0);
  const last = tallies.findLastIndex(({ refused }) => refused > 0);
  // The second before the last refusal stays, or the few calls since a short pause would pass for the limit.
  const kept = tallies.findIndex(({ tick }) => tick > tallies[last]!.tick - SECOND);
  if (first < last) tallies[first]!.refused = 0;
  tallies.splice(0, first < last ? Math.min(first + 1, kept) : Math.ceil(kept / 2));
  return first < last || kept > 0;
}

function talliesOf(accounts: Account[]): Tally[] {
  const tallies: Tally[] = [];
  for (const [at, accepted, refused] of accounts.flatMap(({ calls }) => calls).toSorted(([a], [b]) => a - b)) {
    const tick = Math.floor(at / TICK);
    if (tallies.at(-1)?.tick !== tick) tallies.push({ tick, accepted: 0, refused: 0 });
    const tally = tallies.at(-1)!;
    tally.accepted += accepted;
    tally.refused ||= refused;
  }
  return tallies;
}
