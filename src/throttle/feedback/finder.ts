import type { Tally } from './fit.ts';
import { type Bounds, History } from './history.ts';

/** With nothing known, calls start at this rate for a second, and each accepted one adds to it. */
const START = { rate: 10, gain: 2 };

const SLOWEST = 0.1;

/** The share of a found limit that is used. The rest absorbs uneven delays. */
const USED = 0.965;

/** How many milliseconds it takes from the lowest limit that is possible to the highest. */
const CLIMB = 2500;

/** A probe for a higher limit waits for so many times what the last refusals cost, in time and in calls. */
const PATIENCE = { pauses: 28, refusals: 150, least: 5000, most: 300_000 };

/** A probe's excess over the found rate begins at this share, and doubles each second. */
const PROBE = 0.04;

/** One call, as the finder counts it. */
export interface Trial {
  readonly at: number;
  readonly cost: number;
  readonly tally: Tally;
  /** The rate at which it left. */
  readonly rate: number;
  /** Whether that rate held it back. Only then does its success say that a higher one may work. */
  readonly wasHeld: boolean;
}

/** The refusals of calls that were on their way together. */
interface Setback {
  readonly noticedAt: number;
  first: Trial;
  cost: number;
  pausedUntil: number;
}

/** Finds the rate for a second that a provider allows, from which calls it refuses. */
export class Finder {
  readonly #history = new History();
  #startRate = START.rate;
  #setback: Setback | undefined;
  #bounds: Bounds | undefined;
  #deafUntil = -Infinity;
  /** The fit waits until the pause is over, when more refusals have come in. */
  #needsFit = false;
  /** Milliseconds' worth of calls that were held back and accepted since the setback. */
  #progress = 0;

  get wasRefused(): boolean {
    return this.#setback !== undefined;
  }

  get isProbing(): boolean {
    return this.#bounds !== undefined && this.#progress > this.#probeAt;
  }

  /** `ceiling` is a rate that is kept anyway, or Infinity. */
  rate(ceiling: number): number {
    if (!this.#bounds) return ceiling < Infinity ? ceiling : this.#startRate;
    const { low, high } = this.#bounds;
    const found = USED * (low + (high - low) * Math.min(1, this.#progress / CLIMB));
    const probing = Math.max(0, this.#progress - this.#probeAt) / 1000;
    return Math.min(ceiling, Math.max(SLOWEST, found) * (1 + PROBE * (2 ** Math.min(probing, 30) - 1)));
  }

  /** Takes in the latest refusals. */
  refit(ceiling: number): void {
    if (!this.#needsFit) return;
    this.#needsFit = false;
    const bounds = this.#history.bounds();
    // Whatever the provider's way of counting, the rate that it refused is too high.
    const most = this.#setback!.first.rate;
    if (!bounds) return;
    const high = Math.min(bounds.high, most);
    // A call that was delayed on its way is refused now and then at a rate that is right. A second refusal counts in full.
    const mayBeChance = most >= ceiling && high >= USED * ceiling;
    this.#bounds = { low: mayBeChance ? high : Math.min(bounds.low, high), high };
  }

  /** Drops what it has found, and learns nothing from the calls that leave up to that time. */
  forget(until: number): void {
    this.#setback = this.#bounds = undefined;
    this.#needsFit = false;
    this.#deafUntil = until;
  }

  add(at: number, cost: number, rate: number, wasHeld: boolean): Trial {
    return { at, cost, rate, wasHeld, tally: this.#history.add(at, cost) };
  }

  accept({ at, cost, rate, wasHeld }: Trial): void {
    if (!wasHeld || at <= (this.#setback?.noticedAt ?? -Infinity)) return;
    if (this.#bounds) this.#progress += (cost * 1000) / rate;
    else this.#startRate += cost * START.gain;
  }

  /** `isNews` is false if the refusal says nothing of the rate, as when nothing was accepted since the last. */
  refuse(trial: Trial, now: number, pause: number, isNews: boolean): void {
    trial.tally.accepted -= trial.cost;
    let setback = this.#setback;
    if (!setback || trial.at > setback.noticedAt) {
      if (!isNews || trial.at <= this.#deafUntil) return;
      setback = this.#setback = { noticedAt: now, first: trial, cost: 0, pausedUntil: now };
      this.#progress = 0;
    } else if (trial.at < setback.first.at) {
      setback.first.tally.refused = 0;
      setback.first = trial;
    }
    setback.first.tally.refused = Math.max(1, setback.first.cost);
    setback.cost += trial.cost;
    setback.pausedUntil = Math.max(setback.pausedUntil, now + pause);
    this.#needsFit = true;
  }

  get #probeAt(): number {
    const { first, pausedUntil, cost } = this.#setback!;
    const forPause = PATIENCE.pauses * (pausedUntil - first.at);
    const forRefusals = (PATIENCE.refusals * cost * 1000) / this.#bounds!.high;
    return Math.min(PATIENCE.most, Math.max(PATIENCE.least, forPause, forRefusals));
  }
}
