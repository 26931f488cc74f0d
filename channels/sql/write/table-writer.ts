import {
  FatalError,
  RefusedError,
  RowsRefusedError,
  type SinkContext,
  type StoredColumns,
  type Writer,
} from 'millrace';
import type { Database } from '../database.ts';
import { refuseUnwritable, type Table } from '../table.ts';
import { isRow, notARow } from '../values.ts';
import { createTable } from './create-table.ts';
import { forgetCommits, Marker } from './marker.ts';
import { OverlappedCommits } from './overlapped-commits.ts';
import { RowCommits } from './row-commits.ts';
import { Stage } from './stage.ts';
import { TableWrites, type WriteRules } from './table-writes.ts';
import type { Writes } from './writes.ts';

export interface TableTarget extends WriteRules {
  name: string;
  create: boolean;
  atomic: boolean;
  allowEmpty: boolean;
}

export class TableWriter implements Writer<unknown, void> {
  readonly marker: number;
  readonly locks: string | undefined;
  readonly #database: Database;
  readonly #target: TableTarget;
  readonly #context: SinkContext<void>;
  readonly #marker: Marker;
  readonly #commits: RowCommits;
  /** Kept from the start, because chunks may queue up while the table is being created. */
  readonly #expected: unknown[][] = [];
  /** Set once the table is there. */
  #writes: Writes | undefined;
  #stage: Stage | undefined;
  #overlap: OverlappedCommits | undefined;

  private constructor(database: Database, target: TableTarget, context: SinkContext<void>, marker: Marker) {
    this.marker = marker.sequence;
    this.locks = database.dialect.isServer ? undefined : database.location;
    this.#database = database;
    this.#target = target;
    this.#context = context;
    this.#marker = marker;
    this.#commits = new RowCommits(database, marker);
  }

  static async open(database: Database, target: TableTarget, context: SinkContext<void>): Promise<TableWriter> {
    const { name, create, atomic, mode } = target;
    if (atomic && context.polling) {
      const option = mode === 'replace' ? "mode 'replace'" : 'atomic';
      throw new RefusedError(
        `table('${name}'): ${option} publishes at the end of the input, which poll() never reaches`,
      );
    }
    const table = create
      ? await database.describe(name, true)
      : await database.table(name, '. Create it, or set create: true');
    if (!table) await forgetCommits(database, name);
    const writer = new TableWriter(database, target, context, await Marker.raise(database, name, context));
    if (table) await writer.#adopt(table);
    return writer;
  }

  expect(rows: unknown[]): void {
    this.#expected.push(rows);
    this.#overlap?.beginNext();
  }

  readonly commit = async (rows: unknown[], sequence: number): Promise<void> => {
    if (this.#expected[0] === rows) this.#expected.shift();
    const writes = this.#writes ?? (await this.#create(rows));
    await this.#commits.commit(writes, rows, sequence, () => this.#overlap?.commit(rows, sequence));
  };

  async close(complete: boolean): Promise<void> {
    try {
      if (complete) await this.#finish();
    } finally {
      await this.#database.close();
    }
  }

  async #finish(): Promise<void> {
    const { name, mode, allowEmpty } = this.#target;
    if (mode === 'replace' && this.#marker.sequence === 0 && !allowEmpty) {
      throw new RefusedError(
        `there are no rows to replace those of ${name} with, so it is left as it is. If the input may be empty, set allowEmpty: true`,
      );
    }
    // A job that wrote no rows still leaves its table, if the columns are known.
    if (!this.#writes && (await this.#columns())) await this.#create([]);
    await this.#stage?.publish();
  }

  async #create(rows: readonly unknown[]): Promise<Writes> {
    const { name } = this.#target;
    const columns = await this.#columns();
    const usable = rows.filter(isRow).filter((row) => Object.keys(row).length > 0);
    if (usable.length === 0 && !columns)
      throw new RowsRefusedError(rows.map((row, index) => ({ index, error: notARow(row) })));
    await createTable(this.#database, name, this.#target, columns ?? {}, usable);
    const table = await this.#database.describe(name, true);
    if (!table) throw new FatalError(`the table ${name} of ${this.#database.location} has been dropped`);
    return this.#adopt(table);
  }

  async #columns(): Promise<StoredColumns | undefined> {
    return this.#context.columns ?? this.#context.findColumns?.();
  }

  async #adopt(table: Table): Promise<Writes> {
    refuseUnwritable(table);
    const direct = new TableWrites(this.#database.dialect, table, this.#target);
    if (this.#target.atomic)
      this.#stage = await Stage.open(
        { database: this.#database, table, rules: this.#target, direct, marker: this.#marker },
        this.#context,
      );
    const writes = (this.#writes = this.#stage?.writes ?? direct);
    if (writes.inserts && this.#database.dialect.isServer)
      this.#overlap = new OverlappedCommits(this.#database, this.#marker, writes.inserts, this.#expected);
    return writes;
  }
}
