import type { StoredColumns } from 'millrace';
import type { OrderedRows } from '../database/ordered-rows.ts';
import type { Database } from './database.ts';
import type { Paging, Parser } from './page-rows.ts';
import { NOTHING, raw, type Statement } from './statement.ts';
import type { Column, Table, TableFacts } from './table.ts';

export type Isolation = 'read committed' | 'repeatable read' | 'serializable';

/** A `conflict` is a deadlock, or another clash after which the same transaction may well succeed. */
export type ErrorClass = 'row' | 'conflict' | 'outage' | 'fatal';

/** A paused process loses its transaction after this many milliseconds, which is less than a lease. */
export const IDLE_IN_TRANSACTION = 10_000;

export const CONNECT_TIMEOUT = 10_000;

/** All that differs between databases. */
export interface Dialect {
  readonly quote: (identifier: string) => string;
  /** What it keeps of a name, if it cuts long ones short instead of refusing them. */
  readonly keptOf?: (identifier: string) => string;
  /** Matches the quotes and line comments of its SQL, in which a colon is only text. */
  readonly quoted: RegExp;
  /** Whether a dot in a table's name parts it from its schema. */
  readonly hasSchemas: boolean;
  /** The types of a table that is created. `key` is text in a primary key, and `any` is for when nothing is known. */
  readonly types: Record<StoredColumns[string] | 'key' | 'any', string>;
  /** Milliseconds since 1970, by the database's clock. */
  readonly now: Statement;
  /** A server locks rows, and can end a stalled transaction. SQLite locks the whole file, and works in this process. */
  readonly isServer: boolean;
  /** Whether an index serves `(a, b) > (?, ?)`. */
  readonly comparesRows: boolean;
  /** Whether one statement may upsert a row twice, and whether it matches by any unique index instead of by the key. */
  readonly upserts: { twice: boolean; byAnyIndex: boolean };

  openPool(url: string, size: number): Pool;
  classify(error: Error): ErrorClass;
  explain(error: Error): string;

  /**
   * What to send so that the column holds the value whole. Throws `RecordError` if it can't. With
   * `isInserted`, it won't be compared with anything.
   */
  readonly bind: (value: unknown, column: Column, isInserted?: boolean) => unknown;
  describe(session: Session, name: TableName, mayBeCreated: boolean): Promise<TableFacts | undefined>;
  /** What follows an INSERT to make it an upsert. With `newerBy`, a row that has a higher value there is left alone. */
  onConflict(key: Column[], updated: Column[], newerBy?: Column): Statement;
  /** Creates an empty table that refuses the rows which this one would, as far as its own rows decide that. */
  createLike(session: Session, table: Table, name: string): Promise<void>;
  /** Selects the names of the tables whose rows change when this one's are deleted. */
  cascadesFrom(name: TableName): Statement;

  /** Ends the transactions that have locked the rows which a query selects, where the idle timeout doesn't. */
  evict?(from: Statement): Statement;
  /** Has constraints that wait for the commit checked now. It fails if they are broken, or gives a row for each breach. */
  checkDeferred?(table: Table): Statement;
  /** Wraps the rows of a table whose `rowKey` may change. */
  guardRowKey?<T>(rows: OrderedRows<T>, table: Table, database: Database): OrderedRows<T>;
}

export type RowLock = 'FOR UPDATE' | 'FOR UPDATE SKIP LOCKED';

/** What ends a SELECT that locks its rows. A transaction of SQLite has locked them all already. */
export function locking({ isServer }: Dialect, lock: RowLock = 'FOR UPDATE'): Statement {
  return isServer ? raw(lock) : NOTHING;
}

export interface TableName {
  schema: string | undefined;
  name: string;
  sql: Statement;
}

export interface SessionSettings {
  lockTimeout: number;
  statementTimeout: number | undefined;
  /** Whether a database that is a file may be created. */
  create: boolean;
}

export interface Pool {
  /** `bulk` are the rows that the session is about to insert. It may blank them as `Writer.commit` may. */
  acquire(settings: SessionSettings, bulk: unknown[] | undefined): Promise<Session>;
  close(): Promise<void>;
}

/** Bound values of `count` rows, one row after another. The list is used again for the next batch. */
export interface Batch {
  columns: Column[];
  values: unknown[];
  count: number;
  /** Set if the values are those of rows with just these fields, unchanged, so that the rows could be made again. */
  fields?: string[] | undefined;
}

/** A row that the database has refused. With no `error`, inserting it alone tells why. */
export interface Sifted {
  index: number;
  error: Error | undefined;
}

/** Gives a batch's values again, from what was sent. */
export type Recall = () => unknown[];

/** A batch as a server's bulk route takes it. */
export interface EncodedBatch {
  bytes: Buffer;
  rowEnds: Uint32Array;
  recall: Recall | undefined;
}

export interface ResultColumn extends Column {
  /** Selects its value exactly, if what a plain SELECT gives can't be compared with it. */
  exact?: Statement | undefined;
  parse?: Parser | undefined;
  /** What it holds, if the database keeps to that. */
  holds?: StoredColumns[string];
}

export interface Result {
  columns: ResultColumn[];
  rows: unknown[][];
  bytes: number;
}

/**
 * One connection. Calls that return nothing don't wait for the database, so a whole transaction can be one round trip.
 * When a statement fails, those after it are passed over until a call that waits has reported the failure.
 */
export interface Session {
  /** `bulkRows` says that it will insert that many rows, and need not tell which is bad. */
  begin(isolation: Isolation | undefined, bulkRows?: number): void;
  send(statement: Statement): void;
  /** By the fastest route that keeps the database's checks. */
  insert(table: Table, batch: Batch, onConflict?: Statement): Recall | void;
  /**
   * Inserts the rows that the database takes, as if one by one, and names the others. Undefined if it can't for this table:
   * what it has done must then be undone.
   */
  sift?(table: Table, batch: Batch, onConflict?: Statement): Promise<Sifted[] | undefined>;
  /** Has the database start on all that is not sent yet. With it, a transaction may begin while `commit` waits. */
  push?(): void;
  /** A pooler takes the server away when a commit is answered, so no transaction may begin before that. */
  readonly isPooled?: boolean;
  /** Resolves with how many rows each statement matched or gave. */
  run(statements: readonly Statement[]): Promise<number[]>;
  read(statement: Statement, paging?: Paging): Promise<Result>;
  commit(): Promise<void>;
  /** Set if `commit` doesn't wait for the disk. It is called after `release`, so that others can share the wait. */
  synced?(): Promise<void>;
  rollback(): Promise<void>;
  /** True if a failed statement has taken back the whole transaction, its savepoints included. */
  readonly hasRolledBack?: boolean;
  /** A broken session's connection is closed, which fails the call that waits. */
  release(isBroken: boolean): void;
}
