import type { Limit } from './limits.ts';

export type HeaderStyle = 'ietf' | 'x-ratelimit';

/** What a provider tells of its limit. `now` is in milliseconds since 1970, and resets are rounded up to seconds. */
export function limitHeaders(style: HeaderStyle, limit: Limit, now: number): Record<string, string> {
  const { remaining, resetAt } = limit.state(now);
  if (style === 'ietf') {
    return {
      'ratelimit-policy': `"default";q=${limit.count};w=${Math.ceil(limit.window / 1000)}`,
      ratelimit: `"default";r=${remaining};t=${Math.ceil((resetAt - now) / 1000)}`,
    };
  }
  return {
    'x-ratelimit-limit': String(limit.count),
    'x-ratelimit-remaining': String(remaining),
    'x-ratelimit-reset': String(Math.ceil(resetAt / 1000)),
  };
}
