import { type Finding, pooled } from './feedback/finding.ts';
import { paddedWindow, type Rate } from './rate.ts';
import { type Run, Tokens, type Turns } from './tokens.ts';

/** A holder that has not been heard from for its lease must stop, and all that it held counts as spent. This is the shortest. */
export const LEASE = 400;

/** A holder gets the tokens that it will need within this time. */
export const HORIZON = 250;

/** Spent tokens are kept to this share of their window, which bounds the record. */
const RESOLUTION = 1 / 1000;

const ROUNDING = 1e-6;

/** A finding is kept for this long after it was last used, and its accounts for this long after their pause. */
const KEPT = { finding: 300_000, accounts: 1000 };

/** What all who share a quota know of it. Times are by the store's clock, and tokens are listed by their window. */
export interface QuotaRecord {
  pausedUntil: number;
  spent: Record<number, Run[]>;
  holders: Record<string, Holder>;
  found?: { finding: Finding; until: number; accountsUntil: number } | undefined;
}

interface Holder {
  until: number;
  held: Record<number, number>;
  /** What it would like of the pace, from 0 to 1, and what it has. */
  wish: number;
  share: number;
  /** How many calls it would like to have under way, and how many it may. */
  wishedCalls: number;
  calls: number;
}

/** What a holder brings to the record. */
export interface Report {
  id: string;
  lease: number;
  pausedUntil: number;
  /** For each rate: how many tokens it keeps, those that it gives back, and how many more it would like and needs. */
  tokens: { rate: Rate; kept: number; given: Run[]; wanted: number; needed: number; turns: Turns | undefined }[];
  wish: number;
  /** Where no tokens keep the limit, how many calls it allows in a second. Each share must then be whole calls. */
  parts: number | undefined;
  finding: Finding | undefined;
  /** `kept` calls may be under way until it hears the answer. */
  calls: { most: number; kept: number; wished: number } | undefined;
}

export interface Grant {
  pausedUntil: number;
  /** For each rate: new tokens, and if they are fewer than it needs, when enough are free. */
  tokens: { taken: Run[]; nextAt: number }[];
  share: number;
  calls: number;
  finding: Finding | undefined;
}

export const NO_RECORD: QuotaRecord = { pausedUntil: 0, spent: {}, holders: {} };

/** Takes back what a holder is done with, and gives it its fair part of what is free. */
export function settle(record: QuotaRecord, report: Report, now: number): { record: QuotaRecord; grant: Grant } {
  const spent = new Map(
    Object.entries(record.spent).map(([window, runs]) => [Number(window), new Tokens(structuredClone(runs))]),
  );
  const spend = (window: number, freeAt: number, count: number): void => {
    const step = Math.max(1, Math.floor(window * RESOLUTION));
    if (!spent.has(window)) spent.set(window, new Tokens());
    if (freeAt > now) spent.get(window)!.add(Math.ceil(freeAt / step) * step, count);
  };
  const holders: QuotaRecord['holders'] = {};
  for (const [id, holder] of Object.entries(record.holders)) {
    if (id === report.id) continue;
    if (holder.until >= now) holders[id] = holder;
    else
      for (const [window, count] of Object.entries(holder.held))
        spend(+window, holder.until + paddedWindow(+window), count);
  }
  for (const { rate, given } of report.tokens) for (const [freeAt, count] of given) spend(rate.window, freeAt, count);
  for (const tokens of spent.values()) tokens.take(Infinity, now);

  const others = Object.values(holders);
  const held: Holder['held'] = {};
  const tokens = report.tokens.map(({ rate: { count, window }, kept, wanted, needed, turns }) => {
    const waiting = spent.get(window) ?? new Tokens();
    const free = count - kept - waiting.size - sum(others.map((other) => other.held[window] ?? 0));
    // More than the limit are out if another holder has declared a higher one. Those must come back first.
    const most = free < 0 ? 0 : wanted;
    waiting.add(0, free);
    // Tokens that came in one run would wait for this holder's pace, while the others had none.
    const taken =
      turns && others.length > 0 ? waiting.takeFor(most, now + HORIZON, turns) : waiting.take(most, now + HORIZON);
    waiting.take(Infinity, now);
    const got = sum(taken.map(([, some]) => some));
    if (kept + got > 0) held[window] = kept + got;
    return { taken, nextAt: got < needed ? waiting.due(needed - got - Math.min(0, free)) : now };
  });

  // Only tokens keep the limit, so the pace of a holder that has fallen silent can go to others early.
  const share = shareOf(
    report,
    others.filter(({ until }) => until - now > LEASE / 2),
  );
  const { kept = 0, wished = 0 } = report.calls ?? {};
  const calls = report.calls ? callsOf(report.calls, others) : 0;
  const holder = {
    until: now + report.lease,
    held,
    wish: report.wish,
    share,
    wishedCalls: wished,
    calls: Math.max(kept, calls),
  };
  if (holder.wish + holder.wishedCalls + holder.calls + Object.keys(held).length > 0) holders[report.id] = holder;

  const pausedUntil = Math.ceil(Math.max(record.pausedUntil, report.pausedUntil));
  const left = [...spent].filter(([, { size }]) => size > 0).map(([window, { runs }]) => [window, runs] as const);
  const found = foundOf(record, report, now, pausedUntil);
  return {
    record: { pausedUntil: pausedUntil > now ? pausedUntil : 0, spent: Object.fromEntries(left), holders, found },
    grant: { pausedUntil, tokens, share, calls, finding: found?.finding },
  };
}

