/** How long a chart looks back. With the pace of requests, this bounds the memory of a page that stays open. */
export const KEPT_FOR = 5 * 60_000;

/** Counts move by commit, so a rate is taken over several seconds. */
const RATE_SPAN = 4000;

/** A longer time between two samples is one in which nobody looked. */
const GAP = 15_000;

interface Timed {
  at: number;
}

export function withSample<T extends Timed>(samples: readonly T[], sample: T, keptFor: number): readonly T[] {
  if (samples.at(-1)?.at === sample.at) return samples;
  return [...samples.filter(({ at }) => at < sample.at && at >= sample.at - keptFor), sample];
}

/** By how much a count has lately risen in a second, if there are samples enough to tell. */
export function rateOf<T extends Timed>(samples: readonly T[], countOf: (sample: T) => number): number | undefined {
  const last = samples.at(-1);
  if (!last) return undefined;
  const recent = samples.filter(({ at }) => at >= last.at - GAP);
  const first = recent.findLast(({ at }) => at <= last.at - RATE_SPAN) ?? recent[0]!;
  if (first === last) return undefined;
  return (Math.max(0, countOf(last) - countOf(first)) * 1000) / (last.at - first.at);
}

/** The samples as a chart takes them. No line is drawn across a gap. */
export function seriesOf<T extends Timed>(
  samples: readonly T[],
): { times: number[]; valuesOf: (pick: (sample: T) => number | undefined) => (number | null)[] } {
  const points = samples.flatMap((sample, index): { at: number; sample?: T }[] => {
    const point = { at: sample.at, sample };
    return sample.at - (samples[index - 1] ?? sample).at > GAP ? [{ at: sample.at - 1 }, point] : [point];
  });
  return {
    times: points.map(({ at }) => at),
    valuesOf: (pick) => points.map(({ sample }) => (sample && pick(sample)) ?? null),
  };
}
