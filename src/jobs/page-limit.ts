import { type Option, option } from '../core/options.ts';

/** How many items a page of a list may be asked to have. */
export function pageLimitOption(most: number, fallback: number): Option<number> {
  const limit = option.define(`a whole number from 1 to ${most}`, (value) =>
    Number.isInteger(value) && (value as number) >= 1 && (value as number) <= most ? (value as number) : undefined,
  );
  return option.withDefault(limit, fallback);
}
