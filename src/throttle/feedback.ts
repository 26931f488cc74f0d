import { backoffDelay } from '../core/backoff.ts';
import { Budget, LONGEST_WAIT, SHORT_RESET, type Spending } from './feedback/budget.ts';
import { Finder, type Trial } from './feedback/finder.ts';
import type { Finding } from './feedback/finding.ts';
import { type Reading, readingsOf } from './feedback/readings.ts';
import { askedWait, type LimitedReply, type Refusal, refusalOf } from './feedback/refusal.ts';
import { CATCH_UP, Pace } from './pace.ts';
import { paddedWindow, type Rate } from './rate.ts';
import { Tokens } from './tokens.ts';

export type { LimitedReply };

/** The pauses after refusals that name no time. A probe goes only a little too fast, so a short one makes up for it. */
const COOL_DOWN = { initial: 1000, max: 60_000 };
const SECONDARY_COOL_DOWN = { initial: 60_000, max: 900_000 };
const PROBE_COOL_DOWN = 250;

const MOST_BUDGETS = 16;

const SECOND = paddedWindow(1000);

/** One attempt, as it was let go. */
export interface Ticket extends Trial {
  isInFlight: boolean;
}

/** Both are for a second. The limit is missing until the first setback's pause is over. */
export interface KnownLimit {
  limit: number | undefined;
  rate: number;
}

export interface Verdict {
  /** Whether the provider refused the call for its rate, so that it should be repeated. */
  isRefused: boolean;
  /** For how many milliseconds all who share the quota should wait. */
  pause: number;
}

/** What one provider's replies say about how fast it may be called. Times are milliseconds of a steady clock. */
export class Feedback {
  /** This process's part of a limit that is known. */
  share = 1;
  readonly #declared: Rate | undefined;
  readonly #budgets = new Map<string, Budget>();
  readonly #own: Spending = { sent: 0, inFlight: 0 };
  readonly #finder = new Finder();
  #pace = new Pace();
  /** The last second's calls, so that making up for lateness never overfills one. */
  readonly #spent = new Tokens();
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
    this.#finder.refit(now, this.#ceiling);
    const isFree = this.spacing === 0 || (isAlone && !this.#finder.wasRefused && this.#advertised === Infinity);
    let due = isFree
      ? this.#pausedUntil
      : Math.max(this.#pausedUntil, this.#pace.due(this.spacing), this.#roomAt(cost));
    for (const budget of this.#budgets.values()) due = Math.max(due, budget.due(now, cost, this.#own.inFlight));
    return due;
  }

  /** About how many milliseconds apart it keeps attempts of cost 1, or 0. */
  get spacing(): number {
    const rate = this.#rate;
    return rate < perSecond(this.#declared) ? 1000 / (rate * this.#part) : 0;
  }

  /** Set if the provider's replies, and no declared rate, set the pace that processes must share. */
  get known(): KnownLimit | undefined {
    const limit = Math.min(this.#finder.limit ?? Infinity, (this.#advertised * SECOND) / 1000);
    const rate = this.#rate;
    if (limit === Infinity) return this.#finder.wasRefused ? { limit: undefined, rate } : undefined;
    return rate < perSecond(this.#declared) ? { limit, rate } : undefined;
  }

  /** What its calls in the last second have cost. */
  usedLately(now: number): number {
    return this.#spent.sizeAfter(now);
  }

  /** Whether other processes are waiting for what it has to tell. */
  get hasNews(): boolean {
    return this.#finder.hasNews;
  }

  tell(): Finding | undefined {
    return this.#finder.tell();
  }

  hear(finding: Finding, now: number, pausedUntil: number): void {
    this.#finder.hear(finding, now, pausedUntil, this.#ceiling);
  }

  take(at: number, cost: number): Ticket {
    const { spacing } = this;
    const late = at - this.#pace.due(spacing);
    const roomAt = this.#roomAt(cost);
    // One that went ahead of its turn, being alone, leaves no debt.
    if (late < 0) this.#pace = new Pace();
    this.#pace.take(at, cost, spacing);
    this.#own.sent += cost;
    this.#own.inFlight += cost;
    const wasHeld = spacing > 0 && late >= 0 && at - Math.max(at - late, roomAt) < 2 * CATCH_UP;
    this.#spent.take(Infinity, at);
    if (spacing > 0) this.#spent.add(at + SECOND, cost);
    return { ...this.#finder.add({ at, cost, rate: this.#rate, share: this.#part, wasHeld }), isInFlight: true };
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

  /** Ends an attempt that never left. */
  withdraw(ticket: Ticket): void {
    this.#own.sent -= ticket.cost;
    this.#finder.withdraw(ticket);
    this.#land(ticket);
  }

  get #ceiling(): number {
    return Math.min(perSecond(this.#declared), this.#advertised);
  }

  get #rate(): number {
    return this.#finder.rate(this.#ceiling);
  }

  /** Until a limit is known, each process has a start of its own. */
  get #part(): number {
    return this.#finder.limit === undefined && this.#advertised === Infinity ? 1 : this.share;
  }

  #roomAt(cost: number): number {
    const most = Math.ceil((this.#rate * this.#part * SECOND) / 1000 - 1e-6);
    const excess = Math.min(this.#spent.size, this.#spent.size + cost - most);
    return excess > 0 ? this.#spent.due(excess) : -Infinity;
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
      this.#pace = new Pace();
    }
    const inARow = Math.max(1, this.#refusalsInARow);
    const coolDown = this.#finder.isProbing ? PROBE_COOL_DOWN : backoffDelay(inARow, COOL_DOWN, 1);
    const unnamed = isSecondary ? backoffDelay(inARow, SECONDARY_COOL_DOWN, 1) : isFirst ? coolDown : 0;
    const pause = Math.min(LONGEST_WAIT, asked || resetIn || unnamed);
    // A long window's quota that has run out says nothing of the rate.
    this.#finder.refuse(ticket, now, pause, inARow === 1 && resetIn <= SHORT_RESET, this.#ceiling);
    return pause;
  }
}

function perSecond(rate: Rate | undefined): number {
  return rate ? (rate.count * 1000) / paddedWindow(rate.window) : Infinity;
}
