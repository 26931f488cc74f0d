import { RefusedError } from 'millrace';
import { decode, encode } from 'millrace/kit';
import type { ClaimId, Claims, ClaimSettings } from '../../database/claim-reader.ts';
import type { Mark, MarkedRows, OrderedRows } from '../../database/ordered-rows.ts';
import type { Database } from '../database.ts';
import { locking, type RowLock, type Session } from '../dialect.ts';
import { ensureTable } from '../own-table.ts';
import { matching, q, raw, type Statement } from '../statement.ts';
import { type Column, refuseUnwritable, rowKeyOf, type Table } from '../table.ts';
import { KeysetRows } from './keyset-rows.ts';
import { type Relation, tableRelation } from './relation.ts';
import { Selection } from './selection.ts';

const CLAIMS = raw('millrace_claims');

/** Claims on a table's rows. A row needs only its status: who has which rows, and until when, is in a table of claims. */
export class TableClaims<T> implements Claims<T> {
  readonly #database: Database;
  readonly #table: Table;
  readonly #relation: Relation;
  readonly #status: Column;
  readonly #settings: ClaimSettings;
  readonly #selection: Selection;
  readonly #owner: string;

  private constructor(database: Database, table: Table, relation: Relation, settings: ClaimSettings, owner: string) {
    this.#database = database;
    this.#table = table;
    this.#relation = relation;
    this.#status = table.columns.get(settings.by, 'the status');
    this.#settings = settings;
    this.#selection = new Selection(database.dialect, relation);
    this.#owner = owner;
  }

  static async open<T>(database: Database, name: string, settings: ClaimSettings, owner: string): Promise<Claims<T>> {
    const claims = await TableClaims.#describe<T>(database, name, settings, owner);
    const { key, bigint, text } = database.dialect.types;
    await ensureTable(
      database,
      String(CLAIMS),
      `owner ${key} NOT NULL, token ${bigint} NOT NULL, page ${bigint} NOT NULL, target ${key} NOT NULL, expires_at ${bigint} NOT NULL, row_keys ${text} NOT NULL, PRIMARY KEY (owner, token, page)`,
      'in which pollers note the rows that they have claimed',
    );
    return claims;
  }

  /** The rows that could be claimed now. Reading them changes nothing. */
  static async readyRows<T>(database: Database, name: string, settings: ClaimSettings): Promise<OrderedRows<T>> {
    const claims = await TableClaims.#describe<T>(database, name, settings, '');
    return new KeysetRows(database, { ...claims.#relation, total: undefined }, false, claims.#is('ready'));
  }

  static async #describe<T>(
    database: Database,
    name: string,
    settings: ClaimSettings,
    owner: string,
  ): Promise<TableClaims<T>> {
    const table = await database.table(name);
    if (!rowKeyOf(table)) throw new RefusedError(`${table.label} needs a primary key for its rows to be claimed`);
    refuseUnwritable(table);
    const relation = await tableRelation(database, table, { by: undefined, key: [] });
    return new TableClaims<T>(database, table, relation, settings, owner);
  }

  async expire(): Promise<void> {
    const expired = q`target = ${this.#table.name} AND expires_at < ${this.#database.dialect.now}`;
    const { rows } = await this.#database.read(q`SELECT 1 FROM ${CLAIMS} WHERE ${expired} LIMIT 1`);
    if (rows.length > 0) await this.#end(expired, 'ready', 'FOR UPDATE SKIP LOCKED');
  }

  releaseBefore(token: number): Promise<void> {
    return this.#end(q`owner = ${this.#owner} AND token < ${token}`, 'ready', 'FOR UPDATE');
  }

  take({ token, serial }: ClaimId, max: number): Promise<MarkedRows<T>> {
    const { rows, orderBy } = this.#selection;
    const query = q`${rows} WHERE ${this.#is('ready')} ${orderBy} LIMIT ${raw(String(max))} ${locking(this.#database.dialect, 'FOR UPDATE SKIP LOCKED')}`;
    return this.#database.bookkeeping(async (session) => {
      const page = this.#selection.rowsOf<T>(await session.read(query, this.#selection.paging));
      if (page.marks.length === 0) return page;
      this.#move(session, page.marks, 'ready', 'taken');
      session.send(
        q`INSERT INTO ${CLAIMS} VALUES (${this.#owner}, ${token}, ${serial}, ${this.#table.name}, ${this.#expiry}, ${encode(page.marks)})`,
      );
      return page;
    });
  }

  renew(token: number): Promise<number[]> {
    const own = q`owner = ${this.#owner} AND token = ${token}`;
    return this.#database.bookkeeping(async (session) => {
      // Only a claim that is locked here is renewed, so none that commits meanwhile is reported as renewed.
      const { rows } = await session.read(
        q`SELECT page FROM ${CLAIMS} WHERE ${own} ${locking(this.#database.dialect)}`,
      );
      session.send(q`UPDATE ${CLAIMS} SET expires_at = ${this.#expiry} WHERE ${own}`);
      return rows.map(([serial]) => serial as number);
    });
  }

  finish({ token, serial }: ClaimId): Promise<void> {
    return this.#end(q`owner = ${this.#owner} AND token = ${token} AND page <= ${serial}`, 'done', 'FOR UPDATE');
  }

  close(): Promise<void> {
    return this.#database.close();
  }

  get #expiry(): Statement {
    return q`${this.#database.dialect.now} + ${Math.ceil(this.#settings.expiry)}`;
  }

  #end(which: Statement, status: 'ready' | 'done', lock: RowLock): Promise<void> {
    return this.#database.bookkeeping(async (session) => {
      const { rows } = await session.read(
        q`SELECT owner, token, page, row_keys FROM ${CLAIMS} WHERE ${which} ${locking(this.#database.dialect, lock)}`,
      );
      for (const [owner, token, serial, keys] of rows) {
        this.#move(session, decode(keys as string) as Mark[], 'taken', status);
        session.send(q`DELETE FROM ${CLAIMS} WHERE owner = ${owner} AND token = ${token} AND page = ${serial}`);
      }
    });
  }

  /** A row whose status someone else has set meanwhile keeps it. */
  #move(session: Session, marks: Mark[], from: 'ready' | 'taken', to: 'ready' | 'taken' | 'done'): void {
    const keys = marks.map((mark) => this.#selection.bind(mark));
    for (const rows of matching(this.#relation.order, keys))
      session.send(q`UPDATE ${this.#table.sql} SET ${this.#is(to)} WHERE ${rows} AND ${this.#is(from)}`);
  }

  #is(status: 'ready' | 'taken' | 'done'): Statement {
    return q`${this.#status.sql} = ${this.#database.dialect.bind(this.#settings[status], this.#status)}`;
  }
}
