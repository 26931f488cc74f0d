import { RecordError } from 'millrace';
import type { PoolConnection, QueryError, ResultSetHeader } from 'mysql2';
import {
  type Batch,
  IDLE_IN_TRANSACTION,
  type Isolation,
  type Recall,
  type Result,
  type Session,
  type SessionSettings,
  type Sifted,
} from '../dialect.ts';
import { PageRows, type Paging } from '../page-rows.ts';
import { namesOf, raw, type Statement } from '../statement.ts';
import { tabSeparated } from '../tab-separated.ts';
import type { Column, Table } from '../table.ts';
import { classify } from './errors.ts';
import { type Packet, Packets } from './packets.ts';
import { sift } from './sift.ts';
import { literal, resultColumnOf } from './values.ts';

/** A packet grows up to this many characters, if the server takes them. */
const PACKET_SIZE = 2 * 1024 * 1024;

/** LOAD DATA takes two more round trips than INSERT, which pays from about this many rows. */
const LOAD_ROWS = { commit: 200, batch: 24 };

/** MySQL has no timeout for idle transactions alone, so that of the connection is short while one is open. */
const IDLE = { inside: `SET wait_timeout = ${IDLE_IN_TRANSACTION / 1000}`, outside: 'SET wait_timeout = DEFAULT' };

/**
 * In bytes. A sort sees only the start of a text, by default 1,024 bytes, and pages in a wrong order would pass over rows.
 * Its buffer must hold 15 keys.
 */
const SORT = { key: 16 * 1024, buffer: 2 * 1024 * 1024 };

/** The driver's timer would fire at once if it were longer. */
const LONGEST_TIMEOUT = 2 ** 31 - 1;

/** What is known of a connection's other end. */
interface Server {
  /** The statement with which it was last set up. */
  setUp?: string;
  maxPacket: number;
  takesFiles: boolean;
}

const servers = new WeakMap<PoolConnection, Server>();

/** Sends many statements in one packet. */
export class MysqlSession implements Session {
  readonly #connection: PoolConnection;
  readonly #packets: Packets;
  readonly #server: Server;
  #isBulk = false;
  #unsent: string[] = [];
  #unsentSize = 0;
  /** Set if the last unsent statement is a LOAD DATA. */
  #load: { sql: string; file: Buffer[]; rows: number } | undefined;

  private constructor(connection: PoolConnection, timeout: number | undefined) {
    this.#connection = connection;
    this.#packets = new Packets(connection, timeout && Math.min(timeout, LONGEST_TIMEOUT));
    this.#server = servers.get(connection) ?? { maxPacket: PACKET_SIZE, takesFiles: false };
  }

