import type { Counts } from '../../scripts/stand-in-provider/counts.ts';
import { type HeaderStyle, limitHeaders } from '../../src/testing/api/headers.ts';
import { type Limit, LIMITS } from '../../src/testing/api/limits.ts';
import { Feedback } from '../../src/throttle/feedback.ts';
import { Pace } from '../../src/throttle/pace.ts';
import { paddedWindow, type Rate } from '../../src/throttle/rate.ts';

export interface Scene {
  limit: Limit;
  seconds: number;
  seed: number;
  longestReply?: number;
  /** Whether refusals take as long as other replies. */
  slowRefusals?: boolean;
  retryAfter?: boolean;
  headers?: HeaderStyle;
  declared?: Rate;
  /** About three times a second, the caller is busy for up to this many milliseconds. */
  longestStall?: number;
  /** How many calls may be under way. */
  callers?: number;
  /** New limits, by the second at which they begin. */
  changes?: Record<number, number>;
}

const STEP = 2;

/** Seeded numbers from 0 to 1. */
export function randomOf(seed: number): () => number {
  let state = Math.imul(seed, 2_654_435_761);
  return () => (state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0) / 2 ** 32;
}

/** Runs callers with endless work against a provider, in virtual time. A call takes 2 to 6 ms to reach it. */
export function simulate(scene: Scene): Counts {
  const { limit, longestReply = 0, declared, callers = Infinity, changes = {}, longestStall = 0 } = scene;
  const random = randomOf(scene.seed);
  const epoch = 1.8e12 + Math.floor(((scene.seed * 0.618) % 1) * 1000);
  const feedback = new Feedback(declared);
  const pace = new Pace();
  const spacing = declared ? paddedWindow(declared.window) / declared.count : 0;
  const allowed = declared && LIMITS['sliding window'](declared.count, paddedWindow(declared.window));
  const counts: Counts = { accepted: [], refused: [] };
  const events: ((() => void)[] | undefined)[] = Array.from({ length: 512 });
  let now = 0;
  let underWay = 0;
  let busyUntil = 0;
  const after = (most: number, event: () => void) =>
    (events[(now / STEP + 1 + Math.floor((random() * most) / STEP)) % events.length] ??= []).push(event);

  function arrive(ticket) {
    const isAccepted = limit.admit(epoch + now);
    counts[isAccepted ? 'accepted' : 'refused'].push(now);
    const headers = scene.headers ? limitHeaders(scene.headers, limit, epoch + now) : {};
    if (!isAccepted && scene.retryAfter) headers['retry-after'] = '1';
    after(isAccepted || scene.slowRefusals ? longestReply : 0, () => {
      feedback.judge(ticket, now, { status: isAccepted ? 200 : 429, headers }, epoch + now);
      feedback.release(ticket);
      underWay--;
    });
  }

  for (; now < scene.seconds * 1000; now += STEP) {
    if (now % 1000 === 0) limit.count = changes[now / 1000] ?? limit.count;
    const slot = (now / STEP) % events.length;
    for (const event of events[slot] ?? []) event();
    events[slot] = undefined;
    if (longestStall > 0 && random() < (3 * STEP) / 1000) busyUntil = now + random() * longestStall;
    if (now < busyUntil) continue;
    while (underWay < callers && Math.max(feedback.due(now, 1, callers === 1), pace.due(spacing)) <= now) {
      if (allowed && !allowed.admit(now)) break;
      const ticket = feedback.take(now, 1);
      if (declared) pace.take(now, 1, spacing);
      underWay++;
      after(6, () => arrive(ticket));
    }
  }
  return counts;
}
