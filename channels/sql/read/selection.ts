import type { SourceKey } from 'millrace';
import { toJson } from 'millrace/kit';
import { objectMaker } from '../../object-maker.ts';
import type { Mark, MarkedRows } from '../../database/ordered-rows.ts';
import type { Dialect, Result, ResultColumn } from '../dialect.ts';
import type { Paging } from '../page-rows.ts';
import { list, namesOf, q, type Statement } from '../statement.ts';
import type { Row } from '../values.ts';
import type { Relation } from './relation.ts';

/** A page is cut off past this size. */
export const PAGE_BYTES = 2 * 1024 * 1024;

export function keyOf(mark: Mark): SourceKey {
  const first = mark[0];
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
  /** How `rows` is to be read. */
  readonly paging: Paging;
  readonly #dialect: Dialect;
  readonly #order: ResultColumn[];
  /** The columns of the order that `*` doesn't give exactly. They are selected before it. */
  readonly #extras: ResultColumn[];
  /** For the columns that the last page had. */
  #maker: { id: string; make: (cells: unknown[]) => Row } | undefined;

  /** With `isBrief`, the relation's columns are taken to stay as they are. */
  constructor(dialect: Dialect, { from, columns, order }: Relation, isBrief: boolean = false) {
    const exactly = (some: ResultColumn[]): Statement[] => some.map(({ exact, sql }) => exact ?? sql);
    this.#dialect = dialect;
    this.#order = order;
    this.#extras = order.filter((column) => column.exact || !columns.includes(column));
    this.marks = q`SELECT ${list(exactly(order))} FROM ${from}`;
    const isKnown = isBrief && this.#extras.length === 0;
    this.rows = q`SELECT ${isKnown ? namesOf(columns) : list([...exactly(this.#extras), q`millrace_row.*`])} FROM ${from}`;
    this.paging = {
      maxBytes: PAGE_BYTES,
      columns: isKnown && from.values.length === 0 ? columns : undefined,
      convert: isKnown ? rowMaker(columns.map(({ name }) => name)) : undefined,
    };
    this.orderBy = q`ORDER BY ${namesOf(order)}`;
  }

  bind(mark: Mark): unknown[] {
    return this.#order.map((column, at) => this.#dialect.bind(mark[at], column));
  }

  /** What `rows` gave. */
  rowsOf<T>({ columns, rows, bytes }: Result): MarkedRows<T> {
    const names = columns.map(({ name }) => name);
    const values = this.paging.convert ? (rows as unknown as Row[]) : rows.map(this.#makerOf(names));
    const order = this.#order.map((column) => ({ name: column.name, at: this.#extras.indexOf(column) }));
    const [first, ...others] = order.map(
      ({ name, at }) =>
        (index: number): unknown =>
          at === -1 ? values[index]![name] : rows[index]![at],
    );
    const marks = values.map((_, index) => {
      const mark = [first!(index)];
      for (const next of others) mark.push(next(index));
      return mark;
    });
    return { values: values as T[], marks, keys: marks.map(keyOf), bytes };
  }

  #makerOf(names: string[]): (cells: unknown[]) => Row {
    const id = JSON.stringify(names);
    if (this.#maker?.id !== id) this.#maker = { id, make: rowMaker(names, this.#extras.length) };
    return this.#maker.make;
  }
}

function rowMaker(names: readonly string[], skipped: number = 0): (cells: unknown[]) => Row {
  return objectMaker(names.slice(skipped).map((name, at) => [name, `cells[${skipped + at}]`]));
}
