import { FatalError, RecordError, type RefusedRow } from 'millrace';
import type { Database } from '../database.ts';
import type { Session, Sifted } from '../dialect.ts';
import { raw, type Statement } from '../statement.ts';
import type { Writes } from './writes.ts';

const SAVEPOINT = raw('SAVEPOINT millrace_rows');
const RELEASE = raw('RELEASE SAVEPOINT millrace_rows');
const UNDO = raw('ROLLBACK TO SAVEPOINT millrace_rows');

/** A piece of this share of the usual gap between bad rows is as likely to pass as to fail, and so tells the most. */
const PIECE_OF_GAP = Math.LN2;

/** How much the latest gap counts in the usual one. */
const LATEST_WEIGHT = 1 / 4;

export interface Search {
  database: Database;
  session: Session;
  writes: Writes;
  rows: readonly unknown[];
  /** Run after each attempt, to find a row that only the commit would refuse. */
  check?: Statement | undefined;
}

/**
 * Finds the rows that a database refuses. The transaction then holds all the others, in their order.
 *
 * Where the database can pass over bad rows and name them, that takes one pass. Otherwise, and for rows that can't even
 * be sent, it goes through them in pieces, and halves one that fails.
 */
export class RefusedRowFinder {
  /** The usual number of rows from one bad row to the next, as far as halving has found them. */
  #gap: number | undefined;

  async find(search: Search): Promise<RefusedRow[]> {
    const { length } = search.rows;
    const attempts = await Attempts.begin(search);
    let lastBad = -1;
    let size = this.#pieceSize;
    for (let from = 0; from < length;) {
      let to = Math.min(length, from + size);
      let error = await attempts.write(from, to);
      if (!error) {
        from = to;
        size *= 2;
        continue;
      }
      while (to - from > 1) {
        const middle = (from + to) >> 1;
        error = await attempts.write(from, middle);
        if (error) to = middle;
        else from = middle;
      }
      error ??= await attempts.write(from, to);
      if (error) attempts.refused.push({ index: from, error });
      const gap = from - lastBad;
      this.#gap = gap * LATEST_WEIGHT + (this.#gap ?? gap) * (1 - LATEST_WEIGHT);
      size = this.#pieceSize;
      lastBad = from++;
    }
    return attempts.refused;
  }

  get #pieceSize(): number {
    return Math.ceil((this.#gap ?? Infinity) * PIECE_OF_GAP);
  }
}

/** Writes pieces of the rows, each wholly or not at all. A savepoint always stands behind the last that was written. */
class Attempts {
  readonly refused: RefusedRow[] = [];
  readonly #search: Search;
  readonly #accepted: (readonly unknown[])[] = [];
  readonly #breachesBefore: number;
  #maySift: boolean;

  private constructor(search: Search, breachesBefore: number) {
    this.#search = search;
    this.#breachesBefore = breachesBefore;
    this.#maySift = search.check === undefined;
  }

  static async begin(search: Search): Promise<Attempts> {
    const { session, check } = search;
    const [breaches = 0] = check ? await session.run([check]) : [];
    session.send(SAVEPOINT);
    return new Attempts(search, breaches);
  }

  /** Resolves with the error if none of them were written. Rows that sifting has passed over are noted as refused. */
  async write(from: number, to: number): Promise<RecordError | undefined> {
    const { session, writes, rows, check } = this.#search;
    const some = rows.slice(from, to);
    const sifting = this.#maySift && some.length > 1 ? writes.sift?.(session, some) : undefined;
    let sifted: Sifted[] | undefined = [];
    try {
      if (sifting) sifted = await sifting.catch((error: unknown) => this.#unlessUnable(error));
      else await writes.apply(session, some);
      if (check && (await session.run([check]))[0]! > this.#breachesBefore)
        throw new RecordError('it breaks a foreign key');
      if (sifted) await session.run([RELEASE, SAVEPOINT]);
    } catch (error) {
      const fault = this.#faultOf(error);
      await this.#undo();
      return fault;
    }
    if (!sifted) {
      this.#maySift = false;
      await this.#undo();
      return this.write(from, to);
    }
    const passedOver = new Set(sifted.map(({ index }) => index));
    this.#accepted.push(passedOver.size > 0 ? some.filter((_, index) => !passedOver.has(index)) : some);
    for (const { index, error } of sifted) {
      const fault = error ? this.#faultOf(error) : await this.write(from + index, from + index + 1);
      if (fault) this.refused.push({ index: from + index, error: fault });
    }
    return undefined;
  }

  /** A user may lack the right to run what sifts. If the fault is another, the plain attempt meets it again. */
  #unlessUnable(error: unknown): undefined {
    if (!(this.#search.database.classed(error) instanceof FatalError)) throw error;
    return undefined;
  }

  #faultOf(error: unknown): RecordError {
    const fault = this.#search.database.asRowFault(error);
    if (!fault) throw error;
    return fault;
  }

  async #undo(): Promise<void> {
    const { session, writes } = this.#search;
    await session.run([]).catch((error: unknown) => this.#faultOf(error));
    if (!session.hasRolledBack) return session.send(UNDO);
    session.begin(undefined);
    for (const some of this.#accepted) await writes.apply(session, some);
    session.send(SAVEPOINT);
  }
}
