import { FatalError, RecordError, RefusedError, type StoredColumns } from 'millrace';
import { messageOf } from 'millrace/kit';
import type { OrderedRows } from '../../database/ordered-rows.ts';
import type { Database } from '../database.ts';
import type { ResultColumn } from '../dialect.ts';
import { NamedStatement } from '../named-statement.ts';
import { q, type Statement } from '../statement.ts';
import { type Column, Columns, isUnique, rowKeyOf, type Table } from '../table.ts';

export interface Ordering {
  by: string | undefined;
  key: string[];
}

/** Rows that can be selected, and the order in which to do so. */
export interface Relation {
  name: string;
  from: Statement;
  columns: ResultColumn[];
  order: ResultColumn[];
  /** Those of `order` that may be null. */
  nullable: Column[];
  /** False if only the user says that no two rows have the same values in `order`. */
  isUnique: boolean;
  total?: number | undefined;
}

/** A relation, and what a dialect puts around its rows. */
export interface Readable {
  relation: Relation;
  /** The columns of a table, whose kinds are known. */
  stored?: Column[] | undefined;
  guard: <T>(rows: OrderedRows<T>) => OrderedRows<T>;
}

export async function readableTable(database: Database, name: string, ordering: Ordering): Promise<Readable> {
  const table = await database.table(name);
  return {
    relation: await tableRelation(database, table, ordering),
    stored: table.isView ? undefined : table.columns.all,
    guard: (rows) => database.dialect.guardRowKey?.(rows, table, database) ?? rows,
  };
}

export async function tableRelation(database: Database, table: Table, { by, key }: Ordering): Promise<Relation> {
  const cursor = by === undefined ? [] : [table.columns.get(by, 'the cursor')];
  const given = key.map((name) => table.columns.get(name, 'the key'));
  const own = rowKeyOf(table);
  const isKey = (some: Column[]): boolean => !table.keysMayRepeat && isUnique(table, some);
  const tieBreaker = isKey(cursor) ? [] : given.length > 0 ? given : (own ?? []);
  const order = [...new Set([...cursor, ...tieBreaker])];
  if (order.length === 0) {
    throw new RefusedError(
      `${table.label} has no primary key by which to resume. Name the columns that tell its rows apart, such as key: ['id']`,
    );
  }
  const columns = await columnsOf(database, table.sql);
  return {
    name: table.name,
    from: q`${table.sql} AS millrace_row`,
    columns,
    order: order.map((column) => columns.find(({ name }) => name === column.name) ?? column),
    nullable: order.filter(({ notNull }) => !notNull),
    isUnique: (tieBreaker === own && !table.keysMayRepeat) || isKey(cursor) || isKey(given),
    total: table.estimate ? Number((await database.read(table.estimate)).rows[0]![0]) : table.estimatedRows,
  };
}

export async function readableQuery(
  database: Database,
  { name, text, params }: { name: string; text: string; params: Record<string, unknown> },
  { by, key }: Ordering,
): Promise<Readable> {
  const from = queryFrom(database, text, params);
  const columns = new Columns(name, await columnsOf(database, from), database.dialect);
  const twice = columns.all.find((column) => columns.find(column.name) !== column);
  if (twice) throw new FatalError(`${name} has two columns named ${twice.name}. Rename one with AS`);
  const cursor = by === undefined ? [] : [columns.get(by, 'the cursor')];
  const order = [...new Set([...cursor, ...key.map((each) => columns.get(each, 'the key'))])];
  return {
    relation: { name, from, columns: columns.all, order, nullable: order, isUnique: false },
    guard: (rows) => rows,
  };
}

function bound(statement: NamedStatement, params: Record<string, unknown>): Statement {
  try {
    return statement.with(params);
  } catch (error) {
    throw error instanceof RecordError
      ? new RefusedError(`the params of query() don't fit it: ${messageOf(error)}`)
      : error;
  }
}

async function columnsOf(database: Database, from: Statement): Promise<ResultColumn[]> {
  return (await database.read(q`SELECT * FROM ${from} LIMIT 0`)).columns;
}

export function queryFrom(database: Database, text: string, params: Record<string, unknown>): Statement {
  return q`(${bound(new NamedStatement(database.dialect, text), params)}) AS millrace_row`;
}

/** Undefined for SQLite, whose columns hold whatever they are given. */
export async function storedColumnsOf(database: Database, from: Statement): Promise<StoredColumns | undefined> {
  if (!database.dialect.isServer) return undefined;
  return Object.fromEntries((await columnsOf(database, from)).map(({ name, holds }) => [name, holds!]));
}
