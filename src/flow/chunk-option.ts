import { RefusedError } from '../core/errors.ts';
import { type Option, option } from '../core/options.ts';
import type { Input, Together } from '../core/plan.ts';

/** Says where a chunk may close. It takes `by` or `endsWith`. */
export interface TogetherOptions<T> {
  /** Records that follow one another with an equal key commit together. */
  by?: (record: T) => unknown;
  /** Whether the record is the last of those that commit together. */
  endsWith?: (record: T) => boolean;
  /** A group with more records fails the job. Default 100,000. */
  maxGroup?: number;
}

export interface ChunkOptions<T> extends TogetherOptions<T> {
  /** A chunk closes at the first end of a group at which it has this many records. With 1, each group commits alone. */
  size?: number;
}

const groupOptions = {
  by: option.optional(option.function),
  endsWith: option.optional(option.function),
  maxGroup: option.withDefault(option.wholeNumber(1), 100_000),
};

const size = option.optional(option.wholeNumber(1));

export const togetherOption: Option<Together | undefined> = option.optional((value, label) =>
  checked(option.object(groupOptions)(value, label), label),
);

export const chunkOption: Option<Pick<Input, 'chunk' | 'together'>> = (value, label) => {
  if (typeof value !== 'object' || value === null) return { chunk: size(value, label) };
  const { size: chunk, ...together } = option.object({ size, ...groupOptions })(value, label);
  return { chunk, together: checked(together, label) };
};

function checked(together: { by: unknown; endsWith: unknown; maxGroup: number }, label: string): Together {
  if (!together.by === !together.endsWith) throw new RefusedError(`${label} needs either by or endsWith`);
  return together as Together;
}
