import type { Document } from 'mongodb';
import { textOf } from '../values.ts';

type Comparison = '$gt' | '$lt' | '$lte';

export interface Ordering {
  order: string[];
  /** The field that is known to have one type, if any. */
  by: string | undefined;
}

/** The conditions for `after < mark <= upTo`, in forms that the server answers from an index on the order. */
export function rangeFilters(ordering: Ordering, after?: unknown[], upTo?: unknown[]): Document[] {
  const { order, by } = ordering;
  const [field, ...rest] = order;
  // Given both ends as alternatives, the server would go through all documents that share the first value.
  if (after && upTo && rest.length > 0 && textOf(after[0]) === textOf(upTo[0]))
    return [{ [field!]: { $eq: after[0] } }, ...rangeFilters({ order: rest, by }, after.slice(1), upTo.slice(1))];
  return [
    ...(after ? [beyond(ordering, after, '$gt', '$gt')] : []),
    ...(upTo ? [beyond(ordering, upTo, '$lt', '$lte')] : []),
  ];
}

export function beyond({ order, by }: Ordering, mark: unknown[], strict: Comparison, last: Comparison): Document {
  const alternatives = order.map((field, index) => {
    const comparison = index === order.length - 1 ? last : strict;
    const equal = order.slice(0, index).map((earlier, at) => ({ [earlier]: { $eq: mark[at] } }));
    // A plain comparison matches only values of the same type. One in `$expr` orders all types, as sorting does.
    const differing =
      field === by
        ? { [field]: { [comparison]: mark[index] } }
        : { $expr: { [comparison]: [`$${field}`, { $literal: mark[index] }] } };
    return { $and: [...equal, differing] };
  });
  return { $or: alternatives };
}
