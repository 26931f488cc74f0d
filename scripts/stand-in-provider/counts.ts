/** When each request arrived, by `performance.now()`. */
export interface Counts {
  accepted: number[];
  refused: number[];
}

export interface Usage {
  /** Accepted requests, as a share of what the limit allowed. */
  used: number;
  refused: number;
  requests: number;
}

/** The same counts by a clock that is ahead by so many milliseconds. */
export function shifted({ accepted, refused }: Counts, by: number): Counts {
  return { accepted: accepted.map((time) => time + by), refused: refused.map((time) => time + by) };
}

/** What happened from one time up to another, under a limit of `perSecond`. */
export function usageOf(counts: Counts, from: number, to: number, perSecond: number): Usage {
  const within = (times: number[]): number => times.filter((time) => time >= from && time < to).length;
  const [accepted, refused] = [within(counts.accepted), within(counts.refused)];
  return { used: (accepted * 1000) / (perSecond * (to - from)), refused, requests: accepted + refused };
}
