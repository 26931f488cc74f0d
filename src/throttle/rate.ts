import { parseDuration } from '../core/duration.ts';
import { type Option, option } from '../core/options.ts';

/** At most `count` in any `window` milliseconds. */
export interface Rate {
  count: number;
  window: number;
}

/** A provider's longer windows are budgets, which may be spent as fast as it allows. */
export const LONGEST_PACED = 60_000;

/** Reads text such as `50/s`, `600/min` or `100/10s`. */
export function parseRate(value: unknown): Rate | undefined {
  const match = typeof value === 'string' ? /^(\d{1,9}) ?\/ ?(.+)$/.exec(value.trim()) : null;
  if (!match) return undefined;
  const count = Number(match[1]);
  const window = parseDuration(match[2]!.replace(/^(?=[a-z])/, '1'));
  return count > 0 && window ? { count, window } : undefined;
}

const rateOption = option.define("a rate such as '50/s', '600/min' or '100/10s'", parseRate);

export interface LimitOptions {
  /** Such as `50/s`, or several at once: `['10/s', '10000/day']`. */
  rate?: string | string[];
  /** How many calls may be under way at once. */
  concurrency?: number;
}

export interface Limits {
  rate: Rate[];
  concurrency?: number | undefined;
}

/** Of rates with one window, only the lowest says anything. */
export const ratesOption: Option<Rate[]> = (value = [], label) =>
  (Array.isArray(value) ? option.listOf(rateOption)(value, label) : [rateOption(value, label)])
    .toSorted((a, b) => a.count - b.count)
    .filter(({ window }, at, all) => all.findIndex((other) => other.window === window) === at);

export const limitOptions = { rate: ratesOption, concurrency: option.optional(option.wholeNumber(1)) };

/** Calls reach a provider with uneven delays, so each window is stretched by this share, within these bounds. */
const MARGIN = { share: 0.015, least: 2, most: 250 };

export function paddedWindow(window: number): number {
  return window + Math.min(Math.max(window * MARGIN.share, MARGIN.least), MARGIN.most);
}
