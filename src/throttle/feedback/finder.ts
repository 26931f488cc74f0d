import { randomBytes } from 'node:crypto';
import { type Account, betterOf, type Finding, type Fit } from './finding.ts';
import type { Tally } from './fit.ts';
import { boundsOf, History } from './history.ts';

/** With nothing known, calls start at this rate for a second, and each accepted one adds to it. */
const START = { rate: 10, gain: 2 };

const SLOWEST = 0.1;

/** The share of a found limit that is used. The rest absorbs uneven delays. */
const USED = 0.985;

/**
 * How many milliseconds it takes from the lowest limit that is possible to the highest. It slows down by this power, since
 * the slower the rate rises, the more a refusal says.
 */
const CLIMB = { time: 3000, power: 3 };

/** A probe for a higher limit waits for so many times what the last refusals cost, in time and in calls. */
const PATIENCE = { pauses: 20, refusals: 150, least: 5000, most: 300_000 };

/** A probe's excess over the found rate begins at this share, and doubles in this many milliseconds. */
const PROBE = { share: 0.04, doubling: 600 };

/** A probe that has shown no more than this many times the limit has confirmed it. */
const CONFIRMED = 1.135;

/** A fit takes time, which would delay the first calls after the pause. So it is made this many milliseconds before them. */
const FIT_AHEAD = 130;

/** Progress is taken over only from this far ahead, or each process's chance leads would add up. */
const LAG = 1000;

/** One call, as the finder counts it. */
export interface Trial {
  readonly at: number;
  readonly cost: number;
  readonly tally: Tally;
  /** The rate for all processes when it left, and this one's share of that. */
  readonly rate: number;
  readonly share: number;
  /** Whether that rate held it back. Only then does its success say that a higher one may work. */
  readonly wasHeld: boolean;
}

/** The refusals of calls that were on their way together, from this process or others. */
interface Setback {
  readonly noticedAt: number;
  /** Whatever the provider's way of counting, the rate that it refused is too high. */
  readonly rate: number;
  /** If it ended a probe: the limit that had been kept until then. */
  readonly held: number | undefined;
  /** The first of this process's calls that were refused, and the cost of them all. */
  first: Trial | undefined;
  cost: number;
  pausedUntil: number;
  others: Record<string, Account>;
  fit: Fit | undefined;
  /** Whether the others lack something of this process's account. */
  isUntold: boolean;
}

/** Finds the rate for a second that a provider allows, from which calls it refuses. */
export class Finder {
  readonly #id = randomBytes(6).toString('hex');
  readonly #history = new History();
  #startRate = START.rate;
  #serial = 0;
  #setback: Setback | undefined;
  /** The latest fit, which stands until its successor is made. */
  #fit: Fit | undefined;
  #deafUntil = -Infinity;
  /** The fit waits for the pause's end, when more refusals and the others' accounts have come in. */
  #needsFit = false;
  #progress = 0;

  get wasRefused(): boolean {
    return this.#setback !== undefined;
  }

  /** The highest that the limit can be, once there is a fit. */
  get limit(): number | undefined {
    return this.#fit?.high;
  }

  get isProbing(): boolean {
    return this.#fit !== undefined && this.#progress > this.#fit.probeAt;
  }

  get hasNews(): boolean {
    return this.#setback?.isUntold ?? false;
  }

