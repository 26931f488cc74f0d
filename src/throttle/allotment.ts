import { randomBytes } from 'node:crypto';
import type { Clock } from '../core/clock.ts';
import { OutageError } from '../core/errors.ts';
import type { Records } from '../core/store.ts';
import type { KnownLimit } from './feedback.ts';
import { type Finding, shiftedFinding } from './feedback/finding.ts';
import { endOf, type Grant, HORIZON, LEASE, NO_RECORD, type QuotaRecord, type Report, settle } from './quota-record.ts';
import { type Limits, paddedWindow, type Rate } from './rate.ts';
import { type Run, Tokens } from './tokens.ts';

/** At most this share of a limit is held for calls that nobody waits for yet, because a crash would use it up. */
const MOST_AHEAD = 0.01;

/** A process wishes for this many times the pace that it has lately used. */
const GROWTH = 1.3;

/** On a slow store a lease lasts this many settlings, so that it is not over before it is granted. */
const LEASE_IN_SETTLINGS = 4;

const MOST_TRIES = 50;

/** A window or pause this short is over before a machine is back from a power cut, so calls needn't wait for the disk. */
const FLEETING = 10_000;

/** Through a pause this short, each keeps its share of a found limit, as nothing else keeps the first second after it. */
const SHORT_PAUSE = 2500;

/** What one process wants of a quota, in cost, until it next settles. */
export interface Demand {
  waiting: number;
  /** The cost of the first that waits. */
  first: number;
  /** For each millisecond, lately. */
  used: number;
  calls: { underWay: number; waiting: number };
  known?: KnownLimit | undefined;
  finding?: Finding | undefined;
}

export interface AllotmentSettings {
  records: Records;
  clock: Clock;
  key: string;
  limits: Limits;
}

interface Holding {
  readonly rate: Rate;
  readonly tokens: Tokens;
  /** Tokens of attempts that have not left yet. */
  inUse: number;
}

/** The part of a quota that this process holds. Its times are by its steady clock. */
export class Allotment {
  pausedUntil = -Infinity;
  /** Its part of the pace, from 0 to 1, and how many calls it may have under way. */
  share = 0;
  calls = 0;
  /** Nothing may be used past this time. */
  validUntil = -Infinity;
  /** If tokens were too few for the next attempt when it last asked: when there will be enough. */
  refillAt = -Infinity;
  readonly #records: Records;
  readonly #clock: Clock;
  readonly #key: string;
  readonly #limits: Limits;
  readonly #paced: Rate | undefined;
  #id = '';
  #lease = LEASE;
  /** True if the tokens that it lacks are all held by others, who may be waiting for its own. */
  #isStuck = false;
  #holdings: Holding[] = [];
  /** Whether the record was left with an entry of this holder's. */
  #isListed = false;
  /** The record's spent tokens when it last settled, whose times are `shift` behind its own, and those on their way there. */
  #spent: { runs: QuotaRecord['spent']; shift: number } = { runs: {}, shift: 0 };
  #given: Run[][] = [];

  constructor({ records, clock, key, limits }: AllotmentSettings, paced: Rate | undefined) {
    this.#clock = clock;
    this.#records = records;
    this.#key = key;
    this.#limits = limits;
    this.#paced = paced;
    this.#startAnew();
  }

  get isHeld(): boolean {
    return this.#isListed;
  }

