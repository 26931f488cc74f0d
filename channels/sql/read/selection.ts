import { type SourceKey, toJson } from 'millrace';
import type { Mark, MarkedRows } from '../../database/ordered-rows.ts';
import type { Dialect, Result, ResultColumn } from '../dialect.ts';
import { list, namesOf, q, type Statement } from '../statement.ts';
import type { Row } from '../values.ts';
import type { Relation } from './relation.ts';

/** A page is cut off past this size. */
export const PAGE_BYTES = 2 * 1024 * 1024;

export function keyOf(mark: Mark): SourceKey {
  const [first] = mark;
  return mark.length === 1 && typeof first === 'number' ? first : toJson(mark.length === 1 ? first : mark);
}

export function placeOfRow(name: string, key: SourceKey): string {
  return `${name} row ${key}`;
}

/** Selects a relation's rows with their marks. */
export class Selection {
  /** Selects the marks alone. */
  readonly marks: Statement;
  readonly rows: Statement;
  readonly orderBy: Statement;
  readonly #dialect: Dialect;
  readonly #order: ResultColumn[];
  /** The columns of the order that `*` doesn't give exactly. They are selected before it. */
  readonly #extras: ResultColumn[];

  constructor(dialect: Dialect, { from, columns, order }: Relation) {
    const exactly = (some: ResultColumn[]): Statement[] => some.map(({ exact, sql }) => exact ?? sql);
    this.#dialect = dialect;
    this.#order = order;
    this.#extras = order.filter((column) => column.exact || !columns.includes(column));
    this.marks = q`SELECT ${list(exactly(order))} FROM ${from}`;
    this.rows = q`SELECT ${list([...exactly(this.#extras), q`millrace_row.*`])} FROM ${from}`;
    this.orderBy = q`ORDER BY ${namesOf(order)}`;
  }

  bind(mark: Mark): unknown[] {
    return this.#order.map((column, at) => this.#dialect.bind(mark[at], column));
  }

  /** What `rows` gave. */
  rowsOf<T>({ columns, rows, bytes }: Result): MarkedRows<T> {
    const { length: skipped } = this.#extras;
    const names = columns.map(({ name }) => name);
    const markAt = this.#order.map((column) =>
      this.#extras.includes(column) ? this.#extras.indexOf(column) : names.lastIndexOf(column.name),
    );
    const marks = rows.map((cells) => markAt.map((at) => cells[at]));
    const toRow = rowMaker(names, skipped);
    return { values: rows.map(toRow) as T[], marks, keys: marks.map(keyOf), bytes };
  }
}

export function rowMaker(names: readonly string[], skipped: number = 0): (cells: unknown[]) => Row {
  const blank: Row = Object.fromEntries(names.slice(skipped).map((name) => [name, null]));
  return (cells) => {
    const row = { ...blank };
    for (let at = skipped; at < names.length; at++) row[names[at]!] = cells[at];
    return row;
  };
}
