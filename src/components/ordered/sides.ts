import { isPlainObject } from '../../core/codec.ts';
import { RefusedError } from '../../core/errors.ts';
import { option, type Option } from '../../core/options.ts';
import { type Key, keyOption, type KeyRule } from '../key-rule.ts';
import type { Side } from './entry.ts';

/** One key that both inputs have, or one for each. */
export type On<Left, Right> = Key<Left | Right> | { left: Key<Left>; right: Key<Right> };

export type Sides<T> = Readonly<Record<Side, T>>;

export const SIDES = ['left', 'right'] as const;

const keyForEach = option.object({ left: keyOption, right: keyOption });

export const onOption: Option<Sides<KeyRule>> = (value, label) => {
  if (!isPlainObject(value) || !('left' in value || 'right' in value)) {
    const both = keyOption(value, label);
    return { left: both, right: both };
  }
  const { left, right } = keyForEach(value, label);
  // A function may give several parts.
  const [lefts, rights] = [left, right].map(({ parts }) =>
    parts.length === 1 && typeof parts[0]!.field === 'function' ? undefined : parts.length,
  );
  if (lefts && rights && lefts !== rights)
    throw new RefusedError(
      `${label} must have as many parts on the left as on the right, but has ${lefts} and ${rights}`,
    );
  return { left, right };
};
