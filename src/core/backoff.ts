export interface Backoff {
  /** The longest wait after the first failure. It doubles with each further one, up to `max`. */
  initial: number;
  max: number;
}

/** A wait between half of the current ceiling and all of it, so that callers who failed together spread out. */
export function backoffDelay(failures: number, { initial, max }: Backoff, random: number = Math.random()): number {
  const ceiling = Math.min(max, initial * 2 ** Math.min(failures - 1, 40));
  return (ceiling * (1 + random)) / 2;
}
