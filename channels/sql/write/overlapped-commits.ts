import { FatalError } from 'millrace';
import type { Database } from '../database.ts';
import type { Session } from '../dialect.ts';
import { SentRows } from '../sent-rows.ts';
import type { Marker } from './marker.ts';
import type { Inserts } from './writes.ts';

/** A transaction that has all but its COMMIT. */
interface Begun {
  session: Session;
  rows: unknown[];
  sent: SentRows;
  /** Set if not all rows could be sent. */
  failure?: { error: unknown };
}

/**
 * Keeps a server busy: the next chunk's rows follow a COMMIT on the same connection, without waiting for its answer or for
 * the store. Only their own COMMIT waits for both. If the commit before them fails, so does their move of the marker.
 */
export class OverlappedCommits {
  readonly #database: Database;
  readonly #marker: Marker;
  readonly #inserts: Inserts;
  readonly #expected: readonly unknown[][];
  /** The COMMIT that has been sent and not answered. */
  #committing: { session: Session; sequence: number } | undefined;
  #next: Begun | undefined;

  /** `expected` is the writer's list of all chunks that are known to follow the one being committed, in their order. */
  constructor(database: Database, marker: Marker, inserts: Inserts, expected: readonly unknown[][]) {
    this.#database = database;
    this.#marker = marker;
    this.#inserts = inserts;
    this.#expected = expected;
  }

  /** Sends the next chunk, if there is one and a COMMIT for it to follow. */
  beginNext(): void {
    const [rows] = this.#expected;
    if (!rows || !this.#committing || this.#next || this.#committing.session.isPooled) return;
    const { session, sequence } = this.#committing;
    this.#next = this.#begin(session, rows, sequence + 1);
    session.push?.();
  }

  /** False if nothing has committed because of a row or a conflict, and the rows must go the careful way. */
  async commit(rows: unknown[], sequence: number): Promise<boolean> {
    const database = this.#database;
    let begun = this.#takeNext();
    try {
      begun ??= this.#begin(await database.hold(rows), rows, sequence);
      const { session, failure } = begun;
      if (begun.rows !== rows) throw new FatalError('the sink was given other rows than those it was told to expect');
      if (failure) throw failure.error;
      const committed = session.commit();
      this.#committing = { session, sequence };
      this.beginNext();
      await committed.finally(() => (this.#committing = undefined));
      this.#marker.sequence = sequence;
      if (this.#next) database.renew(session);
      else database.giveBack(session);
      return true;
    } catch (error) {
      this.#takeNext()?.sent.restore();
      begun?.sent.restore();
      if (begun) await database.abandon(begun.session, error);
      if (database.isWorthRetrying(error)) return false;
      throw database.classed(error);
    }
  }

  #takeNext(): Begun | undefined {
    const next = this.#next;
    this.#next = undefined;
    return next;
  }

  #begin(session: Session, rows: unknown[], sequence: number): Begun {
    const sent = new SentRows(rows);
    try {
      session.begin(this.#database.isolation, rows.length);
      session.send(this.#marker.moveTo(sequence, sequence - 1));
      for (const batch of this.#inserts.batchesOf(rows)) sent.add(batch, session.insert(this.#inserts.table, batch));
      sent.letGo();
      return { session, rows, sent };
    } catch (error) {
      return { session, rows, sent, failure: { error } };
    }
  }
}
