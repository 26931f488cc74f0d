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
import { Connection } from './connection.ts';
import { createTable } from './create-table.ts';
import { forgetMarkers, Marker } from './marker.ts';
import { isRow, notARow, type Row, RowInserter } from './row-inserter.ts';
import { TableInfo } from './table-info.ts';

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
  readonly #target: WriteTarget;
  readonly #declared: SinkContext['columns'];
  readonly #marker: Marker;
  /** Kept only once a commit has made sure of the table. */
  #inserter: RowInserter | undefined;

  constructor(connection: Connection, target: WriteTarget, { lane, token, columns }: SinkContext<void>) {
    const { db, path } = connection;
    this.#connection = connection;
    this.#target = target;
    this.#declared = columns;
    // A new database lets others read while it is written. One that exists keeps its owner's journal mode.
    if (db.pragma('page_count', { simple: true }) === 0) db.pragma('journal_mode = WAL');
    // With a rollback journal, only EXTRA makes a commit survive a power cut.
    db.pragma('synchronous = EXTRA');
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

  readonly commit = (given: readonly T[], sequence: number): Promise<void> =>
    this.#connection.whenUnlocked(() => {
      const rows = given as readonly Row[];
      const write = this.#connection.db.transaction(() => {
        this.#marker.advance(sequence);
        const inserter = this.#inserterFor(rows);
        inserter.insert(rows);
        return inserter;
      });
      try {
        this.#inserter = write.immediate();
      } catch (error) {
        throw isRowsFault(error) ? this.#findRefused(rows, error) : error;
      }
    });

  async close(complete: boolean): Promise<void> {
    const connection = this.#connection;
    try {
      // A job that wrote no rows still leaves its table, if the columns are known.
      if (complete && this.#declared && !this.#inserter) await connection.whenUnlocked(() => this.#inserterFor([]));
    } finally {
      connection.close();
    }
  }

  #inserterFor(rows: readonly Row[]): RowInserter {
    if (this.#inserter) return this.#inserter;
    const { table, key, mode, create } = this.#target;
    if (create && !TableInfo.find(this.#connection, table)) {
      const usable = rows.filter((row) => isRow(row) && Object.keys(row).length > 0);
      if (usable.length === 0 && !this.#declared)
        throw new RowsRefusedError(rows.map((row, index) => ({ index, error: notARow(row) })));
      createTable(this.#connection, table, key, this.#declared ?? {}, usable);
    }
    const info = TableInfo.find(this.#connection, table);
    if (!info) throw new FatalError(`the table ${table} of ${this.#connection.path} has been dropped`);
    return new RowInserter(this.#connection, table, info, key, mode === 'upsert');
  }

  /** Tries the rows one by one, in a transaction that is rolled back. */
  #findRefused(rows: readonly Row[], cause: unknown): Error {
    const { db } = this.#connection;
    const refused: RefusedRow[] = [];
    db.exec('BEGIN IMMEDIATE');
    try {
      const inserter = this.#inserterFor(rows);
      // A conflict clause or a trigger can end the transaction, and rows after that would commit.
      for (let index = 0; index < rows.length && db.inTransaction; index++) {
        try {
          inserter.insert([rows[index]!]);
        } catch (error) {
          if (!isRowsFault(error)) throw error;
          refused.push({ index, error: new RecordError(messageOf(error)) });
        }
      }
    } finally {
      if (db.inTransaction) db.exec('ROLLBACK');
    }
    return refused.length > 0
      ? new RowsRefusedError(refused)
      : new FatalError(`${this.#target.table} refused a commit, but none of its rows alone: ${messageOf(cause)}`);
  }
}

function isRowsFault(error: unknown): boolean {
  return error instanceof RecordError || /^SQLITE_(?:CONSTRAINT|MISMATCH|TOOBIG)/.test(codeOf(error) ?? '');
}
