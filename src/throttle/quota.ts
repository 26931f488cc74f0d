import type { Clock } from '../core/clock.ts';
import type { QuotaView } from '../core/flow-view.ts';
import { Allotment, type AllotmentSettings, type Demand } from './allotment.ts';
import { Departures } from './departures.ts';
import { Feedback, type LimitedReply, type Ticket, type Verdict } from './feedback.ts';
import { Pace } from './pace.ts';
import { HORIZON } from './quota-record.ts';
import { type Limits, LONGEST_PACED, paddedWindow, type Rate } from './rate.ts';
import { steadySystemClock } from './steady-clock.ts';

/** How often a quota that is in use is settled with the store, and how soon again if it has run out. */
const SETTLE = { every: 80, least: 10 };

/** While it waits for long, it looks this often whether others have given something back. */
const LOOK_EVERY = 2000;

/** What was used counts this much less at each settling, and not at all after this many idle milliseconds. */
const FADE = { by: 0.85, within: 400 };

/**
 * Tokens come free as evenly as all holders together spent them, but not for each holder by itself. So its pace is this much
 * faster for a token that came free within these milliseconds.
 */
const ECHO = { pace: 1.5, within: 100 };

export interface QuotaSettings extends AllotmentSettings {
  /** Whether a provider's replies steer it, and whether another quota's pace applies too. */
  provider: { outerPace: Rate | undefined } | undefined;
  /** Called when it has settled, or failed to. */
  onSettled: (failure?: { error: unknown }) => void;
}

/** One attempt's part in a quota. */
export interface Charge {
  sent(): void;
  judge(reply: LimitedReply): Verdict;
  /** An attempt that was never sent costs nothing. */
  release(): void;
}

/** The rate by which calls are spaced: that of the shortest window. */
export function pacedOf({ rate }: Limits, hasProvider: boolean): Rate | undefined {
  const [shortest] = rate.toSorted((a, b) => a.window - b.window);
  return hasProvider && shortest && shortest.window > LONGEST_PACED ? undefined : shortest;
}

/** One set of limits, as this process sees it: its allotment, its pace, and what the provider has said. */
export class Quota {
  /** What those who wait for it cost together, and how many they are. */
  readonly waiting = { cost: 0, count: 0, largest: 0 };
  readonly #clock: Clock;
  readonly #limits: Limits;
  readonly #paced: Rate | undefined;
  readonly #allotment: Allotment;
  readonly #feedback: Feedback | undefined;
  readonly #pace = new Pace();
  readonly #departures: Departures;
  readonly #onSettled: QuotaSettings['onSettled'];
  #underWay = 0;
  /** Cost since it last settled, and for each millisecond before that. */
  #used = 0;
  #lately = 0;
  #usedAt: number;
  #settledAt = -Infinity;
  #settling: Promise<void> | undefined;
  #hasNews = false;

  constructor(settings: QuotaSettings) {
    const { clock, limits, provider, onSettled } = settings;
    this.#clock = clock;
    this.#usedAt = clock.now();
    this.#limits = limits;
    this.#paced = pacedOf(limits, provider !== undefined);
    this.#allotment = new Allotment(settings, this.#paced);
    this.#feedback = provider && new Feedback(this.#paced ?? provider.outerPace);
    this.#departures = new Departures(provider && this.#paced ? this.#paced.window / this.#paced.count : Infinity);
    this.#onSettled = onSettled;
  }

  /** When it was last used. It is in use while that is infinite. */
  get usedAt(): number {
    const isBusy = this.#underWay + this.waiting.count > 0 || this.#allotment.isHeld || this.#hasNews || this.#settling;
    return isBusy ? Infinity : this.#usedAt;
  }

  get pausedUntil(): number {
    return this.#allotment.pausedUntil;
  }

