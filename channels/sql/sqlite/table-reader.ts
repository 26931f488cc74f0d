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
import { TableInfo } from './table-info.ts';

const PAGE_BYTES = 2 * 1024 * 1024;

export interface ReadTarget {
  path: string;
  table: string;
  by: string | undefined;
}

/** The last row read, by the columns that order the rows. Integers are bigints, so no digit is lost. */
export interface Cursor {
  columns: string[];
  values: unknown[];
  /** How many rows have been read. */
  count: number;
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
    this.#cursor = cursor;
    if (cursor && toJson(cursor.columns) !== toJson(this.#order)) {
      throw new RefusedError(
        `the job has read ${table} by ${cursor.columns.join(', ')}, but would now read it by ${this.#order.join(', ')}. Change it back, or pass --new-instance to start over`,
      );
    }
    const plan = connection.db.prepare<[number], { detail: string }>(`EXPLAIN QUERY PLAN ${this.#query(false)}`).all(1);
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
      const page = this.#readPage(max);
      this.#mustCheckNulls = page === 'end';
      return page;
    });
  }

  close(): void {
    this.#connection.close();
  }

  #query(isAfter: boolean): string {
    const order = this.#order.map(quote).join(', ');
    const where = isAfter ? `WHERE (${order}) > (${this.#order.map(() => '?').join(', ')})` : '';
    return `SELECT ${order}, * FROM ${quote(this.#table)} ${where} ORDER BY ${order} LIMIT ?`;
  }

  #readPage(max: number): Page<T, Cursor> | 'end' {
    const { length } = this.#order;
    const statement = this.#connection.db
      .prepare<unknown[], unknown[]>(this.#query(this.#cursor !== undefined))
      .raw()
      .safeIntegers();
    const names = statement
      .columns()
      .map(({ name }) => name)
      .slice(length);
    const blank = Object.fromEntries(names.map((name) => [name, null as unknown]));
    const values: T[] = [];
    const keys: SourceKey[] = [];
    let last: unknown[] | undefined;
    let bytes = 0;
    for (const cells of statement.iterate(...(this.#cursor?.values ?? []), max)) {
      const row = { ...blank };
      for (let at = 0; at < names.length; at++) {
        const cell = cells[length + at];
        row[names[at]!] = narrowed(cell);
        bytes += typeof cell === 'string' || cell instanceof Uint8Array ? cell.length : 8;
      }
      values.push(row as T);
      keys.push(keyOf(cells.slice(0, length)));
      last = cells;
      if (bytes >= PAGE_BYTES) break;
    }
    if (!last) return 'end';
    const count = (this.#cursor?.count ?? 0) + values.length;
    this.#cursor = { columns: this.#order, values: last.slice(0, length), count };
    return {
      values,
      keys,
      bytes,
      position: this.#cursor,
      fraction: this.#total ? Math.min(1, count / this.#total) : undefined,
    };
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
  return info.kind === 'without-rowid' || (primary.length === 1 && !hasKeyIndex) ? primary : ['_rowid_'];
}

function narrowed(cell: unknown): unknown {
  return typeof cell === 'bigint' && Number.isSafeInteger(Number(cell)) ? Number(cell) : cell;
}

function keyOf(cells: unknown[]): SourceKey {
  const first = narrowed(cells[0]);
  return cells.length === 1 && typeof first === 'number' ? first : toJson(cells.length === 1 ? first : cells);
}
