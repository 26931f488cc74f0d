import type { Counts } from '../scripts/stand-in-provider/counts.ts';
import {
  type Case,
  casesOf,
  describeUsage,
  LONGEST_REPLY,
  runTogether,
  runTrial,
  type Trial,
  usageBetween,
} from './support/look-ups.ts';

const [HALVED_AT, DOUBLED_AT, END] = [40, 70, 125];

/** The seconds that it gets to find a limit. A higher one shows only to a probe, which comes about every 23 s. */
const GRACE = { lower: 10, higher: 35 };

type Span = [label: string, from: number, to: number, share: number];

export async function benchFinding(base: string): Promise<void> {
  async function measure(each: Case, spans: Span[], events: Trial['events'] = []): Promise<string> {
    const processes = each.name.endsWith('shared') ? 3 : 1;
    const counts = await runTrial(base, { ...each, processes, seconds: spans.at(-1)![2], isDeclared: false, events });
    const lines = spans.map(([label, from, to, share]) => {
      const usage = usageBetween(counts, from, to, each.rate * share);
      const isMissed = usage.used < 0.9 || usage.refused >= usage.requests / 100;
      return `${`${label}, ${from} to ${to} s`.padEnd(24)}${describeUsage(usage)}${isMissed ? ' (missed)' : ''}`;
    });
    if (events.length > 0) lines.push(`the doubling was followed after ${followedAfter(counts, each.rate)} s`);
    return lines.join(`\n${' '.repeat(34)}`);
  }

  console.log(
    `\nAn undeclared limit, replies of up to ${LONGEST_REPLY} ms, Retry-After: 1 (target: 90% used, under 1% refused)`,
  );
  const shared: Case = { name: '100/s sliding window, shared', kind: 'sliding window', rate: 100 };
  const found: Span = ['found', GRACE.lower, HALVED_AT, 1];
  const changing: Span[] = [
    found,
    ['halved', HALVED_AT + GRACE.lower, DOUBLED_AT, 0.5],
    ['doubled', DOUBLED_AT + GRACE.higher, END, 1],
  ];
  await runTogether([...casesOf([5, 20, 200]), shared], (each) =>
    // Half of 5 is no whole number.
    each.rate % 2 === 1
      ? measure(each, [['found', GRACE.lower, END, 1]])
      : measure(each, changing, [
          [HALVED_AT, { limit: each.rate / 2 }],
          [DOUBLED_AT, { limit: each.rate }],
        ]),
  );
  for (const heavy of casesOf([2000]))
    await runTogether([heavy], (each) => measure(each, [['found', GRACE.lower, 28, 1]]));
}

function followedAfter(counts: Counts, rate: number): number {
  let second = DOUBLED_AT;
  while (second < END && usageBetween(counts, second, second + 1, rate).used < 0.9) second++;
  return second + 1 - DOUBLED_AT;
}
