import { FatalError } from 'millrace';
import type { CountedRows } from '../../database/key-ranges.ts';
import type { Mark, Marked, MarkedRows, MarkRange, OrderedRows } from '../../database/ordered-rows.ts';
import type { Database } from '../database.ts';
import { equal, list, namesOf, q, raw, type Statement } from '../statement.ts';
import type { Relation } from './relation.ts';
import { keyOf, PAGE_BYTES, placeOfRow, Selection } from './selection.ts';

/** A relation in keyset pages. Each is one statement, so no transaction stays open. */
export class KeysetRows<T> implements OrderedRows<T>, CountedRows {
  readonly name: string;
  readonly order: string[];
  readonly total: number | undefined;
  readonly isLocal: boolean;
  readonly #database: Database;
  readonly #relation: Relation;
  readonly #selection: Selection;
  readonly #conditions: Statement[];
  /** How many rows fit a page, as far as is known. The server sends those past its size for nothing. */
  #fitting = 1024;
  #bounds: MarkRange = { after: undefined };

  /** `only` is a condition that the rows must meet. */
  constructor(database: Database, relation: Relation, polling: boolean, only?: Statement) {
    this.name = relation.name;
    this.order = relation.order.map(({ name }) => name);
    this.total = relation.total;
    this.isLocal = !database.dialect.isServer;
    this.#database = database;
    this.#relation = relation;
    this.#conditions = [...relation.nullable.map(({ sql }) => q`${sql} IS NOT NULL`), ...(only ? [only] : [])];
    this.#selection = new Selection(database.dialect, relation, !polling);
  }

  /** Keeps it to a range. A database that is given two lower bounds may start its scan at the wrong one. */
  within(bounds: MarkRange): this {
    this.#bounds = bounds;
    return this;
  }

  async rows(range: MarkRange, limit: number): Promise<MarkedRows<T>> {
    const query = this.#query(this.#selection.rows, range, Math.min(limit, this.#fitting));
    const page = this.#selection.rowsOf<T>(await this.#database.read(query, this.#selection.paging));
    const last = page.marks.at(-1);
    if (!last) return page;
    this.#fitting = Math.ceil((page.marks.length * PAGE_BYTES) / Math.max(1, page.bytes));
    if (!this.#relation.isUnique) await this.#refuseRepeats(page, last);
    return page;
  }

  async marks(range: MarkRange, limit: number): Promise<Marked> {
    const { rows: marks } = await this.#database.read(this.#query(this.#selection.marks, range, limit));
    return { marks, keys: marks.map(keyOf) };
  }

  async count(range: MarkRange, before?: Mark): Promise<number> {
    const where = list([this.conditionOf(range), ...(before ? [this.#compare(before, '<')] : [])], ' AND ');
    const { rows } = await this.#database.read(q`SELECT COUNT(*) FROM ${this.#relation.from} WHERE ${where}`);
    return Number(rows[0]![0]);
  }

  async markAt(after: Mark | undefined, skipped: number): Promise<Mark | undefined> {
    const query = this.#query(this.#selection.marks, { after }, 1);
    return (await this.#database.read(q`${query} OFFSET ${raw(String(skipped))}`)).rows[0];
  }

  /** Holds for the rows in the range. */
  conditionOf({ after = this.#bounds.after, upTo = this.#bounds.upTo }: MarkRange): Statement {
    const conditions = [
      ...(after ? [this.#compare(after, '>')] : []),
      ...(upTo ? [this.#compare(upTo, '<=')] : []),
      ...this.#conditions,
    ];
    return conditions.length > 0 ? list(conditions, ' AND ') : raw('1 = 1');
  }

  readonly lastBefore = async (value: unknown): Promise<Mark | undefined> => {
    const { order } = this.#relation;
    const isBefore = q`${order[0]!.sql} < ${this.#database.dialect.bind(value, order[0]!)}`;
    const backwards = list(order.map(({ sql }) => q`${sql} DESC`));
    const where = list([isBefore, ...this.#conditions], ' AND ');
    return (await this.#database.read(q`${this.#selection.marks} WHERE ${where} ORDER BY ${backwards} LIMIT 1`))
      .rows[0];
  };

  async refuseUnreachable(): Promise<void> {
    for (const column of this.#relation.nullable) {
      const { rows } = await this.#database.read(q`${this.#selection.marks} WHERE ${column.sql} IS NULL LIMIT 1`);
      if (rows[0]) throw this.#unreachable(rows[0]);
    }
  }

  close(): Promise<void> {
    return this.#database.close();
  }

  #query(select: Statement, range: MarkRange, limit: number): Statement {
    return q`${select} WHERE ${this.conditionOf(range)} ${this.#selection.orderBy} LIMIT ${raw(String(limit))}`;
  }

  #compare(mark: Mark, operator: '>' | '<' | '<='): Statement {
    const { order } = this.#relation;
    const values = this.#selection.bind(mark);
    if (this.#database.dialect.comparesRows) return q`(${namesOf(order)}) ${raw(operator)} (${list(values)})`;
    const terms = order.map(({ sql }, at) => {
      const differs = q`${sql} ${raw(at === order.length - 1 ? operator : operator[0]!)} ${values[at]}`;
      return at === 0 ? differs : q`${equal(order.slice(0, at), values)} AND ${differs}`;
    });
    return q`(${list(terms, ' OR ')})`;
  }

  /** A row that shares its mark with the last of a page would be passed over. Only the database can tell what is equal. */
  async #refuseRepeats({ keys }: Marked, last: Mark): Promise<void> {
    let repeated = keys.find((key, index) => key === keys[index - 1]);
    if (repeated === undefined) {
      const same = equal(this.#relation.order, this.#selection.bind(last));
      const { rows } = await this.#database.read(q`${this.#selection.marks} WHERE ${same} LIMIT 2`);
      if (rows.length < 2) return;
      repeated = keyOf(last);
    }
    throw new FatalError(
      `${this.name} has several rows whose ${this.order.join(', ')} is ${repeated}, so it can't be resumed between them. Name a key that tells its rows apart`,
    );
  }

  #unreachable(mark: Mark): FatalError {
    const known = mark.filter((value) => value !== null);
    const row = known.length > 0 ? placeOfRow(this.name, keyOf(known)) : `a row of ${this.name}`;
    return new FatalError(
      `${row} has no ${this.order[mark.indexOf(null)]}, so it can't be read in that order. Give it one, and run again to resume`,
    );
  }
}
