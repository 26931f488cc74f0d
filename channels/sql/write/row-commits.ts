import { FatalError, RecordError, RowsRefusedError } from 'millrace';
import type { Database } from '../database.ts';
import type { Session } from '../dialect.ts';
import type { Statement } from '../statement.ts';
import { RefusedRowFinder } from './find-refused.ts';
import type { Marker } from './marker.ts';
import type { Writes } from './writes.ts';

/** After this many chunks in a row with bad rows, the next is not first tried whole. */
const WARY_AFTER = 2;

/** A quicker way to commit. False if nothing has committed, because of a row or a conflict. */
type Shortcut = () => Promise<boolean> | undefined;

/** Commits rows together with the marker, or commits nothing and names the rows that the database refuses. */
export class RowCommits {
  readonly #database: Database;
  readonly #marker: Marker;
  readonly #finder = new RefusedRowFinder();
  #chunksWithBadRows = 0;
  /**
   * What the last search left of its rows, which are expected next. On a server its transaction stays open, so that they
   * are written once. SQLite's lock could keep the store out, and its second pass is on another thread.
   */
  #rest: { rows: unknown[]; session: Session | undefined } | undefined;

  constructor(database: Database, marker: Marker) {
    this.#database = database;
    this.#marker = marker;
  }

  async commit(writes: Writes, rows: unknown[], sequence: number, shortcut?: Shortcut): Promise<void> {
    const rest = this.#rest;
    this.#rest = undefined;
    const isRest = rest?.rows.length === rows.length && rest.rows.every((row, index) => row === rows[index]);
    if (rest?.session && !isRest) await this.#database.abandon(rest.session);

    const atOnce = async (): Promise<void> => {
      const hasCommitted = await (isRest ? rest.session && this.#finish(rest.session) : shortcut?.());
      if (hasCommitted === false) throw new RecordError('the rows have not committed as they are');
      if (!hasCommitted) await this.#atOnce(writes, rows, sequence);
    };
    const search = (check?: Statement): Promise<void> => this.#search(writes, rows, sequence, check);
    const first = isRest || this.#chunksWithBadRows < WARY_AFTER ? [atOnce] : [];
    // Rows that fail together may all pass in parts, as when another writer has just inserted one of their keys.
    const attempts = [...first, search, () => search(writes.checkDeferred)];
    for (const attempt of attempts) {
      try {
        await attempt();
        break;
      } catch (error) {
        if (error instanceof RowsRefusedError && !isRest) this.#chunksWithBadRows++;
        if (!(error instanceof RecordError) || error instanceof RowsRefusedError) throw error;
        if (attempt === attempts.at(-1))
          throw new FatalError(
            `${this.#database.location} refused a commit, but none of its rows alone: ${error.message}`,
          );
      }
    }
    this.#marker.sequence = sequence;
    if (!isRest) this.#chunksWithBadRows = 0;
  }

  #atOnce(writes: Writes, rows: unknown[], sequence: number): Promise<void> {
    return this.#database.transaction(
      async (session) => {
        session.send(this.#marker.moveTo(sequence));
        await writes.apply(session, rows);
      },
      { bulk: writes.isBulk ? rows : undefined },
    );
  }

  async #search(writes: Writes, rows: unknown[], sequence: number, check: Statement | undefined): Promise<void> {
    const database = this.#database;
    const sift = async (session: Session): Promise<RowsRefusedError | undefined> => {
      const refused = await this.#finder.find({ database, session, writes, rows, check });
      await this.#marker.claim(session, sequence);
      if (refused.length === 0) return undefined;
      const bad = new Set(refused.map(({ index }) => index));
      this.#rest = { rows: rows.filter((_, index) => !bad.has(index)), session: undefined };
      return new RowsRefusedError(refused);
    };
    let session: Session | undefined;
    try {
      session = await database.hold();
      session.begin(database.isolation);
      const refusal = await sift(session);
      if (!refusal) {
        await session.commit();
        return database.giveBack(session);
      }
      if (database.dialect.isServer && this.#rest!.rows.length > 0)
        [this.#rest!.session, session] = [session, undefined];
      throw refusal;
    } catch (error) {
      if (session) await database.abandon(session, error);
      if (!database.isWorthRetrying(error) || database.asRowFault(error)) throw database.classed(error);
    }
    // After a conflict, the transaction is tried for as long as any other.
    await database.transaction(async (again) => {
      const refusal = await sift(again);
      if (refusal) throw refusal;
    });
  }

  /** Commits the transaction that a search has left open. False if that certainly hasn't happened. */
  async #finish(session: Session): Promise<boolean> {
    const database = this.#database;
    try {
      await session.commit();
      database.giveBack(session);
      return true;
    } catch (error) {
      await database.abandon(session, error);
      if (database.isWorthRetrying(error)) return false;
      throw database.classed(error);
    }
  }
}