  static async open(connection: PoolConnection, settings: SessionSettings): Promise<Session> {
    const session = new MysqlSession(connection, settings.statementTimeout);
    const setUp = setUpOf(settings);
    if (session.#server.setUp === setUp) return session;
    try {
      session.#add(setUp);
      const { rows } = await session.read(raw('SELECT @@max_allowed_packet, @@local_infile'));
      const [maxPacket, takesFiles] = rows[0] as [number, number];
      // A packet has a header too.
      servers.set(
        connection,
        Object.assign(session.#server, { setUp, maxPacket: maxPacket - 1024, takesFiles: takesFiles === 1 }),
      );
      return session;
    } catch (error) {
      session.release(true);
      throw error;
    }
  }

  begin(isolation: Isolation | undefined, bulkRows: number = 0): void {
    this.#isBulk = bulkRows >= LOAD_ROWS.commit;
    // This may follow a COMMIT that a failure kept from being sent, and START TRANSACTION would commit what is left open.
    this.#add('ROLLBACK');
    this.#add(IDLE.inside);
    if (isolation) this.#add(`SET TRANSACTION ISOLATION LEVEL ${isolation}`);
    this.#add('START TRANSACTION');
  }

  send(statement: Statement): void {
    this.#add(textOf(statement));
  }

  insert(table: Table, batch: Batch, onConflict?: Statement): Recall | void {
    const { columns, count } = batch;
    const sql = `LOAD DATA LOCAL INFILE 'rows' INTO TABLE ${String(table.sql)} CHARACTER SET utf8mb4 (${String(namesOf(columns))})`;
    if (this.#load?.sql !== sql) {
      // Sparse rows come in batches of a few.
      const isLarge = this.#isBulk && count >= LOAD_ROWS.batch;
      if (onConflict || !isLarge || !this.#server.takesFiles || !isLoadable(table, columns))
        return this.#insertValues(table, batch, onConflict);
      this.#add(sql);
      this.#load = { sql, file: [], rows: 0 };
    }
    const { bytes, recall } = tabSeparated(batch);
    this.#load.file.push(bytes);
    this.#load.rows += count;
    return recall;
  }

  async sift(table: Table, batch: Batch, onConflict?: Statement): Promise<Sifted[] | undefined> {
    const tuples = [...tuplesOf(batch)];
    await this.run([]);
    return sift(this.#packets, { tuples, statementOf: insertOf(table, batch, onConflict), room: this.#room });
  }

  push(): void {
    if (this.#unsent.length > 0) this.#packets.send(this.#takeUnsent());
  }

  async run(statements: readonly Statement[]): Promise<number[]> {
    for (const statement of statements) this.send(statement);
    const { counts } = await this.#packets.finish(this.#takeUnsent());
    return counts.slice(counts.length - statements.length);
  }

  async read(statement: Statement, paging?: Paging): Promise<Result> {
    const page = new PageRows(paging);
    this.send(statement);
    const { fields } = await this.#packets.finish({ ...this.#takeUnsent(), page });
    return { columns: fields.map(resultColumnOf), ...page.take() };
  }

  async commit(): Promise<void> {
    this.#add('COMMIT');
    this.#add(IDLE.outside);
    const packet = this.#takeUnsent();
    await this.#packets.finish({ ...packet, isBrief: packet.statements[0] === 'COMMIT' });
  }

  async rollback(): Promise<void> {
    this.#takeUnsent();
    await this.run([]).catch(() => {});
    await this.run([raw('ROLLBACK'), raw(IDLE.outside)]);
  }

  release(isBroken: boolean): void {
    if (isBroken) this.#packets.destroy();
    else this.#connection.release();
  }

  #insertValues(table: Table, batch: Batch, onConflict: Statement | undefined): void {
    const statementOf = insertOf(table, batch, onConflict);
    let tuples = '';
    for (const tuple of tuplesOf(batch)) {
      if (tuples !== '' && tuples.length + tuple.length > this.#room) {
        this.#add(statementOf(tuples));
        tuples = '';
      }
      tuples += tuples === '' ? tuple : `,${tuple}`;
    }
    this.#add(statementOf(tuples));
  }

  /**
   * LOAD DATA LOCAL changes or drops a bad row with only a warning. So a warning fails the transaction as a bad row does,
   * and the search for that row uses INSERT. So does all else on a connection where the statement can't be used.
   */
  async #checkLoad(outcome: Promise<ResultSetHeader>, rows: number): Promise<void> {
    const result = await outcome.catch((error: QueryError) => {
      if (!error.sqlState || classify(error) !== 'fatal') throw error;
      this.#server.takesFiles = false;
    });
    if (result?.warningStatus !== 0 || result.affectedRows !== rows)
      throw new RecordError('LOAD DATA did not take all rows as they are');
  }

  /** How many characters are sure to fit a packet. UTF-8 takes up to three bytes for each. */
  get #room(): number {
    return Math.min(PACKET_SIZE, this.#server.maxPacket / 4);
  }

  #add(sql: string): void {
    if (sql.length > this.#room && Buffer.byteLength(sql) > this.#server.maxPacket)
      throw new RecordError(
        `it takes ${Buffer.byteLength(sql)} bytes as SQL, more than the server's max_allowed_packet`,
      );
    if (this.#load || this.#unsentSize + sql.length > this.#room) this.push();
    this.#unsent.push(sql);
    this.#unsentSize += sql.length + 1;
  }

  #takeUnsent(): Packet {
    const statements = this.#unsent;
    const load = this.#load;
    this.#unsent = [];
    this.#unsentSize = 0;
    this.#load = undefined;
    if (!load) return { statements };
    return {
      statements,
      load: { file: Buffer.concat(load.file), judge: (outcome) => this.#checkLoad(outcome, load.rows) },
    };
  }
}

function* tuplesOf({ columns: { length: width }, values, count }: Batch): Generator<string> {
  for (let first = 0; first < count * width; first += width) {
    let tuple = `(${literal(values[first])}`;
    for (let at = 1; at < width; at++) tuple += `,${literal(values[first + at])}`;
    yield `${tuple})`;
  }
}

function insertOf(table: Table, { columns }: Batch, onConflict: Statement | undefined): (tuples: string) => string {
  const start = `INSERT INTO ${String(table.sql)} (${String(namesOf(columns))}) VALUES `;
  const end = onConflict ? ` ${String(onConflict)}` : '';
  return (tuples) => start + tuples + end;
}

/** Text must say all about each value. A counter is left to INSERT too, because LOAD DATA passes over numbers. */
function isLoadable({ isView, columns: { all } }: Table, columns: Column[]): boolean {
  return (
    !isView &&
    columns.every(({ kind, type }) => kind !== 'other' || type === 'date' || type === 'time') &&
    all.every((column) => column.filledBy !== 'counter' || columns.includes(column))
  );
}

function textOf({ parts, values }: Statement): string {
  return parts.reduce((sql, part, at) => sql + literal(values[at - 1]) + part);
}

/** Strict, so that a value which doesn't fit is an error and not changed. The comments are for MariaDB and for MySQL. */
function setUpOf({ lockTimeout, statementTimeout }: SessionSettings): string {
  const lockSeconds = Math.min(31_536_000, Math.ceil(lockTimeout / 1000));
  const milliseconds = statementTimeout && Math.min(Math.ceil(statementTimeout), LONGEST_TIMEOUT);
  const seconds = milliseconds && milliseconds / 1000;
  // A server may pass over the character set that a client asks for, or change it by `init_connect`.
  return `SET NAMES utf8mb4 COLLATE utf8mb4_general_ci, completion_type = 'NO_CHAIN', sql_select_limit = ${2n ** 64n - 1n},
    sql_mode = concat(replace(replace(@@sql_mode, 'NO_BACKSLASH_ESCAPES', ''), 'EMPTY_STRING_IS_NULL', ''),
    ',STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'), time_zone = '+00:00', autocommit = 1, sql_notes = 0,
    default_storage_engine = InnoDB, max_sort_length = CAST(greatest(@@max_sort_length, ${SORT.key}) AS UNSIGNED),
    sort_buffer_size = CAST(greatest(@@sort_buffer_size, ${SORT.buffer}) AS UNSIGNED),
    innodb_lock_wait_timeout = ${lockSeconds}, lock_wait_timeout = ${lockSeconds}, net_read_timeout = ${IDLE_IN_TRANSACTION / 1000}
    /*M! , max_statement_time = ${seconds ?? 'DEFAULT'} */ /*!50708 , max_execution_time = ${milliseconds ?? 'DEFAULT'} */`;
}