  /** For each rate, how many tokens are not free. Those that other processes hold are not known. */
  get usage(): { rate: Rate; used: number }[] {
    const now = this.#clock.now();
    const { runs, shift } = this.#spent;
    return this.#holdings.map(({ rate, tokens, inUse }, at) => {
      const own = inUse + tokens.sizeAfter(now) + new Tokens(this.#given[at]).sizeAfter(now);
      return { rate, used: Math.min(rate.count, own + new Tokens(runs[rate.window]).sizeAfter(now - shift)) };
    });
  }

  /** When its tokens allow an attempt. */
  due(cost: number): number {
    let due = this.pausedUntil;
    for (const { tokens } of this.#holdings) due = Math.max(due, tokens.due(cost));
    return due;
  }

  /** Returns what to call, once, with the time from which the attempt's window counts, or with none if it never left. */
  spend(cost: number): (at?: number) => void {
    const holdings = this.#holdings;
    for (const holding of holdings) {
      holding.tokens.take(cost);
      holding.inUse += cost;
    }
    return (at) => {
      for (const holding of holdings) {
        holding.inUse -= cost;
        holding.tokens.add(at === undefined ? this.#clock.now() : at + paddedWindow(holding.rate.window), cost);
      }
    };
  }

  /** Calls never overlap. Attempts may go on meanwhile, with what is kept. Returns what all have found. */
  async settle(demand: Demand): Promise<Finding | undefined> {
    const startedAt = this.#clock.now();
    try {
      let report = this.#report(demand);
      for (let tries = 1; ; tries++) {
        if (tries > MOST_TRIES) throw new OutageError('the store is too slow for so many processes to share one quota');
        this.#given = report.tokens.map(({ given }) => given);
        const before = await this.#records.get(this.#key);
        const now = this.#records.now();
        const readAt = this.#clock.now();
        const found = before === undefined ? NO_RECORD : (JSON.parse(before) as QuotaRecord);
        if (this.#isListed && !Object.hasOwn(found.holders, this.#id)) {
          // It was taken for dead, and all that it held has been counted as spent.
          this.#startAnew();
          report = this.#report(demand);
        }
        const { record, grant } = settle(found, shifted(report, now - readAt), now);
        const endsAt = endOf(record);
        const after = endsAt > now ? JSON.stringify(record) : undefined;
        const isFleeting = this.#isBrief && record.pausedUntil <= now + FLEETING;
        if (after !== before && !(await this.#records.compareAndSet(this.#key, before, after, endsAt, isFleeting)))
          continue;
        this.#isListed = Object.hasOwn(record.holders, this.#id);
        this.#spent = { runs: record.spent, shift: readAt - now };
        this.#given = [];
        this.#accept(
          grant,
          readAt - now,
          report.tokens.some(({ wanted }) => wanted > 0),
        );
        this.validUntil = readAt + report.lease;
        this.#lease = Math.ceil(
          Math.max(LEASE, (this.#clock.now() - startedAt) * LEASE_IN_SETTLINGS, this.#lease * 0.9),
        );
        return shiftedFinding(grant.finding, readAt - now);
      }
    } catch (error) {
      // The write may have arrived or not. Either way the record counts all that was held, once its lease is over.
      this.#startAnew();
      throw error;
    }
  }

  get #isBrief(): boolean {
    return this.#limits.rate.every(({ window }) => window <= FLEETING);
  }

  #startAnew(): void {
    this.#id = randomBytes(6).toString('hex');
    this.#holdings = this.#limits.rate.map((rate) => ({ rate, tokens: new Tokens(), inUse: 0 }));
    this.#isListed = false;
    this.validUntil = -Infinity;
  }

  /** Lets go of the tokens and calls that won't be needed soon. */
  #report({ waiting, first, used, calls, known, finding }: Demand): Report {
    const paced = this.#paced;
    const soon = this.#clock.now() + HORIZON;
    // It asks even for tokens that are far off now and then, since others may have given some back.
    const isPaused = this.pausedUntil > soon || (this.refillAt > soon && this.#isListed);
    const givesWay = this.#isStuck && Math.random() < 0.5;
    const fullPace = paced ? paced.count / paced.window : Infinity;
    const tokens = this.#holdings.map(({ rate, tokens: own, inUse }) => {
      const ahead = Math.min(2 * used * HORIZON, rate === paced ? Infinity : rate.count * MOST_AHEAD);
      const most = Math.max(first, Math.ceil(fullPace * HORIZON * (this.share || 1)));
      const wanted = isPaused || givesWay ? 0 : Math.min(waiting + Math.floor(ahead), most);
      const kept = own.take(wanted, soon);
      const given = own.take(Infinity);
      for (const run of kept) own.add(...run);
      const spacing = 1 / (fullPace * (this.share || 1));
      const next = Math.max(soon - HORIZON + own.size * spacing, (kept.at(-1)?.[0] ?? -Infinity) + spacing);
      return {
        rate,
        turns: rate === paced ? { first: next, spacing } : undefined,
        kept: own.size + inUse,
        given,
        wanted: wanted - own.size,
        needed: Math.min(first, wanted) - own.size,
      };
    });
    const { concurrency: most } = this.#limits;
    const wished = isPaused ? 0 : calls.underWay + calls.waiting + Number(used > 0);
    const wanted = GROWTH * used + waiting / HORIZON;
    const wish = known
      ? Number(this.pausedUntil < soon + SHORT_PAUSE) * Math.min(1, (wanted * 1000) / known.rate)
      : Number(!isPaused) * Math.min(1, wanted / fullPace);
    if (wished === 0) this.calls = 0;
    return {
      id: this.#id,
      lease: this.#lease,
      pausedUntil: this.pausedUntil,
      tokens,
      wish,
      parts: known?.limit && Math.round(known.limit),
      finding,
      calls: most === undefined ? undefined : { most, kept: Math.max(this.calls, calls.underWay), wished },
    };
  }

  #accept({ pausedUntil, tokens, share, calls }: Grant, shift: number, hasAsked: boolean): void {
    // A pause of its own comes back rounded up, and must not grow each time.
    if (pausedUntil + shift > this.pausedUntil + 2) this.pausedUntil = pausedUntil + shift;
    this.share = share;
    this.#isStuck = tokens.some(({ nextAt }) => nextAt === Infinity);
    this.calls = calls;
    const refills = tokens.map(({ nextAt }) => (nextAt === Infinity ? -Infinity : nextAt + shift));
    if (hasAsked) this.refillAt = Math.max(...refills);
    for (const [at, { taken }] of tokens.entries())
      for (const [freeAt, count] of taken) this.#holdings[at]!.tokens.add(freeAt + shift, count);
  }
}

function shifted(report: Report, shift: number): Report {
  const tokens = report.tokens.map((each) => ({
    ...each,
    turns: each.turns && { ...each.turns, first: each.turns.first + shift },
    given: each.given.map(([freeAt, count]): Run => [freeAt + shift, count]),
  }));
  return { ...report, tokens, pausedUntil: report.pausedUntil + shift, finding: shiftedFinding(report.finding, shift) };
}
