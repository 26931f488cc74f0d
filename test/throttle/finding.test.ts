import { expect, test } from 'vitest';
import { type Counts, usageOf } from '../../scripts/stand-in-provider/counts.ts';
import { LIMIT_KINDS, LIMITS } from '../../src/testing/api/limits.ts';
import { simulate } from '../support/simulated-provider.ts';

const cases = (rates: number[]) => LIMIT_KINDS.flatMap((kind) => rates.map((rate) => [kind, rate] as const));

/** The share of the limit that was used between two seconds, and the share of the requests that were refused. */
function shares(counts: Counts, [from, to]: number[], rate: number) {
  const { used, refused, requests } = usageOf(counts, from * 1000, to * 1000, rate);
  return { used, refused: refused / requests };
}

const found = ({ used, refused }) => used >= 0.9 && refused < 0.01;
const cleanAbove =
  (least: number) =>
  ({ used, refused }) =>
    used >= least && refused === 0;

test.each(cases([5, 12, 50, 300, 2000]))('an undeclared %s of %i a second is found in 10 s', (kind, rate) => {
  let seed = rate;
  for (const longestReply of [0, 500]) {
    for (const retryAfter of [false, true]) {
      const counts = simulate({ limit: LIMITS[kind](rate, 1000), seconds: 70, seed: seed++, longestReply, retryAfter });
      expect(shares(counts, [10, 70], rate)).toSatisfy(found);
    }
  }
});

test.each(cases([20, 200]))('a %s of %i a second is followed when it halves and doubles', (kind, rate) => {
  for (const seed of [1, 2, 3, 4]) {
    const [halved, doubled] = [40 + seed * 3, 70 + seed * 9];
    const scene = { seconds: doubled + 65, seed, longestReply: 500, longestStall: 30, retryAfter: seed > 1 };
    const changes = { [halved]: rate / 2, [doubled]: rate };
    const counts = simulate({ ...scene, changes, limit: LIMITS[kind](rate, 1000) });
    expect(shares(counts, [10, halved], rate)).toSatisfy(found);
    expect(shares(counts, [halved + 10, doubled], rate / 2)).toSatisfy(found);
    expect(shares(counts, [doubled + 35, doubled + 65], rate)).toSatisfy(found);
  }
});

test('a limit that halves just after a probe is not taken for a tiny one', () => {
  const scene = { seconds: 110, seed: 3145, longestReply: 500, changes: { 70: 150 } };
  expect(shares(simulate({ ...scene, limit: LIMITS['sliding window'](300, 1000) }), [80, 110], 150)).toSatisfy(found);
});

test.each(LIMIT_KINDS)('a %s is found though its refusals are slow', (kind) => {
  const scene = { seconds: 70, seed: 2, longestReply: 500, slowRefusals: true, retryAfter: true };
  expect(shares(simulate({ ...scene, limit: LIMITS[kind](300, 1000) }), [10, 70], 300)).toSatisfy(found);
});

test.each(LIMIT_KINDS)('a %s below the declared rate slows the calls, until it allows that rate', (kind) => {
  const scene = { seconds: 120, seed: 3, longestReply: 200, declared: { count: 100, window: 1000 } };
  const counts = simulate({ ...scene, limit: LIMITS[kind](40, 1000), changes: { 50: 100 } });
  expect(shares(counts, [10, 50], 40)).toSatisfy(found);
  expect(shares(counts, [95, 120], 100)).toSatisfy(cleanAbove(0.97));
});

test.each(cases([5, 500]))('the headers of a %s of %i a second cost a declared rate nothing', (kind, rate) => {
  for (const headers of ['ietf', 'x-ratelimit'] as const) {
    const scene = { seconds: 30, seed: 4, longestReply: 500, headers, declared: { count: rate, window: 1000 } };
    expect(shares(simulate({ ...scene, limit: LIMITS[kind](rate, 1000) }), [0, 30], rate)).toSatisfy(cleanAbove(0.97));
  }
});

test.each(cases([12, 300]))('the headers of a %s of %i a second set the pace, and change it', (kind, rate) => {
  for (const headers of ['ietf', 'x-ratelimit'] as const) {
    const scene = { seconds: 70, seed: 5, longestReply: 500, headers, changes: { 40: rate * 2 } };
    const counts = simulate({ ...scene, limit: LIMITS[kind](rate, 1000) });
    expect(shares(counts, [10, 40], rate)).toSatisfy(cleanAbove(0.95));
    expect(shares(counts, [42, 70], rate * 2)).toSatisfy(cleanAbove(0.95));
  }
});

test.each(['ietf', 'x-ratelimit'] as const)(
  'a quota for two minutes in %s headers is spent to the last call',
  (headers) => {
    for (const seed of [1, 2, 3]) {
      const counts = simulate({
        limit: LIMITS['fixed window'](700, 120_000),
        seconds: 300,
        seed,
        longestReply: 500,
        headers,
      });
      expect(counts).toMatchObject({ accepted: { length: 2100 }, refused: [] });
    }
  },
);

test('a limit for a minute that only refusals show is used, with few of them', () => {
  const counts = simulate({ limit: LIMITS['fixed window'](600, 60_000), seconds: 900, seed: 6, longestReply: 200 });
  expect(shares(counts, [0, 900], 10)).toSatisfy(({ used, refused }) => used >= 0.8 && refused < 0.02);
});

test('many callers start gently, and a lone one is not slowed', () => {
  const scene = { seconds: 1, seed: 7 };
  const many = simulate({ ...scene, limit: LIMITS['sliding window'](1e6, 1000) });
  const lone = simulate({ ...scene, limit: LIMITS['sliding window'](1e6, 1000), callers: 1 });
  expect(many.accepted.length).toBeLessThan(40);
  // A round trip takes 8 ms at most.
  expect(Math.max(...lone.accepted.slice(1).map((time, at) => time - lone.accepted[at]))).toBe(8);
});
