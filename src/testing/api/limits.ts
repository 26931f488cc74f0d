/** A provider's limit. Times are in milliseconds, and never go back. */
export interface Limit {
  /** How many requests it allows in a window. It may be changed at any time. */
  count: number;
  readonly window: number;
  /** Counts a request, unless it refuses it. */
  admit(now: number): boolean;
  /** How many more it would admit now, and when that number next grows. */
  state(now: number): { remaining: number; resetAt: number };
}

function fixedWindow(count: number, window: number): Limit {
  let resetAt = -Infinity;
  let used = 0;
  return {
    count,
    window,
    admit(now) {
      return this.state(now).remaining > 0 && ++used > 0;
    },
    state(now) {
      if (now >= resetAt) [resetAt, used] = [(Math.floor(now / window) + 1) * window, 0];
      return { remaining: Math.max(0, this.count - used), resetAt };
    },
  };
}

function slidingWindow(count: number, window: number): Limit {
  const times: number[] = [];
  let first = 0;
  return {
    count,
    window,
    admit(now) {
      return this.state(now).remaining > 0 && times.push(now) > 0;
    },
    state(now) {
      while (first < times.length && times[first]! <= now - window) first++;
      if (first > times.length / 2) first -= times.splice(0, first).length;
      const remaining = this.count - (times.length - first);
      return { remaining: Math.max(0, remaining), resetAt: (times[first - Math.min(0, remaining)] ?? now) + window };
    },
  };
}

/** It holds one window's worth, and starts full. */
function tokenBucket(count: number, window: number): Limit {
  let tokens = count;
  let filledAt: number | undefined;
  return {
    count,
    window,
    admit(now) {
      return this.state(now).remaining > 0 && --tokens >= 0;
    },
    state(now) {
      tokens = Math.min(this.count, tokens + ((now - (filledAt ?? now)) * this.count) / window);
      filledAt = now;
      return { remaining: Math.floor(tokens), resetAt: now + ((1 - (tokens % 1)) * window) / this.count };
    },
  };
}

export const LIMITS = { 'fixed window': fixedWindow, 'sliding window': slidingWindow, 'token bucket': tokenBucket };

export type LimitKind = keyof typeof LIMITS;

export const LIMIT_KINDS = Object.keys(LIMITS) as LimitKind[];
