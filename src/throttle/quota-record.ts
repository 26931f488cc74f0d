import { paddedWindow, type Rate } from './rate.ts';
import { type Run, Tokens } from './tokens.ts';

/** A holder that has not been heard from for its lease must stop, and all that it held counts as spent. This is the shortest. */
export const LEASE = 400;

/** A holder gets the tokens that it will need within this time. */
export const HORIZON = 250;

/** Spent tokens are kept to this share of their window, which bounds the record. */
const RESOLUTION = 1 / 1000;

/** What all who share a quota know of it. Times are by the store's clock, and tokens are listed by their window. */
export interface QuotaRecord {
  pausedUntil: number;
  spent: Record<number, Run[]>;
  holders: Record<string, Holder>;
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
  tokens: { rate: Rate; kept: number; given: Run[]; wanted: number; needed: number }[];
  wish: number;
  /** `kept` calls may be under way until it hears the answer. */
  calls: { most: number; kept: number; wished: number } | undefined;
}

export interface Grant {
  pausedUntil: number;
  /** For each rate: new tokens, and if they are fewer than it needs, when enough are free. */
  tokens: { taken: Run[]; nextAt: number }[];
  share: number;
  calls: number;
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
  const tokens = report.tokens.map(({ rate: { count, window }, kept, wanted, needed }) => {
    const waiting = spent.get(window) ?? new Tokens();
    const free = count - kept - waiting.size - sum(others.map((other) => other.held[window] ?? 0));
    const atOnce = Math.max(0, Math.min(free, wanted));
    // More than the limit are out if another holder has declared a higher one. Those must come back first.
    const soon = free < 0 ? [] : waiting.take(wanted - atOnce, now + HORIZON);
    const taken: Run[] = [[now, atOnce], ...soon];
    const got = sum(taken.map(([, some]) => some));
    if (kept + got > 0) held[window] = kept + got;
    return { taken, nextAt: got < needed ? waiting.due(needed - got - Math.min(0, free)) : now };
  });

  // Only tokens keep the limit, so the pace of a holder that has fallen silent can go to others early.
  const share = partOf(
    1,
    report.wish,
    others.filter(({ until }) => until - now > LEASE / 2).map(({ wish, share: has }) => [wish, has]),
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
  return {
    record: { pausedUntil: pausedUntil > now ? pausedUntil : 0, spent: Object.fromEntries(left), holders },
    grant: { pausedUntil, tokens, share, calls },
  };
}

/** After this time the record says nothing that an absent one wouldn't. */
export function endOf({ pausedUntil, spent, holders }: QuotaRecord): number {
  const held = Object.values(holders).flatMap(({ until, held: all }) => [
    until,
    ...Object.keys(all).map((window) => until + paddedWindow(+window)),
  ]);
  return Math.max(pausedUntil, ...Object.values(spent).map((runs) => runs.at(-1)![0]), ...held);
}

/** A holder may use all that is free, until another has less than an equal part. If parts are less than one, they take turns. */
function callsOf({ most, kept, wished }: NonNullable<Report['calls']>, others: Holder[]): number {
  const equal = Math.floor(most / (1 + others.filter(({ wishedCalls }) => wishedCalls > 0).length));
  const isOwed = others.some(({ calls, wishedCalls }) => calls < Math.min(wishedCalls, Math.max(1, equal)));
  const part = wished === 0 ? 0 : isOwed ? Math.max(equal, Number(kept === 0)) : most;
  return Math.max(0, Math.min(part, most - sum(others.map(({ calls }) => calls))));
}

/** Modest wishes are met, and the rest share equally. Nobody gets what another has not yet let go of. */
function partOf(whole: number, wish: number, others: [wish: number, has: number][]): number {
  const wishes = others.map(([each]) => each).toSorted((a, b) => a - b);
  let left = whole;
  while (wishes.length > 0 && wishes[0]! < Math.min(wish, left / (wishes.length + 1))) left -= wishes.shift()!;
  const fair = others.length === 0 && wish > 0 ? whole : Math.min(wish, left / (wishes.length + 1));
  return Math.max(0, Math.min(fair, whole - sum(others.map(([, has]) => has))));
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
