import {
  codeOf,
  FatalError,
  kindOf,
  messageOf,
  RecordError,
  type RefusedRow,
  RowsRefusedError,
  RunningElsewhereError,
  type SinkContext,
  type Writer,
} from 'millrace';
import { CommitThread } from './commit-thread.ts';
import { BLOCKING_WAIT, Connection } from './connection.ts';
import { createTable } from './create-table.ts';
import { InsertSteps, isRow, notARow, type Row } from './insert-steps.ts';
import { fenced, forgetMarkers, Marker } from './marker.ts';
import { TableInfo } from './table-info.ts';
import { DURABLE, NOT_MATCHED, type Step, Transaction } from './transaction.ts';

/** A thread takes tens of milliseconds to start, so only commits of this many rows use one. */
const THREAD_ROWS = 1000;

export interface WriteTarget {
  path: string;
  table: string;
  mode: 'insert' | 'upsert';
  key: string[];
  create: boolean;
}

export async function openTableWriter<T>(target: WriteTarget, context: SinkContext<void>): Promise<Writer<T, void>> {
  try {
    return await Connection.open(
      target.path,
      target.create,
      (connection) => new TableWriter<T>(connection, target, context),
    );
  } catch (error) {
    // SQLite can't end the transaction of a stalled process, so that one can't be taken over.
    throw context.afterTakeover && kindOf(error) === 'outage' ? new RunningElsewhereError(messageOf(error)) : error;
  }
}

class TableWriter<T> implements Writer<T, void> {
  readonly marker: number;
  readonly #connection: Connection;
  readonly #transaction: Transaction;
  readonly #target: WriteTarget;
  readonly #declared: SinkContext['columns'];
  readonly #marker: Marker;
  #inserts: InsertSteps | undefined;
  #thread: CommitThread | undefined;

  constructor(connection: Connection, target: WriteTarget, { lane, token, columns }: SinkContext<void>) {
    const { db, path } = connection;
    this.#connection = connection;
    this.#transaction = new Transaction(db);
    this.#target = target;
    this.#declared = columns;
    // A new database is set up for bulk writes that others can read meanwhile. One that exists is its owner's to set.
    if (db.pragma('page_count', { simple: true }) === 0) db.exec('PRAGMA page_size = 16384; PRAGMA journal_mode = WAL');
    db.pragma(DURABLE);
    this.#marker = db
      .transaction(() => {
        if (!TableInfo.find(connection, target.table)) {
          if (!target.create)
            throw new FatalError(`there is no table ${target.table} in ${path}. Create it, or set create: true`);
          forgetMarkers(connection, target.table);
        }
        return new Marker(connection, target.table, lane, token);
      })
      .immediate();
    this.marker = this.#marker.found;
  }

  readonly commit = (given: T[], sequence: number): Promise<void> =>
    this.#connection.whenUnlocked(async () => {
      const rows = given as Row[];
      const inserts = this.#prepareTable(rows);
      try {
        await this.#transact(stepsOf(this.#marker.advance(sequence), inserts.of(rows)), rows);
      } catch (error) {
        if (codeOf(error) === NOT_MATCHED) throw fenced(this.#target.table);
        throw isRowsFault(error) ? this.#findRefused(inserts, rows, error) : error;
      }
    });

  async close(complete: boolean): Promise<void> {
    try {
      await this.#thread?.close();
      // A job that wrote no rows still leaves its table, if the columns are known.
      if (complete && this.#declared) await this.#connection.whenUnlocked(() => this.#prepareTable([]));
    } finally {
      this.#connection.close();
    }
  }

  async #transact(steps: Iterable<Step>, rows: Row[]): Promise<void> {
    if (rows.length >= THREAD_ROWS) {
      this.#thread ??= new CommitThread({ path: this.#connection.path, timeout: BLOCKING_WAIT });
      if (this.#thread.isReady) return this.#thread.transact(steps, rows);
    }
    try {
      for (const step of steps) this.#transaction.run(step);
      this.#transaction.commit();
    } finally {
      this.#transaction.rollback();
    }
  }

  #prepareTable(rows: readonly Row[]): InsertSteps {
    if (this.#inserts) return this.#inserts;
    const { table, key, mode, create } = this.#target;
    if (create && !TableInfo.find(this.#connection, table)) {
      const usable = rows.filter((row) => isRow(row) && Object.keys(row).length > 0);
      if (usable.length === 0 && !this.#declared)
        throw new RowsRefusedError(rows.map((row, index) => ({ index, error: notARow(row) })));
      createTable(this.#connection, table, key, this.#declared ?? {}, usable);
    }
    const info = TableInfo.find(this.#connection, table, create);
    if (!info) throw new FatalError(`the table ${table} of ${this.#connection.path} has been dropped`);
    return (this.#inserts = new InsertSteps(this.#connection, table, info, key, mode === 'upsert'));
  }

  /** Tries the rows one by one, in a transaction that is rolled back. */
  #findRefused(inserts: InsertSteps, rows: readonly Row[], cause: unknown): Error {
    const refused: RefusedRow[] = [];
    try {
      for (const [index, row] of rows.entries()) {
        try {
          for (const step of inserts.of([row])) this.#transaction.run(step);
        } catch (error) {
          if (!isRowsFault(error)) throw error;
          refused.push({ index, error: new RecordError(messageOf(error)) });
        }
      }
    } finally {
      this.#transaction.rollback();
    }
    return refused.length > 0
      ? new RowsRefusedError(refused)
      : new FatalError(`${this.#target.table} refused a commit, but none of its rows alone: ${messageOf(cause)}`);
  }
}

function* stepsOf(first: Step, rest: Iterable<Step>): Generator<Step> {
  yield first;
  yield* rest;
}

function isRowsFault(error: unknown): boolean {
  return error instanceof RecordError || /^SQLITE_(?:CONSTRAINT|MISMATCH|TOOBIG)/.test(codeOf(error) ?? '');
}
