import { FatalError } from 'millrace';
import type { SqliteLogSync } from 'millrace/kit';
import type { Batch, Result, Session, Sifted } from '../dialect.ts';
import { PageRows, type Paging } from '../page-rows.ts';
import { doubleQuote } from '../standard-sql.ts';
import { raw, type Statement } from '../statement.ts';
import { looseColumn, type Table } from '../table.ts';
import { wholeNumberOf } from '../values.ts';
import type { Connection } from './connection.ts';
import { insertsOf } from './inserts.ts';
import type { Lists } from './packed-values.ts';
import { sift } from './sift.ts';

/** A transaction that starts by reading would fail at its first write without waiting for the lock. */
export const BEGIN = raw('BEGIN IMMEDIATE');
export const COMMIT = raw('COMMIT');

export const released = (): FatalError => new FatalError('the connection has been closed');

const narrow = (cell: unknown): unknown => (typeof cell === 'bigint' ? wholeNumberOf(cell) : cell);

export class SqliteSession implements Session {
  readonly #onRelease: () => void;
  readonly #log: SqliteLogSync | undefined;
  #hasBegun = false;
  #held: Connection | undefined;

  /** With a `log`, its transactions leave their sync to that, which doesn't block the event loop. */
  constructor(connection: Connection, log: SqliteLogSync | undefined, onRelease: () => void) {
    this.#log = log;
    this.#held = connection;
    this.#onRelease = onRelease;
  }

  get hasRolledBack(): boolean {
    return !this.#connection.db.inTransaction;
  }

  begin(): void {
    this.#connection.leaveSync(this.#log !== undefined);
    this.#hasBegun = true;
    this.send(BEGIN);
  }

  send(statement: Statement): void {
    this.#syncUnlessBegun();
    this.#connection.send(String(statement), [statement.values]);
  }

  insert(table: Table, batch: Batch, onConflict?: Statement): void {
    this.#syncUnlessBegun();
    for (const [sql, lists] of insertsOf(table, batch, onConflict)) this.#connection.send(sql, each(lists));
  }

  async sift(table: Table, batch: Batch, onConflict?: Statement): Promise<Sifted[] | undefined> {
    return sift(this.#connection, table, batch, onConflict);
  }

  async run(statements: readonly Statement[]): Promise<number[]> {
    this.#syncUnlessBegun();
    this.#connection.check();
    return statements.map((statement) => this.#connection.count(String(statement), statement.values));
  }

  async read(statement: Statement, paging?: Paging): Promise<Result> {
    this.#connection.check();
    const prepared = this.#connection.prepare(String(statement)).raw().safeIntegers();
    if (!prepared.readonly) this.#syncUnlessBegun();
    const page = new PageRows(paging);
    let parsers: (typeof narrow)[] | undefined;
    for (const cells of prepared.iterate(...statement.values) as Iterable<unknown[]>) {
      page.add(cells, (parsers ??= cells.map(() => narrow)));
      if (page.isFull) break;
    }
    // Asked for only now, because running a statement prepares it anew if the table has been altered.
    const columns = prepared.columns().map(({ name }) => looseColumn(name, { quote: doubleQuote }));
    return { columns, ...page.take() };
  }

  async commit(): Promise<void> {
    await this.run([COMMIT]);
  }

  async synced(): Promise<void> {
    await this.#log?.synced();
  }

  /** What `load` makes of the schema, which is kept until that changes. */
  async ofSchema<T>(name: string, load: () => Promise<T>): Promise<T> {
    const { schema } = this.#connection;
    const version = this.#connection.prepare('PRAGMA main.schema_version').pluck().get();
    // A change that is rolled back gives its version to the next.
    if (this.#connection.db.inTransaction) return load();
    if (version !== schema.version) schema.known.clear();
    schema.version = version;
    if (!schema.known.has(name)) schema.known.set(name, await load());
    return schema.known.get(name) as T;
  }

  async rollback(): Promise<void> {
    this.#connection.rollback();
  }

  /** The connection is shared, so a broken session gives up its transaction instead of closing it. */
  release(isBroken: boolean): void {
    try {
      if (isBroken) this.#connection.rollback();
    } finally {
      this.#held = undefined;
      this.#onRelease();
    }
  }

  /** Nobody asks for the sync of a statement outside a transaction, so SQLite must make it. */
  #syncUnlessBegun(): void {
    if (!this.#hasBegun) this.#connection.leaveSync(false);
  }

  get #connection(): Connection {
    if (!this.#held) throw released();
    return this.#held;
  }
}

function* each({ values, start, end, width }: Lists): Generator<unknown[]> {
  for (let first = start; first < end; first += width) yield values.slice(first, first + width);
}
