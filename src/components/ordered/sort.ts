import { option } from '../../core/options.ts';
import { encodeNumber } from '../../core/key-encoding.ts';
import { KeyReader } from '../key-order.ts';
import { sortKeyOption } from '../key-rule.ts';
import type { Merger } from './merger.ts';
import type { OrderedPattern } from './ordered.ts';
import { type OrderedOptions, orderedOptions } from './sizes.ts';
import type { OpenKey } from './sorted-input.ts';
import type { Turn } from './turn.ts';

const sortOptions = option.object(orderedOptions);

export function sort(by: unknown, options: OrderedOptions | undefined): OrderedPattern {
  return { ...inKeyOrder('sort', by, options, ['']), keepsShape: true };
}

/** The inputs needn't be sorted. Of equal keys, those of an earlier input come first. */
export function merge(inputs: number, by: unknown, options: OrderedOptions | undefined): OrderedPattern {
  const endings = Array.from({ length: inputs }, (_, index) => encodeNumber(index));
  return { ...inKeyOrder('merge', by, options, endings), rule: `${inputs} inputs` };
}

function inKeyOrder(kind: string, by: unknown, options: OrderedOptions | undefined, endings: string[]): OrderedPattern {
  const rule = sortKeyOption(by, `the key of ${kind}()`);
  const keys = endings.map((ending): OpenKey => (columns, types) => {
    const reader = new KeyReader(rule, 'order', columns, types);
    return (message) => reader.encode(message) + ending;
  });
  return { kind, ...sortOptions(options, `${kind}()`), key: rule, keys, combine: () => ({ fill: passOn }) };
}

async function passOn(lines: Merger, turn: Turn): Promise<boolean> {
  while (lines.line !== undefined && !turn.isOver) {
    const { origin, value } = turn.unpack(lines.line);
    turn.push(value, origin);
    turn.spend(lines.line);
    const loading = lines.next(turn.ledger);
    if (loading) await loading;
  }
  turn.counts.held -= turn.values.length;
  return lines.line === undefined;
}
