import type { Source } from './channel.ts';

type ColumnFinder = Source<unknown>['findColumns'];

/** Stages keep a source's `findColumns` from when the flow was built, so it outlives a source that a test replaces. */
const withheld = new WeakSet<NonNullable<ColumnFinder>>();

/** Until the returned function is called, the source is not asked for its columns. */
export function withholdColumns({ findColumns }: Source<unknown>): () => void {
  if (findColumns) withheld.add(findColumns);
  return () => findColumns && withheld.delete(findColumns);
}

export function unlessWithheld(findColumns: ColumnFinder): ColumnFinder {
  return findColumns && withheld.has(findColumns) ? undefined : findColumns;
}
