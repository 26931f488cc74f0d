import { inspect, isDeepStrictEqual } from 'node:util';
import { show } from '../core/show.ts';

const WHOLE = { depth: null, maxArrayLength: null, maxStringLength: null, sorted: true, breakLength: Infinity };

/** Words for how `actual` differs from what was `expected`, or undefined if it doesn't. */
export function differenceOf(
  actual: readonly unknown[],
  expected: readonly unknown[],
  isOrdered: boolean,
): string | undefined {
  if (isDeepStrictEqual(actual, expected)) return undefined;
  const [found, wanted] = [actual.map(textOf), expected.map(textOf)];
  const missing = expected.filter(surplusOf(wanted, found));
  const extra = actual.filter(surplusOf(found, wanted));
  const known = new Set(wanted);
  const parts = [
    counted(missing, 'missing'),
    counted(
      extra.filter((each) => known.has(textOf(each))),
      'repeated',
    ),
    counted(
      extra.filter((each) => !known.has(textOf(each))),
      'unexpected',
    ),
  ].flat();
  if (parts.length > 0) return parts.join('; ');
  const at = found.findIndex((text, index) => text !== wanted[index]);
  if (!isOrdered || at === -1) return undefined;
  return `the order differs: number ${at + 1} is ${show(actual[at])}, but should be ${show(expected[at])}`;
}

export function textOf(value: unknown): string {
  return inspect(value, WHOLE);
}

/** A filter for the indexes of `some` that have no partner in `others`. */
function surplusOf(some: string[], others: string[]): (value: unknown, index: number) => boolean {
  const partners = new Map<string, number>();
  for (const text of others) partners.set(text, (partners.get(text) ?? 0) + 1);
  return (_, index) => {
    const left = partners.get(some[index]!) ?? 0;
    partners.set(some[index]!, left - 1);
    return left <= 0;
  };
}

function counted(values: unknown[], how: string): string[] {
  if (values.length === 0) return [];
  return [`${values.length} ${how}${values.length > 1 ? ', the first' : ''}: ${show(values[0])}`];
}
