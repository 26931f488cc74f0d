import { FatalError } from 'millrace';
import type { ClientSession } from 'mongodb';
import { CODES, serverCodeOf, transact } from '../driver.ts';
import type { Place } from '../place.ts';
import type { Marker, MarkerDocument } from './marker.ts';

const TOO_LARGE_FOR_CACHE = 388;

/** What a statement gets once the server has ended its transaction: NoSuchTransaction, or the lifetime's own code. */
const ENDED: ReadonlySet<unknown> = new Set([251, 290]);

const DEFAULT_LIFETIME = 60;

/** The work is more than one transaction may do. */
export class TooLargeError extends FatalError {}

/** A writer's transactions. All run on one session, which its marker names so that a successor can end them. */
export class Transactions {
  readonly #place: Place;
  readonly #marker: Marker;
  readonly #session: ClientSession;
  #running: Promise<unknown> = Promise.resolve();

  constructor(place: Place, marker: Marker) {
    this.#place = place;
    this.#marker = marker;
    this.#session = place.connection.client.startSession();
  }

  /** In a transaction, the raise learns of a stalled owner at once, where a plain write would wait for it. */
  async raiseToken(): Promise<MarkerDocument> {
    const marker = this.#marker;
    await marker.notePredecessors();
    return transact(
      this.#session,
      () => marker.raise(this.#session),
      () => marker.notePredecessors().then(() => marker.endPredecessors()),
    );
  }

  /** `advice` says what to do if the work is too much for one transaction. */
  run(advice: string, work: (session: ClientSession) => Promise<void>): Promise<void> {
    const running = this.#runWithinLimits(advice, work);
    this.#running = running.catch(() => {});
    return running;
  }

  /** Ending the session under running work would let its next statement run outside of any transaction. */
  close(): void {
    void this.#running.then(() => this.#session.endSession());
  }

  /** The server calls a transaction's end for its size or age a passing fault, but each attempt would end so. */
  async #runWithinLimits(advice: string, work: (session: ClientSession) => Promise<void>): Promise<void> {
    const { label } = this.#place;
    let startedAt = 0;
    let overruns = 0;
    const hasOverrun = async (error: unknown): Promise<boolean> =>
      ENDED.has(serverCodeOf(error)) && performance.now() - startedAt >= (await this.#lifetime()) * 1000;
    const attempt = async (): Promise<void> => {
      startedAt = performance.now();
      try {
        await work(this.#session);
      } catch (error) {
        if (serverCodeOf(error) === TOO_LARGE_FOR_CACHE)
          throw new TooLargeError(
            `a transaction on ${label} does not fit in the server's cache. Give it more, or ${advice}`,
          );
        // The first time, it may have been this process that stalled.
        if (!(await hasOverrun(error)) || ++overruns < 2) throw error;
        throw new TooLargeError(
          `a transaction on ${label} took longer than the ${await this.#lifetime()} s that the server allows. Raise its transactionLifetimeLimitSeconds and run again, or ${advice}`,
        );
      }
    };
    await transact(this.#session, attempt, async (error) => {
      if (error.code === CODES.writeConflict) await this.#marker.endPredecessors();
    });
  }

  /** Not every user may ask. */
  async #lifetime(): Promise<number> {
    const asked = this.#place.db.admin().command({ getParameter: 1, transactionLifetimeLimitSeconds: 1 });
    return asked.then(
      ({ transactionLifetimeLimitSeconds }) => transactionLifetimeLimitSeconds as number,
      () => DEFAULT_LIFETIME,
    );
  }
}
