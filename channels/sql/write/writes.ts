import type { Session } from '../dialect.ts';
import type { Statement } from '../statement.ts';

/** What a sink does with rows, in a transaction that it doesn't own. */
export interface Writes {
  /** It may be called again with some of the rows. A `RecordError`, or the database's like, says that one is bad. */
  apply(session: Session, rows: readonly unknown[]): Promise<void>;
  /** Set if `apply` never has to wait for the database. It does the same. */
  readonly send?: ((session: Session, rows: readonly unknown[]) => void) | undefined;
  /** True if `apply` only inserts, so that a session may do so on another thread. */
  readonly isBulk?: boolean;
  /** See `Dialect.checkDeferred`. */
  readonly checkDeferred?: Statement | undefined;
}
