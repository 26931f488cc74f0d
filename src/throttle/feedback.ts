import { backoffDelay } from '../core/backoff.ts';
import { Budget, LONGEST_WAIT, SHORT_RESET, type Spending } from './feedback/budget.ts';
import { Finder, type Trial } from './feedback/finder.ts';
import { type Reading, readingsOf } from './feedback/readings.ts';
import { askedWait, type LimitedReply, type Refusal, refusalOf } from './feedback/refusal.ts';
import { Pace } from './pace.ts';
import { paddedWindow, type Rate } from './rate.ts';

export type { LimitedReply };

/** The pauses after refusals that name no time. A probe goes only a little too fast, so a short one makes up for it. */
const COOL_DOWN = { initial: 1000, max: 60_000 };
const SECONDARY_COOL_DOWN = { initial: 60_000, max: 900_000 };
const PROBE_COOL_DOWN = 250;

/**
 * How many milliseconds of lateness are made up for, which must fit in what a found limit leaves unused. An attempt that
 * is later than that was not held back by the pace.
 */
const CATCH_UP = 24;

const MOST_BUDGETS = 16;

/** One attempt, as it was let go. */
export interface Ticket extends Trial {
  isInFlight: boolean;
}

export interface Verdict {
  /** Whether the provider refused the call for its rate, so that it should be repeated. */
  isRefused: boolean;
  /** For how many milliseconds all who share the quota should wait. */
  pause: number;
}

/** What one provider's replies say about how fast it may be called. Times are milliseconds of a steady clock. */
export class Feedback {
  readonly #declared: Rate | undefined;
  readonly #budgets = new Map<string, Budget>();
  readonly #own: Spending = { sent: 0, inFlight: 0 };
  readonly #finder = new Finder();
  #pace = new Pace(CATCH_UP);
  /** The lowest rate for a second that headers tell of. */
  #advertised = Infinity;
  #pausedUntil = -Infinity;
  /** When the latest refusal was noticed. Calls that had left by then are refused together, and count as one. */
  #refusedAt = -Infinity;
  #refusalsInARow = 0;

  /** `paced` is the declared rate by which calls are spaced, if there is one. */
  constructor(paced: Rate | undefined) {
    this.#declared = paced;
  }

  /** The earliest time for the next attempt. `isAlone` says that no other is under way or waiting. */
  due(now: number, cost: number, isAlone: boolean): number {
    if (now >= this.#pausedUntil) this.#finder.refit(this.#ceiling);
    const isFree = this.spacing === 0 || (isAlone && !this.#finder.wasRefused && this.#advertised === Infinity);
    let due = Math.max(this.#pausedUntil, isFree ? -Infinity : this.#pace.due(this.spacing));
    for (const budget of this.#budgets.values()) due = Math.max(due, budget.due(now, cost, this.#own.inFlight));
    return due;
  }

  /** About how many milliseconds apart it keeps attempts of cost 1, or 0. */
  get spacing(): number {
    const rate = this.#rate;
    return rate < perSecond(this.#declared) ? 1000 / rate : 0;
  }

  take(at: number, cost: number): Ticket {
    const { spacing } = this;
    const late = at - this.#pace.due(spacing);
    // One that went ahead of its turn, being alone, leaves no debt.
    if (late < 0) this.#pace = new Pace(CATCH_UP);
    this.#pace.take(at, cost, spacing);
    this.#own.sent += cost;
    this.#own.inFlight += cost;
    const trial = this.#finder.add(at, cost, late < 0 ? Infinity : this.#rate, spacing > 0 && late < CATCH_UP);
    return { ...trial, isInFlight: true };
  }

  /** `date` is the time since 1970, by which headers name times. */
  judge(ticket: Ticket, now: number, reply: LimitedReply, date: number = Date.now()): Verdict {
    const readings = readingsOf(reply.headers, date);
    this.#land(ticket);
    this.#read(readings, ticket, now);
    const refusal = refusalOf(reply, readings, date);
    let pause = 0;
    if (refusal) {
      pause = this.#refuse(ticket, now, refusal);
    } else {
      if (ticket.at > this.#refusedAt) this.#refusalsInARow = 0;
      if (reply.status < 500) this.#finder.accept(ticket);
      // An outage is probed now and then whatever it announces, so that a job's outageLimit holds.
      if (reply.status === 503) pause = Math.min(askedWait(reply, date) ?? 0, COOL_DOWN.max);
      for (const { spentUntil } of this.#budgets.values()) pause = Math.max(pause, spentUntil - now);
    }
    if (pause > 0) this.#pausedUntil = Math.max(this.#pausedUntil, now + pause);
    return { isRefused: refusal !== undefined, pause };
  }

  /** Ends an attempt. One that got no reply may have been counted all the same. */
  release(ticket: Ticket): void {
    if (ticket.isInFlight) for (const budget of this.#budgets.values()) budget.spend(ticket.cost);
    this.#land(ticket);
  }

  get #ceiling(): number {
    return Math.min(perSecond(this.#declared), this.#advertised);
  }

  get #rate(): number {
    return this.#finder.rate(this.#ceiling);
  }

  #land(ticket: Ticket): void {
    if (ticket.isInFlight) this.#own.inFlight -= ticket.cost;
    ticket.isInFlight = false;
  }

  #read(readings: Reading[], { at }: Ticket, now: number): void {
    if (readings.length === 0) return;
    for (const reading of readings.slice(0, MOST_BUDGETS)) {
      const budget = this.#budgets.get(reading.name) ?? new Budget(this.#declared);
      this.#budgets.delete(reading.name);
      this.#budgets.set(reading.name, budget);
      if (this.#budgets.size > MOST_BUDGETS) this.#budgets.delete(this.#budgets.keys().next().value!);
      budget.read(reading, at, now, this.#own);
    }
    const advertised = Math.min(...[...this.#budgets.values()].map(({ pace }) => perSecond(pace)));
    // What was found under another limit says nothing of this one, nor do windows that began before it.
    if (advertised !== this.#advertised && advertised < Infinity) this.#finder.forget(now + SHORT_RESET);
    this.#advertised = advertised;
  }

  /** Returns the pause. */
  #refuse(ticket: Ticket, now: number, { asked, resetIn, isSecondary }: Refusal): number {
    const isFirst = ticket.at > this.#refusedAt;
    if (isFirst) {
      this.#refusedAt = now;
      this.#refusalsInARow++;
      this.#pace = new Pace(CATCH_UP);
    }
    const inARow = Math.max(1, this.#refusalsInARow);
    const coolDown = this.#finder.isProbing ? PROBE_COOL_DOWN : backoffDelay(inARow, COOL_DOWN, 1);
    const unnamed = isSecondary ? backoffDelay(inARow, SECONDARY_COOL_DOWN, 1) : isFirst ? coolDown : 0;
    const pause = Math.min(LONGEST_WAIT, asked || resetIn || unnamed);
    // A long window's quota that has run out says nothing of the rate.
    this.#finder.refuse(ticket, now, pause, inARow === 1 && resetIn <= SHORT_RESET);
    return pause;
  }
}

function perSecond(rate: Rate | undefined): number {
  return rate ? (rate.count * 1000) / paddedWindow(rate.window) : Infinity;
}
