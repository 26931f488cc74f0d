import { FatalError, RecordError, show } from 'millrace';
import { bindValue } from './bind-value.ts';
import { type Connection, quote } from './connection.ts';
import type { ColumnInfo, TableInfo } from './table-info.ts';
import type { Step } from './transaction.ts';

/** Enough to outweigh the cost of running a statement, and few enough to stay in the processor's cache. */
const VALUES_PER_STATEMENT = 144;

const RUNS_PER_STEP = 24;

/** Sparse rows can have very many combinations of fields. */
const MAX_SHAPES = 200;

export type Row = Record<string, unknown>;

/** The fields that a row has, in their order, with the statements that write such rows. */
interface Shape {
  fields: string[];
  columns: ColumnInfo[];
  /** Where the key's columns are among them. */
  keyAt: number[];
  one: string;
  /** Takes `mostRows` rows. */
  many: string;
  mostRows: number;
  /** The lists of values for `many`, which each step fills anew. */
  lists: unknown[][];
  /** Whether the values in the step that is being made are all that their rows had, as they had them. */
  isExact: boolean;
}

/** Turns rows into statements that write them in their order. A field that is absent or undefined is left to the table. */
export class InsertSteps {
  readonly #table: string;
  readonly #info: TableInfo;
  readonly #key: ColumnInfo[];
  readonly #isUpsert: boolean;
  readonly #shapes = new Map<string, Shape>();

  constructor({ db }: Connection, table: string, info: TableInfo, key: readonly string[], isUpsert: boolean) {
    this.#table = table;
    this.#info = info;
    this.#key = key.map((name) => info.column(name, 'the key'));
    this.#isUpsert = isUpsert;
    try {
      if (isUpsert) db.prepare(this.#sql(this.#key, 1));
    } catch (error) {
      if (!String(error).includes('ON CONFLICT clause does not match')) throw error;
      throw new FatalError(
        `an upsert into ${table} needs a primary key or a unique index on ${key.join(', ')}, but there is none`,
      );
    }
  }

  /** A step must be used before the next is asked for. Throws `RecordError` at a row that no statement can write. */
  *of(rows: readonly Row[]): Generator<Step> {
    for (let next = 0; next < rows.length;) {
      const shape = this.#shapeOf(rows[next]!);
      const width = shape.columns.length;
      const runs: unknown[][] = [];
      let rest: unknown[][] = [];
      shape.isExact = true;
      while (runs.length < RUNS_PER_STEP) {
        const values = (shape.lists[runs.length] ??= Array.from({ length: shape.mostRows * width }, () => null));
        const count = fillValues(rows, next, shape, values);
        next += count;
        if (count < shape.mostRows) {
          rest = Array.from({ length: count }, (_, row) => values.slice(row * width, (row + 1) * width));
          break;
        }
        runs.push(values);
      }
      const fields = shape.isExact ? shape.fields : undefined;
      if (runs.length > 0) yield { sql: shape.many, runs, fields };
      if (rest.length > 0) yield { sql: shape.one, runs: rest, fields };
    }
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
    const keyAt = this.#key.map((column) => columns.indexOf(column));
    const mostRows = Math.ceil(VALUES_PER_STATEMENT / fields.length);

    shape = {
      fields,
      columns,
      keyAt,
      one: this.#sql(columns, 1),
      many: this.#sql(columns, mostRows),
      mostRows,
      lists: [],
      isExact: true,
    };
    if (this.#shapes.size === MAX_SHAPES) this.#shapes.clear();
    this.#shapes.set(id, shape);
    return shape;
  }

  #sql(columns: ColumnInfo[], rows: number): string {
    const tuple = `(${columns.map(() => '?').join(', ')})`;
    const insert = `INSERT INTO ${quote(this.#table)} (${listOf(columns)}) VALUES ${Array.from({ length: rows }, () => tuple).join(', ')}`;
    if (!this.#isUpsert) return insert;
    const updates = columns
      .filter((column) => !this.#key.includes(column))
      .map(({ name }) => `${quote(name)} = excluded.${quote(name)}`);
    return `${insert} ON CONFLICT (${listOf(this.#key)}) DO ${updates.length > 0 ? `UPDATE SET ${updates.join(', ')}` : 'NOTHING'}`;
  }
}

export function isRow(value: unknown): value is Row {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Uint8Array);
}

export function notARow(value: unknown): RecordError {
  return new RecordError(`a table's row must be an object with fields, but it is ${show(value)}`);
}

function listOf(columns: ColumnInfo[]): string {
  return columns.map(({ name }) => quote(name)).join(', ');
}

/** Sets the values of rows from `start` on, while they have the shape and fit one statement. Returns how many did. */
function fillValues(rows: readonly Row[], start: number, shape: Shape, values: unknown[]): number {
  const { fields, columns, keyAt, mostRows } = shape;
  const end = Math.min(rows.length, start + mostRows);
  for (let index = start; index < end; index++) {
    const row = rows[index]!;
    const first = (index - start) * fields.length;
    let count = 0;
    for (const field in row) {
      const value = row[field];
      if (value === undefined) {
        shape.isExact = false;
        continue;
      }
      if (field !== fields[count]) return index - start;
      const bound = bindValue(value, columns[count]!);
      if (bound !== value) shape.isExact = false;
      values[first + count++] = bound;
    }
    if (count !== fields.length) return index - start;
    // A null key matches no row, and for a rowid SQLite would make one up.
    for (const at of keyAt)
      if (values[first + at] === null) throw new RecordError(`the key ${columns[at]!.name} is null`);
  }
  return end - start;
}
