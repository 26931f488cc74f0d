import { setTimeout } from 'node:timers/promises';
import { type ClientSession, type Db, MongoServerError, type ServerSessionId, type TransactionOptions } from 'mongodb';
import { backoffDelay } from '../core/backoff.ts';

const DURABLE: TransactionOptions = {
  readConcern: { level: 'snapshot' },
  writeConcern: { w: 'majority', journal: true, wtimeoutMS: 30_000 },
};

/** Conflicts that go on for longer are reported, as an outage. */
const RETRY_FOR = 10_000;

/**
 * Commits what `work` does on the session, or nothing if it throws or aborts the transaction. After a conflict or another
 * passing refusal, `beforeRetry` is called and `work` runs again, so it must let the driver's errors through as they are.
 *
 * Unlike the driver's `withTransaction`, which tries for two minutes in silence, this throws when the server is lost. If
 * that happens during the commit, the caller must find out whether it took effect.
 */
export async function transact<T>(
  session: ClientSession,
  work: () => Promise<T>,
  beforeRetry?: (error: MongoServerError) => Promise<void>,
): Promise<T> {
  let giveUpAt: number | undefined;
  for (let failures = 1; ; failures++) {
    session.startTransaction(DURABLE);
    try {
      const result = await work();
      if (session.inTransaction()) await session.commitTransaction();
      return result;
    } catch (error) {
      if (session.inTransaction()) await session.abortTransaction();
      if (!isTransient(error) || performance.now() > (giveUpAt ??= performance.now() + RETRY_FOR)) throw error;
      await beforeRetry?.(error);
      await setTimeout(backoffDelay(failures, { initial: 5, max: 500 }));
    }
  }
}

/**
 * Aborts the open transactions of these sessions, whose locks the server would otherwise keep for a minute after their
 * process has stalled or died. It needs no privilege, and reaches only sessions of the same database user.
 */
export async function killSessions(db: Db, ids: ServerSessionId[]): Promise<void> {
  // An empty list would mean all of the user's sessions.
  if (ids.length > 0) await db.admin().command({ killSessions: ids });
}

function isTransient(error: unknown): error is MongoServerError {
  return error instanceof MongoServerError && error.hasErrorLabel('TransientTransactionError');
}
