import type { Batch, Session, Sifted } from '../dialect.ts';
import type { Statement } from '../statement.ts';
import type { Table } from '../table.ts';

export interface Inserts {
  table: Table;
  batchesOf(rows: readonly unknown[]): Iterable<Batch>;
}

/** What a sink does with rows, in a transaction that it doesn't own. */
export interface Writes {
  /** It may be called again with some of the rows. A `RecordError`, or the database's like, says that one is bad. */
  apply(session: Session, rows: readonly unknown[]): Promise<void>;
  /** As `apply`, but by `Session.sift`. It gives undefined at once if the session or the mode has no such way. */
  sift?(session: Session, rows: readonly unknown[]): Promise<Sifted[] | undefined> | undefined;
  /** Set if all that `apply` does is to insert these batches, so that it never waits for the database. */
  readonly inserts?: Inserts | undefined;
  /** True if `apply` only inserts, so that a session may do so on another thread. */
  readonly isBulk?: boolean;
  /** See `Dialect.checkDeferred`. */
  readonly checkDeferred?: Statement | undefined;
}
