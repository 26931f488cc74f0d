/** Milliseconds, or text such as `250ms`, `5s`, `1.5h` or `1h30m`. */
export type Duration = number | string;

const UNITS = new Map<string, number>(
  (
    [
      [1, 'ms millisecond milliseconds'],
      [1000, 's sec secs second seconds'],
      [60_000, 'm min mins minute minutes'],
      [3_600_000, 'h hr hrs hour hours'],
      [86_400_000, 'd day days'],
      [604_800_000, 'w week weeks'],
    ] as const
  ).flatMap(([length, names]) => names.split(' ').map((name) => [name, length] as const)),
);

/** A hundred years: due times stay whole numbers that sort as keys. */
const LONGEST = 100 * 365 * 86_400_000;

/** In milliseconds, or undefined if it is no duration. */
export function parseDuration(value: unknown): number | undefined {
  const length = typeof value === 'string' ? sumOfTerms(value.trim()) : value;
  return typeof length === 'number' && length >= 0 && length <= LONGEST ? length : undefined;
}

function sumOfTerms(text: string): number {
  let total = 0;
  let matched = 0;
  for (const [term, amount, unit] of text.matchAll(/(\d+(?:\.\d+)?) ?([a-z]+) ?/gy)) {
    total += Number(amount) * (UNITS.get(unit!) ?? NaN);
    matched += term.length;
  }
  // As floats, 1.1 hours would be a little more than 3,960,000.
  return matched > 0 && matched === text.length ? Number(total.toPrecision(15)) : NaN;
}

export function formatDuration(length: number): string {
  if (length < 1000) return `${Math.round(length)}ms`;
  if (length < 59_950) return `${Number((length / 1000).toFixed(1))}s`;
  const seconds = Math.round(length / 1000);
  const [large, small] = seconds < 3600 ? ['m', 's'] : ['h', 'm'];
  const count = seconds < 3600 ? seconds : Math.round(seconds / 60);
  return `${Math.floor(count / 60)}${large}${count % 60 ? `${count % 60}${small}` : ''}`;
}
