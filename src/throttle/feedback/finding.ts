/** What a provider's limit for a second can be, as worked out from a setback. */
export interface Fit {
  low: number;
  high: number;
  /** The progress at which a higher limit is probed for. */
  probeAt: number;
  /** Grows with what it was worked out from, so that the better of two fits is kept. */
  evidence: number;
}

/** What one process saw up to a setback. */
export interface Account {
  /** When calls left, the cost of those that were accepted, and that of one with which refusals began. */
  calls: [at: number, accepted: number, refused: number][];
  /** The cost of all that were refused, and the milliseconds from the first of them to the end of the pause. */
  refused: number;
  pause: number;
}

/** What those who share a quota have found of its limit. The provider counts all their calls, so a fit needs them all. */
export interface Finding {
  /** Numbers the setbacks. Processes that are refused together give theirs the same number. */
  serial: number;
  fit?: Fit | undefined;
  /** Milliseconds' worth of calls that were held back and accepted since the setback. */
  progress: number;
  /** By the finder that gave each. */
  accounts: Record<string, Account>;
}

export function pooled(known: Finding | undefined, told: Finding | undefined): Finding | undefined {
  if (!known || !told) return known ?? told;
  if (known.serial !== told.serial) return known.serial > told.serial ? known : told;
  return {
    serial: known.serial,
    fit: betterOf(known.fit, told.fit),
    progress: Math.max(known.progress, told.progress),
    accounts: { ...known.accounts, ...told.accounts },
  };
}

export function betterOf(first: Fit | undefined, second: Fit | undefined): Fit | undefined {
  return (second?.evidence ?? -1) > (first?.evidence ?? -1) ? second : first;
}

/** The same by a clock that is ahead by so many milliseconds. */
export function shiftedFinding(finding: Finding | undefined, by: number): Finding | undefined {
  if (!finding) return undefined;
  const accounts = Object.entries(finding.accounts).map(([id, account]): [string, Account] => [
    id,
    { ...account, calls: account.calls.map(([at, accepted, refused]) => [Math.round(at + by), accepted, refused]) },
  ]);
  return { ...finding, accounts: Object.fromEntries(accounts) };
}