  /** `ceiling` is a rate that is kept anyway, or Infinity. */
  rate(ceiling: number): number {
    if (!this.#fit) return ceiling < Infinity ? ceiling : this.#startRate;
    const { low, high, probeAt } = this.#fit;
    const found = USED * (high - (high - low) * Math.max(0, 1 - this.#progress / CLIMB.time) ** CLIMB.power);
    const doublings = Math.max(0, this.#progress - probeAt) / PROBE.doubling;
    return Math.min(ceiling, Math.max(SLOWEST, found) * (1 + PROBE.share * (2 ** Math.min(doublings, 30) - 1)));
  }

  /** Takes in the latest refusals, once their pause is nearly over. */
  refit(now: number, ceiling: number): void {
    const setback = this.#setback!;
    if (!this.#needsFit || now < setback.pausedUntil - FIT_AHEAD) return;
    this.#needsFit = false;
    const accounts = [this.#account(setback), ...Object.values(setback.others)];
    const bounds = boundsOf(accounts) ?? this.#fit;
    if (!bounds) return;
    const { held } = setback;
    const isConfirmed = held !== undefined && bounds.high >= held && bounds.high <= held * CONFIRMED;
    const high = isConfirmed ? Math.max(held, bounds.low) : Math.min(bounds.high, setback.rate);
    // A call that was delayed on its way is refused now and then at a rate that is right. A second refusal counts in full.
    const mayBeChance = setback.rate >= ceiling && high >= USED * ceiling;
    const refused = accounts.reduce((sum, account) => sum + account.refused, 0);
    const forPause = PATIENCE.pauses * Math.max(...accounts.map(({ pause }) => pause));
    const forRefusals = (PATIENCE.refusals * refused * 1000) / high;
    const probeAt = Math.min(PATIENCE.most, Math.max(PATIENCE.least, forPause, forRefusals));
    const low = mayBeChance || isConfirmed ? high : Math.min(bounds.low, high);
    this.#fit = setback.fit = betterOf(setback.fit, { low, high, probeAt, evidence: refused + accounts.length });
  }

  /** Drops what it has found, and learns nothing from the calls that leave up to that time. */
  forget(until: number): void {
    this.#setback = this.#fit = undefined;
    this.#needsFit = false;
    this.#deafUntil = until;
  }

  add(call: Omit<Trial, 'tally'>): Trial {
    return { ...call, tally: this.#history.add(call.at, call.cost) };
  }

  /** The provider has not counted the call. */
  withdraw({ tally, cost }: Trial): void {
    tally.accepted -= cost;
  }

  accept({ at, cost, rate, share, wasHeld }: Trial): void {
    if (!wasHeld || at <= (this.#setback?.noticedAt ?? -Infinity)) return;
    if (this.#fit) this.#progress += (cost * 1000) / (rate * share);
    else this.#startRate += cost * START.gain;
  }

  /** `isNews` is false if the refusal says nothing of the rate, as when nothing was accepted since the last. */
  refuse(trial: Trial, now: number, pause: number, isNews: boolean, ceiling: number): void {
    this.withdraw(trial);
    let setback = this.#setback;
    if (!setback || trial.at > setback.noticedAt) {
      if (!isNews || trial.at <= this.#deafUntil) return;
      setback = this.#begin(this.#serial + 1, now, ceiling);
    }
    if (trial.at < (setback.first?.at ?? Infinity)) {
      if (setback.first) setback.first.tally.refused = 0;
      setback.first = trial;
      trial.tally.refused = Math.max(1, trial.cost);
    }
    setback.cost += trial.cost;
    setback.pausedUntil = Math.max(setback.pausedUntil, now + pause);
    this.#needsFit = setback.isUntold = true;
  }

  /** What the other processes should know. An account is given once. */
  tell(): Finding | undefined {
    const setback = this.#setback;
    if (!setback) return undefined;
    const accounts = setback.isUntold ? { [this.#id]: this.#account(setback) } : {};
    setback.isUntold = false;
    return { serial: this.#serial, fit: setback.fit, progress: Math.round(this.#progress), accounts };
  }

  hear({ serial, fit, progress, accounts }: Finding, now: number, pausedUntil: number, ceiling: number): void {
    if (serial > this.#serial && now > this.#deafUntil) {
      // Once there is a fit, it is too late for an account.
      this.#needsFit = this.#begin(serial, now, ceiling).isUntold = fit === undefined;
    }
    const setback = this.#setback;
    if (!setback || serial !== this.#serial) return;
    for (const [id, account] of Object.entries(accounts)) {
      if (id === this.#id || setback.others[id]?.refused === account.refused) continue;
      setback.others[id] = account;
      this.#needsFit = true;
    }
    if (!setback.fit) setback.pausedUntil = Math.max(setback.pausedUntil, pausedUntil);
    setback.fit = betterOf(fit, setback.fit);
    this.#fit = setback.fit ?? this.#fit;
    if (progress > this.#progress + LAG) this.#progress = progress;
  }

  #begin(serial: number, now: number, ceiling: number): Setback {
    // Each process has a start of its own, which says nothing of all together.
    const rate = this.#fit ? this.rate(ceiling) : ceiling;
    const held = this.isProbing ? this.limit : undefined;
    this.#serial = serial;
    this.#progress = 0;
    return (this.#setback = {
      noticedAt: now,
      rate,
      held,
      first: undefined,
      cost: 0,
      pausedUntil: now,
      others: {},
      fit: undefined,
      isUntold: false,
    });
  }

  #account({ first, cost, pausedUntil }: Setback): Account {
    return { calls: this.#history.calls, refused: cost, pause: first ? Math.round(pausedUntil - first.at) : 0 };
  }
}
