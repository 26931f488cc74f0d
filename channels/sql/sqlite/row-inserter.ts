import type { Statement } from 'better-sqlite3';
import { FatalError, RecordError, show } from 'millrace';
import { bindValue } from './bind-value.ts';
import { type Connection, quote } from './connection.ts';
import type { ColumnInfo, TableInfo } from './table-info.ts';

/** Each statement costs as much as binding a few dozen values, so one takes about this many. */
const VALUES_PER_STATEMENT = 1200;

/** Sparse rows can have very many combinations of fields. */
const MAX_SHAPES = 200;

export type Row = Record<string, unknown>;

/** The fields that a row has, in their order, with the statements that write them. */
interface Shape {
  fields: string[];
  columns: ColumnInfo[];
  one: Statement;
  many?: Statement;
  /** How many values `many` takes. */
  manyValues: number;
}

/** Writes rows in their order, many to a statement. A field that is absent or undefined is left to the table. */
export class RowInserter {
  readonly #connection: Connection;
  readonly #table: string;
  readonly #info: TableInfo;
  readonly #key: ColumnInfo[];
  readonly #isUpsert: boolean;
  readonly #shapes = new Map<string, Shape>();

  constructor(connection: Connection, table: string, info: TableInfo, key: readonly string[], isUpsert: boolean) {
    this.#connection = connection;
    this.#table = table;
    this.#info = info;
    this.#key = key.map((name) => info.column(name, 'the key'));
    this.#isUpsert = isUpsert;
  }

  /** Call it in a transaction: when it throws, some of the rows may have been written. */
  insert(rows: readonly Row[]): void {
    let shape: Shape | undefined;
    let values: unknown[] = [];
    for (const row of rows) {
      if (!shape || !appendValues(row, shape, values)) {
        if (shape) runSingly(shape, values);
        shape = this.#shapeOf(row);
        appendValues(row, shape, (values = []));
      }
      for (const column of this.#key)
        this.#requireKey(values[values.length - shape.columns.length + shape.columns.indexOf(column)], column);
      if (values.length === shape.manyValues) {
        (shape.many ??= this.#prepare(shape.columns, values.length / shape.columns.length)).run(...values);
        values = [];
      }
    }
    if (shape) runSingly(shape, values);
  }

  /** A null key matches no row, and for a rowid SQLite would make one up. */
  #requireKey(value: unknown, { name }: ColumnInfo): void {
    if (value === null) throw new RecordError(`the key ${name} is null`);
  }

  #shapeOf(row: Row): Shape {
    const fields: string[] = [];
    if (isRow(row)) for (const field in row) if (row[field] !== undefined) fields.push(field);
    if (fields.length === 0) throw notARow(row);
    const id = JSON.stringify(fields);
    let shape = this.#shapes.get(id);
    if (shape) return shape;

    const columns = fields.map((field) => this.#info.column(field, 'the field'));
    if (new Set(columns).size < columns.length)
      throw new RecordError(`two of the fields ${fields.join(', ')} belong to the same column`);
    const absent = this.#key.find((column) => !columns.includes(column));
    if (absent) throw new RecordError(`the key ${absent.name} is missing`);
    shape = {
      fields,
      columns,
      one: this.#prepare(columns, 1),
      manyValues: Math.ceil(VALUES_PER_STATEMENT / fields.length) * fields.length,
    };
    if (this.#shapes.size === MAX_SHAPES) this.#shapes.clear();
    this.#shapes.set(id, shape);
    return shape;
  }

  #prepare(columns: ColumnInfo[], rows: number): Statement {
    const names = (list: ColumnInfo[]): string => list.map(({ name }) => quote(name)).join(', ');
    const tuple = `(${columns.map(() => '?').join(', ')})`;
    const insert = `INSERT INTO ${quote(this.#table)} (${names(columns)}) VALUES ${Array.from({ length: rows }, () => tuple).join(', ')}`;
    if (!this.#isUpsert) return this.#connection.db.prepare(insert);

    const updates = columns
      .filter((column) => !this.#key.includes(column))
      .map(({ name }) => `${quote(name)} = excluded.${quote(name)}`);
    try {
      return this.#connection.db.prepare(
        `${insert} ON CONFLICT (${names(this.#key)}) DO ${updates.length > 0 ? `UPDATE SET ${updates.join(', ')}` : 'NOTHING'}`,
      );
    } catch (error) {
      if (!String(error).includes('ON CONFLICT clause does not match')) throw error;
      throw new FatalError(
        `an upsert into ${this.#table} needs a primary key or a unique index on ${names(this.#key)}, but there is none`,
      );
    }
  }
}

export function isRow(value: unknown): value is Row {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Uint8Array);
}

export function notARow(value: unknown): RecordError {
  return new RecordError(`a table's row must be an object with fields, but it is ${show(value)}`);
}

/** Returns false, and adds nothing, if the row has other fields than the shape. */
function appendValues(row: Row, { fields, columns }: Shape, values: unknown[]): boolean {
  let count = 0;
  let fits = true;
  for (const field in row) {
    const value = row[field];
    if (value === undefined) continue;
    fits = field === fields[count];
    if (!fits) break;
    values.push(bindValue(value, columns[count++]!));
  }
  if (fits && count === fields.length) return true;
  values.length -= count;
  return false;
}

function runSingly({ one, columns: { length } }: Shape, values: unknown[]): void {
  for (let start = 0; start < values.length; start += length) one.run(values.slice(start, start + length));
}
