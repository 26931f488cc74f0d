import type { Database } from 'better-sqlite3';
import { takenOver } from '../../core/errors.ts';
import type { Outcome, Step } from './sql-database.ts';
import { SQLITE, SqliteStatement } from './sqlite-statement.ts';
import { type StatementName, statementsIn } from './statements.ts';

export const STATEMENTS = statementsIn(SQLITE);

/** SQLite's own wait blocks the event loop, and so a sink in the same file that has the lock. It is repeated after as long a pause. */
export const BLOCKING_WAIT = 5;

/** Small commits write the same few pages again and again, and a checkpoint copies each once and syncs twice. */
export const CHECKPOINT_PAGES = 4000;

/** The steps of one write. */
export type Work = readonly Step[];

export interface SqliteConnection {
  statement(name: StatementName): SqliteStatement;
  run(step: Step): Outcome;
  /** At one instant. */
  read(step: Step): Outcome;
  /** All in one transaction, or none. */
  write(works: Work[]): Outcome[][];
  /** How many pages of the log no checkpoint has copied. */
  uncopiedPages(): number;
}

/** Runs the store's statements on a connection. In WAL mode its commits leave their sync to the caller. */
export function sqliteConnection(db: Database, isWal: boolean): SqliteConnection {
  if (isWal) db.exec(`PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = ${CHECKPOINT_PAGES}`);
  db.pragma(`busy_timeout = ${BLOCKING_WAIT}`);
  const prepared: Partial<Record<StatementName, SqliteStatement>> = {};
  const statement = (name: StatementName): SqliteStatement =>
    (prepared[name] ??= new SqliteStatement(db, STATEMENTS[name]!));

  function run([name, values]: Step): Outcome {
    const outcome = STATEMENTS[name] ? statement(name).run(values) : { rows: [], count: 0 };
    if (name === 'hold' && outcome.rows.length === 0) throw takenOver();
    return outcome;
  }
  const transact = db.transaction((works: Work[]) => works.map((steps) => steps.map(run)));

  return {
    statement,
    run,
    read: (step) => transact([[step]])[0]![0]!,
    // A transaction that starts by reading would fail at its first write without waiting for the lock.
    write: (works) => transact.immediate(works),
    uncopiedPages() {
      const [{ log, checkpointed }] = db.pragma('wal_checkpoint(NOOP)') as [{ log: number; checkpointed: number }];
      return log - checkpointed;
    },
  };
}
