import type { Lookup } from 'millrace';

/** A table or a collection in which `enrich` can look things up. */
export interface Findable<T> {
  /** Finds the one row that has a key in this column. The column should have an index. */
  lookup<Name extends (unknown extends T ? string : keyof T & string)>(
    by: Name,
  ): Lookup<Name extends keyof T ? NonNullable<T[Name]> : unknown, T>;
}
