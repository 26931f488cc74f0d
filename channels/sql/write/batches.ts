import { FatalError, RecordError } from 'millrace';
import { show } from 'millrace/kit';
import type { Batch, Dialect } from '../dialect.ts';
import type { Column, Table } from '../table.ts';
import { asRow, isRow, notARow, type Row } from '../values.ts';

/** Enough to outweigh the cost of a statement, and few enough that the database works while the next batch is made. */
const BATCH = { values: 144, times: 24 };

/** Sparse rows can have very many combinations of fields. */
const MAX_LAYOUTS = 200;

/** The columns of a batch. */
interface Layout {
  /** The field that is expected for each column. */
  fields: string[];
  columns: Column[];
  /** Where the columns are that must not be null. */
  neededAt: number[];
  mostRows: number;
  values: unknown[];
}

export interface BatchRules {
  /** Columns that each row must have a value for, with what to call each. */
  needed: ReadonlyMap<Column, string>;
  /** Then an absent field may be written as null, where the column would get that anyway. */
  onlyInserts: boolean;
}

/** Turns rows into batches of bound values, in their order. A field that is absent or undefined is left to the table. */
export class Batches {
  readonly #bind: Dialect['bind'];
  readonly #table: Table;
  readonly #rules: BatchRules;
  readonly #layouts = new Map<string, Layout>();

  constructor({ bind }: Dialect, table: Table, rules: BatchRules) {
    this.#bind = bind;
    this.#table = table;
    this.#rules = rules;
  }

  /** A batch must be used before the next is asked for. Throws `RecordError` at a row that can't be written. */
  *of(rows: readonly unknown[]): Generator<Batch> {
    let layout: Layout | undefined;
    for (let next = 0, wasCut = false; next < rows.length;) {
      layout = this.#layoutFor(asRow(rows[next]), wasCut && this.#rules.onlyInserts ? layout : undefined);
      const batch = this.#fill(layout, rows as Row[], next);
      next += batch.count;
      wasCut = batch.count < layout.mostRows;
      yield batch;
    }
  }

  /** Keeping the nullable columns of the layout `before` spares sparse rows a batch each. */
  #layoutFor(row: Row, before: Layout | undefined): Layout {
    const fields: string[] = [];
    for (const field in row) if (row[field] !== undefined) fields.push(field);
    if (fields.length === 0) throw notARow(row);
    const columns = fields.map((field) => this.#columnOf(field));
    if (new Set(columns).size < columns.length)
      throw new RecordError(`two of the fields ${fields.join(', ')} belong to the same column`);
    for (const column of before?.columns ?? []) {
      if (columns.includes(column) || !this.#mayBeAbsent(column)) continue;
      columns.push(column);
      fields.push(column.name);
    }
    const id = JSON.stringify(fields);
    const known = this.#layouts.get(id);
    if (known) return known;

    const neededAt = [...this.#rules.needed].map(([column, role]) => {
      if (!columns.includes(column)) throw new RecordError(`${role} ${column.name} is missing`);
      return columns.indexOf(column);
    });
    const mostRows = Math.ceil(BATCH.values / fields.length) * BATCH.times;
    const layout = { fields, columns, neededAt, mostRows, values: [] };
    if (this.#layouts.size === MAX_LAYOUTS) this.#layouts.clear();
    this.#layouts.set(id, layout);
    return layout;
  }

  #fill(layout: Layout, rows: readonly Row[], start: number): Batch {
    const { fields, columns, neededAt, values } = layout;
    const { length: width } = fields;
    const bind = this.#bind;
    const { onlyInserts } = this.#rules;
    const end = Math.min(rows.length, start + layout.mostRows);
    let isExact = true;
    let index = start;
    for (let first = 0; index < end; index++, first += width) {
      const row = rows[index]!;
      let at = 0;
      for (const field in row) {
        const value = row[field];
        if (field !== fields[at] || value === undefined) {
          at = -1;
          break;
        }
        const bound = bind(value, columns[at]!, onlyInserts);
        if (bound !== value) isExact = false;
        values[first + at++] = bound;
      }
      if (at !== width) {
        if (!this.#fillLoosely(layout, row, first)) break;
        isExact = false;
      }
      for (const needed of neededAt) if (values[first + needed] === null) throw this.#isNull(columns[needed]!);
    }
    return { columns, values, count: index - start, fields: isExact ? fields : undefined };
  }

  /** For a row whose fields are in another order, or fewer. False if it needs another layout. */
  #fillLoosely({ columns, values }: Layout, row: unknown, first: number): boolean {
    if (!isRow(row)) return false;
    const cells: unknown[] = [];
    for (const field in row) {
      const value = row[field];
      if (value === undefined) continue;
      const at = columns.indexOf(this.#columnOf(field));
      if (at === -1 || cells[at] !== undefined) return false;
      cells[at] = this.#bind(value, columns[at]!);
    }
    if (cells.length === 0 || columns.some((column, at) => cells[at] === undefined && !this.#mayBeAbsent(column)))
      return false;
    for (const at of columns.keys()) values[first + at] = cells[at] ?? null;
    return true;
  }

  #mayBeAbsent({ filledBy, notNull }: Column): boolean {
    return this.#rules.onlyInserts && filledBy === 'null' && !notNull;
  }

  #columnOf(field: string): Column {
    const advice = ". Add the column, or set unknownFields to 'ignore' or { into: 'a JSON column' }";
    const column = this.#table.columns.get(field, 'the field', advice);
    if (column.filledBy !== 'formula') return column;
    throw new FatalError(
      `${this.#table.label} computes its column ${show(column.name)}, so no row may give it. Leave the field out, or set unknownFields to 'ignore'`,
    );
  }

  /** A null key matches no row, and for a counter the database would make one up. */
  #isNull(column: Column): RecordError {
    return new RecordError(`${this.#rules.needed.get(column)} ${column.name} is null`);
  }
}