  /** What is used of each limit. Of a learned one, each process knows only its own part. */
  views(now: number): QuotaView[] {
    const views: QuotaView[] = this.#allotment.usage.map(({ rate, used }) => ({
      window: rate.window,
      limit: rate.count,
      used,
    }));
    const limit = this.#feedback?.known?.limit;
    if (limit === undefined) return views;
    const used = Math.round(this.#feedback!.usedLately(now) / this.#feedback!.share);
    return [...views, { window: 1000, limit: Math.round(limit), used, isLearned: true }];
  }

  /** Whether one more attempt would have to wait for another to end. */
  get isAtCap(): boolean {
    const { concurrency = Infinity } = this.#limits;
    const { isHeld, calls } = this.#allotment;
    return this.#underWay + this.waiting.count >= (isHeld && concurrency < Infinity ? calls : concurrency);
  }

  /** When an attempt may start. Infinity if that takes news: a call's end, or an answer from the store. */
  due(now: number, cost: number): number {
    const allotment = this.#allotment;
    if (now > allotment.validUntil || (this.#limits.concurrency !== undefined && this.#underWay >= allotment.calls))
      return Infinity;
    const isAlone = this.#underWay === 0 && this.waiting.count <= 1;
    const led = this.#feedback?.due(now, cost, isAlone) ?? -Infinity;
    return Math.max(
      allotment.due(cost),
      led,
      this.#paced ? this.#pace.due(this.#spacing(now, cost)) : -Infinity,
      this.#lacksShare ? Infinity : -Infinity,
    );
  }

  /** Whether those who wait for it will do so for long, whatever else they wait for. */
  isFarOff(now: number): boolean {
    const { pausedUntil, refillAt } = this.#allotment;
    return Math.max(pausedUntil, refillAt, this.#feedback?.due(now, 1, false) ?? now) > now + HORIZON;
  }

  /** About how long one more attempt would wait. */
  wait(now: number): number {
    const { pausedUntil, refillAt } = this.#allotment;
    const paced = this.#paced;
    const spacing = Math.max(paced ? paced.window / paced.count : 0, this.#feedback?.spacing ?? 0);
    const start = Math.max(
      now,
      pausedUntil,
      refillAt,
      this.#feedback?.due(now, 1, false) ?? now,
      this.#pace.due(spacing),
    );
    return start - now + this.waiting.cost * spacing;
  }

  charge(now: number, cost: number): Charge {
    const allotment = this.#allotment;
    const ticket = this.#feedback?.take(now, cost);
    if (this.#paced) this.#pace.take(now, cost, this.#spacing(now, cost));
    const count = allotment.spend(cost);
    this.#underWay++;
    this.#used += Math.max(1, cost);
    this.#usedAt = now;
    let isSent = false;
    return {
      sent: () => {
        isSent = true;
        this.#departures.left(this.#clock.now(), count);
      },
      judge: (reply) => this.#judge(ticket, reply),
      release: () => {
        this.#underWay--;
        if (isSent) this.#departures.heard(this.#clock.now());
        else count();
        if (ticket) this.#feedback?.[isSent ? 'release' : 'withdraw'](ticket);
      },
    };
  }

  /** Settles with the store if it is time. Returns when to call again, unless there is news before. */
  tend(now: number): number {
    if (this.#settling) return Infinity;
    const next = this.#nextSettling(now);
    if (next > now) return next;
    void this.#settle(this.#demand(now));
    return Infinity;
  }

  /** Gives back all that it holds, so that nothing is counted that wasn't used. */
  async close(): Promise<void> {
    await this.#settling;
    if (this.#allotment.isHeld || this.#hasNews)
      await this.#settle({ waiting: 0, first: 0, used: 0, calls: { underWay: 0, waiting: 0 } });
  }

  get #lacksShare(): boolean {
    return this.#allotment.share === 0 && (this.#paced !== undefined || this.#feedback?.known !== undefined);
  }

  #spacing(now: number, cost: number): number {
    const { share } = this.#allotment;
    const isEcho = share < 1 && this.#allotment.due(cost) > now - ECHO.within;
    return paddedWindow(this.#paced!.window) / this.#paced!.count / Math.min(1, share * (isEcho ? ECHO.pace : 1));
  }

  #nextSettling(now: number): number {
    const allotment = this.#allotment;
    const settledAt = this.#settledAt;
    if (this.#hasNews) return now;
    if (this.#feedback?.hasNews) return settledAt + SETTLE.least;
    if (this.waiting.count === 0) return allotment.isHeld || this.#used > 0 ? settledAt + SETTLE.every : Infinity;
    const resumeAt = Math.max(allotment.pausedUntil, allotment.refillAt) - HORIZON / 2;
    if (resumeAt > settledAt + SETTLE.every && !allotment.isHeld) return Math.min(resumeAt, settledAt + LOOK_EVERY);
    const isShort = now > allotment.validUntil || allotment.due(this.waiting.largest) === Infinity || this.#lacksShare;
    return settledAt + (isShort ? SETTLE.least : SETTLE.every);
  }

  #demand(now: number): Demand {
    const { cost, count, largest } = this.waiting;
    this.#departures.expire(now);
    const lately = this.#used / Math.max(SETTLE.every, now - this.#settledAt);
    const used = (this.#lately = now - this.#usedAt > FADE.within ? 0 : Math.max(lately, this.#lately * FADE.by));
    this.#used = 0;
    return {
      waiting: Math.max(cost, Number(count > 0)),
      first: largest,
      used,
      calls: { underWay: this.#underWay, waiting: count },
      known: this.#feedback?.known,
      finding: this.#feedback?.tell(),
    };
  }

  #settle(demand: Demand): Promise<void> {
    this.#settledAt = this.#clock.now();
    this.#hasNews = false;
    const conclude = (failure?: { error: unknown }): void => {
      this.#settling = undefined;
      this.#onSettled(failure);
    };
    return (this.#settling = this.#allotment.settle(demand).then(
      (finding) => {
        const { share, pausedUntil } = this.#allotment;
        if (this.#feedback) this.#feedback.share = share || 1;
        if (finding) this.#feedback?.hear(finding, this.#clock.now(), pausedUntil);
        conclude();
      },
      (error: unknown) => conclude({ error }),
    ));
  }

  #judge(ticket: Ticket | undefined, reply: LimitedReply): Verdict {
    const now = this.#clock.now();
    const date = this.#clock === steadySystemClock ? Date.now() : now;
    const { isRefused = false, pause = 0 } = (ticket && this.#feedback?.judge(ticket, now, reply, date)) ?? {};
    const before = this.#allotment.pausedUntil;
    if (pause > 0 && now + pause > before) {
      this.#allotment.pausedUntil = now + pause;
      this.#hasNews = true;
    }
    return { isRefused, pause: before > now ? 0 : pause };
  }
}
