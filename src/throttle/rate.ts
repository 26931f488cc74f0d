import { parseDuration } from '../core/duration.ts';
import { type Option, option } from '../core/options.ts';

/** At most `count` in any `window` milliseconds. */
export interface Rate {
  count: number;
  window: number;
}

/** Reads text such as `50/s`, `600/min` or `100/10s`. */
export function parseRate(value: unknown): Rate | undefined {
  const match = typeof value === 'string' ? /^(\d{1,9}) ?\/ ?(\d*)(.+)$/.exec(value.trim()) : null;
  if (!match) return undefined;
  const count = Number(match[1]);
  const window = parseDuration(`${match[2] || 1}${match[3]}`);
  return count > 0 && window ? { count, window } : undefined;
}

export const rateOption: Option<Rate> = option.define("a rate such as '50/s', '600/min' or '100/10s'", parseRate);