function foundOf({ found }: QuotaRecord, report: Report, now: number, pausedUntil: number): QuotaRecord['found'] {
  const known = found && found.until > now ? found : undefined;
  const finding = pooled(known?.finding, report.finding);
  if (!finding) return undefined;
  const resumeAt = Math.max(now, pausedUntil);
  const hasAccount = Object.keys(report.finding?.accounts ?? {}).length > 0;
  const accountsUntil = hasAccount
    ? Math.min(resumeAt, now + KEPT.finding) + KEPT.accounts
    : (known?.accountsUntil ?? 0);
  return {
    finding: accountsUntil > now ? finding : { ...finding, accounts: {} },
    until: report.finding ? resumeAt + KEPT.finding : known!.until,
    accountsUntil,
  };
}

/** After this time the record says nothing that an absent one wouldn't. */
export function endOf({ pausedUntil, spent, holders, found }: QuotaRecord): number {
  const held = Object.values(holders).flatMap(({ until, held: all }) => [
    until,
    ...Object.keys(all).map((window) => until + paddedWindow(+window)),
  ]);
  return Math.max(pausedUntil, found?.until ?? 0, ...Object.values(spent).map((runs) => runs.at(-1)![0]), ...held);
}

/** A holder may use all that is free, until another has less than an equal part. If parts are less than one, they take turns. */
function callsOf({ most, kept, wished }: NonNullable<Report['calls']>, others: Holder[]): number {
  const equal = Math.floor(most / (1 + others.filter(({ wishedCalls }) => wishedCalls > 0).length));
  const isOwed = others.some(({ calls, wishedCalls }) => calls < Math.min(wishedCalls, Math.max(1, equal)));
  const part = wished === 0 ? 0 : isOwed ? Math.max(equal, Number(kept === 0)) : most;
  return Math.max(0, Math.min(part, most - sum(others.map(({ calls }) => calls))));
}

/** Modest wishes are met, and the rest share equally. Nobody gets what another has not yet let go of. */
function shareOf({ wish, parts = 0 }: Report, others: Holder[]): number {
  if (others.length === 0) return Number(wish > 0);
  const wishes = others.map((other) => other.wish).toSorted((a, b) => a - b);
  let left = 1;
  while (wishes.length > 0 && wishes[0]! < Math.min(wish, left / (wishes.length + 1))) left -= wishes.shift()!;
  const fair = Math.min(wish, left / (wishes.length + 1));
  if (parts <= others.length) return Math.max(0, Math.min(fair, 1 - sum(others.map(({ share }) => share))));
  const least = Math.floor(parts / (others.length + 1));
  const theirs = others.map((other) => Math.max(other.share * parts, Math.min(least, Math.ceil(other.wish * parts))));
  return Math.max(0, Math.min(Math.ceil(fair * parts - ROUNDING), Math.floor(parts - sum(theirs) + ROUNDING))) / parts;
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
