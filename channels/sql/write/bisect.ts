import { RecordError, type RefusedRow } from 'millrace';
import type { Database } from '../database.ts';
import type { Session } from '../dialect.ts';
import { raw, type Statement } from '../statement.ts';
import type { Writes } from './writes.ts';

const SAVEPOINT = raw('SAVEPOINT millrace_rows');
const RELEASE = raw('RELEASE SAVEPOINT millrace_rows');
const UNDO = raw('ROLLBACK TO SAVEPOINT millrace_rows');

export interface Search {
  database: Database;
  session: Session;
  writes: Writes;
  rows: readonly unknown[];
  /** Run after each attempt, to find a row that only the commit would refuse. */
  check?: Statement | undefined;
}

/** Finds the rows that the database refuses, by halving. The transaction then holds all the others, in their order. */
export async function findRefused({ database, session, writes, rows, check }: Search): Promise<RefusedRow[]> {
  const refused: RefusedRow[] = [];
  const accepted: (readonly unknown[])[] = [];
  const checks = check ? [check] : [];
  const [breachesBefore = 0] = await session.run(checks);

  function faultOf(error: unknown): RecordError {
    const fault = database.asRowFault(error);
    if (!fault) throw error;
    return fault;
  }

  async function attempt(some: readonly unknown[]): Promise<RecordError | undefined> {
    try {
      session.send(SAVEPOINT);
      await writes.apply(session, some);
      if (check && (await session.run(checks))[0]! > breachesBefore) throw new RecordError('it breaks a foreign key');
      await session.run([RELEASE]);
      accepted.push(some);
      return undefined;
    } catch (error) {
      const fault = faultOf(error);
      await session.run([]).catch(faultOf);
      await undo();
      return fault;
    }
  }

  async function undo(): Promise<void> {
    if (session.hasRolledBack) {
      session.begin(undefined);
      for (const some of accepted) await writes.apply(session, some);
    } else {
      await session.run([UNDO, RELEASE]);
    }
  }

  async function search(from: number, to: number): Promise<void> {
    const error = await attempt(rows.slice(from, to));
    if (!error) return;
    if (to - from === 1) return void refused.push({ index: from, error });
    const middle = (from + to) >> 1;
    await search(from, middle);
    await search(middle, to);
  }

  await search(0, rows.length);
  return refused;
}
