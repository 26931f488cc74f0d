/** The number `units / 10^scale`. */
export interface Exact {
  readonly units: bigint;
  readonly scale: number;
}

/** The scale must be no less than the number's own. */
export function unitsAt(scale: number, exact: Exact): bigint {
  return scale === exact.scale ? exact.units : exact.units * 10n ** BigInt(scale - exact.scale);
}

/** Whether `high - low <= tolerance`. */
export function isWithin(low: Exact, high: Exact, tolerance: Exact): boolean {
  const scale = Math.max(low.scale, high.scale, tolerance.scale);
  return unitsAt(scale, high) - unitsAt(scale, low) <= unitsAt(scale, tolerance);
}

/** A whole number. Those for which a float is exact, also in sums of two, are floats, which take no memory of their own. */
export type Whole = number | bigint;

const LARGEST_FLOAT = 2n ** 52n;

export function wholeOf(units: bigint): Whole {
  return units < LARGEST_FLOAT && units > -LARGEST_FLOAT ? Number(units) : units;
}

export function sumOf(a: Whole, b: Whole): Whole {
  return typeof a === 'number' && typeof b === 'number' ? a + b : BigInt(a) + BigInt(b);
}
