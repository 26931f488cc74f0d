import {
  type ChannelContext,
  FatalError,
  type Page,
  type Reader,
  RefusedError,
  type SourceKey,
  toJson,
} from 'millrace';
import { Connection, quote } from './connection.ts';
import { type Cursor, digestOf, keyOf, narrowed, tiesAfter } from './table-cursor.ts';
import { TableInfo } from './table-info.ts';

const ROWID = '_rowid_';

const PAGE_BYTES = 2 * 1024 * 1024;

export interface ReadTarget {
  path: string;
  table: string;
  by: string | undefined;
}

export function placeOfRow(table: string, key: SourceKey): string {
  return `${table} row ${key}`;
}

export function openTableReader<T>(
  target: ReadTarget,
  context: ChannelContext,
  cursor: Cursor | undefined,
): Promise<Reader<T, Cursor>> {
  if (context.polling && target.by === undefined) {
    throw new RefusedError(
      `poll() must know which rows of ${target.table} are new. Name a column that only grows, such as incremental: { by: 'id' }`,
    );
  }
  return Connection.open(target.path, false, (connection) => new TableReader<T>(connection, target, context, cursor));
}

/** Reads in keyset pages. A cursor column that may repeat is followed by the row's own key, so no row is passed over. */
class TableReader<T> implements Reader<T, Cursor> {
  readonly #connection: Connection;
  readonly #table: string;
  readonly #order: string[];
  /** The cursor column, if it may be null. */
  readonly #nullable: string | undefined;
  /** Whether rows may share a value of the cursor column, and get it while they are polled. */
  readonly #hasTies: boolean;
  /** VACUUM keeps the rowids of a table that has an index. */
  readonly #mayBeRenumbered: boolean;
  readonly #total: number | undefined;
  #cursor: Cursor | undefined;
  #mustCheckNulls = true;

  constructor(
    connection: Connection,
    { path, table, by }: ReadTarget,
    { polling, log }: ChannelContext,
    cursor: Cursor | undefined,
  ) {
    const info = TableInfo.find(connection, table);
    if (!info) throw new FatalError(`there is no table ${table} in ${path}`);
    if (info.kind === 'view')
      throw new RefusedError(`${table} is a view, whose rows have no key by which to resume. Read a table`);
    const column = by === undefined ? undefined : info.column(by, 'the cursor');
    const key = rowKeyOf(connection, table, info);
    this.#connection = connection;
    this.#table = table;
    this.#order = [...new Set(column ? [column.name, ...key] : key)];
    this.#nullable = column && !column.notNull && !key.includes(column.name) ? column.name : undefined;
    this.#hasTies = polling && this.#order.length > 1;
    this.#mayBeRenumbered = key[0] === ROWID && !connection.db.prepare('SELECT 1 FROM pragma_index_list(?)').get(table);
    this.#cursor = cursor;
    if (cursor && toJson(cursor.columns) !== toJson(this.#order)) {
      throw new RefusedError(
        `the job has read ${table} by ${cursor.columns.join(', ')}, but would now read it by ${this.#order.join(', ')}. Change it back, or pass --new-instance to start over`,
      );
    }
    const plan = connection.db.prepare<[number], { detail: string }>(`EXPLAIN QUERY PLAN ${this.#query('')}`).all(1);
    if (plan.some(({ detail }) => detail === 'USE TEMP B-TREE FOR ORDER BY'))
      log.warn(`${table} has no index on ${by}, so each page reads the whole table`);
    this.#total = polling
      ? undefined
      : connection.db
          .prepare<[], number>(`SELECT count(*) FROM ${quote(table)}`)
          .pluck()
          .get();
  }

  read(max: number): Promise<Page<T, Cursor> | 'end'> {
    return this.#connection.whenUnlocked(() => {
      if (this.#mustCheckNulls) this.#refuseNulls();
      const page = this.#connection.db.transaction(() => this.#readPage(max))();
      this.#mustCheckNulls = page === 'end';
      return page;
    });
  }

  close(): void {
    this.#connection.close();
  }

