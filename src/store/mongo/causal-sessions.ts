import type { ClientSession, Timestamp } from 'mongodb';
import type { MongoConnection } from '../../mongo/connection.ts';

/**
 * Sessions whose majority reads see all that this store has done before. Without that, a primary that has just been
 * elected or deposed could answer with state from before the last commit.
 */
export class CausalSessions {
  readonly #connection: MongoConnection;
  #latest: Timestamp | undefined;

  constructor(connection: MongoConnection) {
    this.#connection = connection;
  }

  start(): ClientSession {
    return this.#connection.client.startSession({ causalConsistency: true });
  }

  /** Runs `work` on a session of its own. */
  async run<T>(work: (session: ClientSession) => Promise<T>): Promise<T> {
    const session = this.start();
    return this.runOn(session, work).finally(() => session.endSession());
  }

  runOn<T>(session: ClientSession, work: (session: ClientSession) => Promise<T>): Promise<T> {
    return this.#connection.guard(async () => {
      if (this.#latest) session.advanceOperationTime(this.#latest);
      const result = await work(session);
      const time = session.operationTime;
      if (time && !this.#latest?.greaterThan(time)) this.#latest = time;
      return result;
    }, `the store ${this.#connection.location}`);
  }
}
