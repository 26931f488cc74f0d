import { option } from '../../../core/options.ts';
import { KeyReader } from '../../key-order.ts';
import { markOf, type Side } from '../entry.ts';
import type { OrderedPattern } from '../ordered.ts';
import { type On, onOption, SIDES } from '../sides.ts';
import { type OrderedOptions, orderedOptions } from '../sizes.ts';
import type { OpenKey } from '../sorted-input.ts';
import { Matcher } from './matcher.ts';
import { encodeMeasures, type Within, withinOption } from './tolerance.ts';

export interface MatchOptions<Left, Right> extends OrderedOptions {
  /** What must be equal. */
  on: On<Left, Right>;
  /** What may differ, and by how much. */
  within?: Within<Left, Right>;
  /** Records that nothing tells apart are `ambiguous` (the default), or `pair` off in the order they came. */
  duplicates?: 'ambiguous' | 'pair';
}

export type Match<Left, Right> =
  | { status: 'matched'; left: Left; right: Right }
  | { status: 'leftOnly'; left: Left; right: null }
  | { status: 'rightOnly'; left: null; right: Right }
  | { status: 'ambiguous'; left: Left; right: null }
  | { status: 'ambiguous'; left: null; right: Right };

const matchOptions = option.object({
  on: onOption,
  within: withinOption,
  duplicates: option.withDefault(option.oneOf('ambiguous', 'pair'), 'ambiguous'),
  ...orderedOptions,
});

/** Records are sorted by their key and then by each measure, so equal ones are neighbours, and near ones not far apart. */
export function match(options: unknown): OrderedPattern {
  const { on, within: measures, duplicates, ...common } = matchOptions(options, 'match()');
  const openKey =
    (side: Side): OpenKey =>
    (columns, types) => {
      const reader = new KeyReader(on[side], 'pairs', columns, types);
      return (message) => {
        const key = reader.encode(message);
        const measured = encodeMeasures(measures, side, message);
        return key + (measured ?? '') + markOf(side, reader.hadNull || measured === null);
      };
    };
  const tolerances = measures.map(({ tolerance }) => tolerance.amount);
  return {
    kind: 'match',
    ...common,
    key: on.left,
    otherKey: on.right,
    keys: SIDES.map(openKey),
    rule: [duplicates, ...tolerances.map(({ units, scale }) => `${units}/${scale}`)].join(' '),
    combine: (state, sizes) => Matcher.open(state, sizes, { tolerances, pairsDuplicates: duplicates === 'pair' }),
  };
}