  #query(where: string): string {
    const order = this.#order.map(quote).join(', ');
    return `SELECT ${order}, * FROM ${quote(this.#table)} ${where} ORDER BY ${order} LIMIT ?`;
  }

  /** Rows as the values that order them, and then all their cells. Among them may be the cursor's ties. */
  #rowsAfterCursor(max: number): { names: string[]; rows: Iterable<unknown[]> } {
    const { values = [], ties } = this.#cursor ?? {};
    const bound = ties ? values.slice(0, 1) : values;
    const columns = this.#order.slice(0, bound.length).map(quote).join(', ');
    const where =
      bound.length === 0 ? '' : `WHERE (${columns}) ${ties ? '>=' : '>'} (${bound.map(() => '?').join(', ')})`;
    const statement = this.#connection.db.prepare<unknown[], unknown[]>(this.#query(where)).raw().safeIntegers();
    const names = statement.columns().map(({ name }) => name);
    return { names: names.slice(this.#order.length), rows: statement.iterate(...bound, max + (ties?.length ?? 0)) };
  }

  #readPage(max: number): Page<T, Cursor> | 'end' {
    const { length } = this.#order;
    const schemaVersion = this.#mayBeRenumbered ? this.#checkRowids() : undefined;
    const { names, rows } = this.#rowsAfterCursor(max);
    const seen = new Set(this.#cursor?.ties);
    const blank = Object.fromEntries(names.map((name) => [name, null as unknown]));
    const values: T[] = [];
    const keys: SourceKey[] = [];
    const cursorValues: unknown[] = [];
    let last: unknown[] | undefined;
    let bytes = 0;
    for (const cells of rows) {
      const key = keyOf(cells.slice(0, length));
      last = cells;
      if (seen.has(key)) continue;
      const row = { ...blank };
      for (let at = 0; at < names.length; at++) {
        const cell = cells[length + at];
        row[names[at]!] = narrowed(cell);
        bytes += typeof cell === 'string' || cell instanceof Uint8Array ? cell.length : 8;
      }
      values.push(row as T);
      keys.push(key);
      cursorValues.push(cells[0]);
      if (bytes >= PAGE_BYTES || values.length === max) break;
    }
    if (!last || values.length === 0) return 'end';
    const count = (this.#cursor?.count ?? 0) + values.length;
    this.#cursor = {
      columns: this.#order,
      values: last.slice(0, length),
      count,
      ties: this.#hasTies ? tiesAfter(this.#cursor, keys, cursorValues) : undefined,
      guard: schemaVersion === undefined ? undefined : { schemaVersion, lastRow: digestOf(last), width: last.length },
    };
    const fraction = this.#total ? Math.min(1, count / this.#total) : undefined;
    return { values, keys, bytes, position: this.#cursor, fraction };
  }

  /** VACUUM may number rowids anew, and it changes the schema's version. Returns that version. */
  #checkRowids(): number {
    const { db } = this.#connection;
    const version = db.pragma('schema_version', { simple: true }) as number;
    const { guard, values = [] } = this.#cursor ?? {};
    if (!guard || guard.schemaVersion === version) return version;
    const row = db
      .prepare<unknown[], unknown[]>(this.#query(`WHERE ${ROWID} = ?`))
      .raw()
      .safeIntegers()
      .get(values.at(-1), 1);
    if (row && digestOf(row.slice(0, guard.width)) === guard.lastRow) {
      this.#cursor = { ...this.#cursor!, guard: { ...guard, schemaVersion: version } };
      return version;
    }
    throw new RefusedError(
      `${this.#table} has no INTEGER PRIMARY KEY, and its rows may have been renumbered by VACUUM since the job last read it. Pass --new-instance to start over`,
    );
  }

  /** No cursor is ever past a null, so such a row would never be read. */
  #refuseNulls(): void {
    const column = this.#nullable;
    if (column === undefined) return;
    const found = this.#connection.db
      .prepare<[], unknown[]>(
        `SELECT ${this.#order.slice(1).map(quote).join(', ')} FROM ${quote(this.#table)} WHERE ${quote(column)} IS NULL LIMIT 1`,
      )
      .raw()
      .safeIntegers()
      .get();
    if (found)
      throw new FatalError(
        `${placeOfRow(this.#table, keyOf(found))} has no ${column}, so it can't be read in that order. Give it one, and run again to resume`,
      );
  }
}

/** The columns that tell rows apart. A lone INTEGER PRIMARY KEY is the rowid, and has no index of its own. */
function rowKeyOf({ db }: Connection, table: string, info: TableInfo): string[] {
  const primary = info.primaryKey.map(({ name }) => name);
  const hasKeyIndex = db.prepare("SELECT 1 FROM pragma_index_list(?) WHERE origin = 'pk'").get(table) !== undefined;
  return info.kind === 'without-rowid' || (primary.length === 1 && !hasKeyIndex) ? primary : [ROWID];
}
