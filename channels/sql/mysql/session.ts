import { RecordError } from 'millrace';
import type { FieldPacket, PoolConnection, ResultSetHeader } from 'mysql2';
import {
  type Batch,
  IDLE_IN_TRANSACTION,
  type Isolation,
  type Result,
  type Session,
  type SessionSettings,
} from '../dialect.ts';
import { PageRows, type Parser } from '../page-rows.ts';
import { namesOf, raw, type Statement } from '../statement.ts';
import type { Table } from '../table.ts';
import { literal, parserOf, resultColumnOf } from './values.ts';

/** A packet grows up to this many characters, if the server takes them. */
const PACKET_SIZE = 2 * 1024 * 1024;

/** MySQL has no timeout for idle transactions alone, so that of the connection is short while one is open. */
const IDLE = { inside: `SET wait_timeout = ${IDLE_IN_TRANSACTION / 1000}`, outside: 'SET wait_timeout = DEFAULT' };

/** How each connection has been set up. */
const setUps = new WeakMap<PoolConnection, { sql: string; maxPacket: number }>();

interface Reply {
  counts: number[];
  fields: FieldPacket[];
}

/**
 * Sends many statements in one packet, where the server stops at the first that fails. A packet is sent only when the one
 * before it has succeeded, because after a deadlock the transaction is gone.
 */
export class MysqlSession implements Session {
  readonly #connection: PoolConnection;
  readonly #timeout: number | undefined;
  #maxPacket = PACKET_SIZE;
  #unsent: string[] = [];
  #unsentSize = 0;
  #sending: Promise<Reply> = Promise.resolve({ counts: [], fields: [] });
  #breakOff: ((error: Error) => void) | undefined;

  private constructor(connection: PoolConnection, timeout: number | undefined) {
    this.#connection = connection;
    this.#timeout = timeout;
  }

  static async open(connection: PoolConnection, settings: SessionSettings): Promise<Session> {
    const session = new MysqlSession(connection, settings.statementTimeout);
    const sql = setUpOf(settings);
    try {
      if (setUps.get(connection)?.sql !== sql) {
        session.#add(sql);
        const { rows } = await session.read(raw('SELECT @@max_allowed_packet'));
        setUps.set(connection, { sql, maxPacket: rows[0]![0] as number });
      }
    } catch (error) {
      session.release(true);
      throw error;
    }
    // Room for the packet's own header.
    session.#maxPacket = setUps.get(connection)!.maxPacket - 1024;
    return session;
  }

  begin(isolation: Isolation | undefined): void {
    this.#add(IDLE.inside);
    if (isolation) this.#add(`SET TRANSACTION ISOLATION LEVEL ${isolation}`);
    this.#add('START TRANSACTION');
  }

  send(statement: Statement): void {
    this.#add(textOf(statement));
  }

  insert(table: Table, { columns, values, count }: Batch, onConflict?: Statement): void {
    const { length: width } = columns;
    const start = `INSERT INTO ${String(table.sql)} (${String(namesOf(columns))}) VALUES `;
    const end = onConflict ? ` ${String(onConflict)}` : '';
    let tuples = '';
    for (let first = 0; first < count * width; first += width) {
      let tuple = `(${literal(values[first])}`;
      for (let at = 1; at < width; at++) tuple += `,${literal(values[first + at])}`;
      if (tuples !== '' && tuples.length + tuple.length > this.#room) {
        this.#add(start + tuples + end);
        tuples = '';
      }
      tuples += tuples === '' ? `${tuple})` : `,${tuple})`;
    }
    this.#add(start + tuples + end);
  }

  async run(statements: readonly Statement[]): Promise<number[]> {
    for (const statement of statements) this.send(statement);
    const { counts } = await this.#finish();
    return counts.slice(counts.length - statements.length);
  }

  async read(statement: Statement, maxBytes?: number): Promise<Result> {
    const page = new PageRows(maxBytes);
    this.send(statement);
    const { fields } = await this.#finish(page);
    return { columns: fields.map(resultColumnOf), rows: page.rows, bytes: page.bytes };
  }

  async commit(): Promise<void> {
    await this.run([raw('COMMIT'), raw(IDLE.outside)]);
  }

  async rollback(): Promise<void> {
    this.#unsent = [];
    await this.#finish().catch(() => {});
    await this.run([raw('ROLLBACK'), raw(IDLE.outside)]);
  }

  release(isBroken: boolean): void {
    if (!isBroken) return this.#connection.release();
    this.#connection.destroy();
    // The driver says nothing more of a connection that it has been told to destroy.
    const error = Object.assign(new Error('the connection has been closed'), { fatal: true });
    this.#breakOff?.(error);
    this.#query = () => Promise.reject(error);
  }

  /** How many characters are sure to fit a packet. UTF-8 takes up to three bytes for each. */
  get #room(): number {
    return Math.min(PACKET_SIZE, this.#maxPacket / 4);
  }

  #add(sql: string): void {
    if (sql.length > this.#room && Buffer.byteLength(sql) > this.#maxPacket)
      throw new RecordError(
        `it takes ${Buffer.byteLength(sql)} bytes as SQL, more than the server's max_allowed_packet`,
      );
    if (this.#unsentSize + sql.length > this.#room) this.#flush();
    this.#unsent.push(sql);
    this.#unsentSize += sql.length + 1;
  }

  #flush(page?: PageRows): void {
    const sql = this.#unsent.splice(0).join(';');
    this.#unsentSize = 0;
    if (sql === '') return;
    this.#sending = this.#sending.then((reply) => this.#query(sql, reply, page));
    // It is reported by `finish`.
    this.#sending.catch(() => {});
  }

  #finish(page?: PageRows): Promise<Reply> {
    this.#flush(page);
    const sending = this.#sending;
    this.#sending = Promise.resolve({ counts: [], fields: [] });
    return sending;
  }

  #query = (sql: string, reply: Reply, page: PageRows | undefined): Promise<Reply> =>
    new Promise<Reply>((resolve, reject) => {
      const { counts } = reply;
      let parsers: (Parser | undefined)[] = [];
      this.#breakOff = reject;
      this.#connection.once('error', reject);
      this.#connection
        .query({ sql, rowsAsArray: true, ...(this.#timeout !== undefined && { timeout: this.#timeout }) })
        .on('fields', (fields: FieldPacket[] | undefined) => {
          counts.push(0);
          if (fields) parsers = (reply.fields = fields).map(parserOf);
        })
        .on('result', (result: unknown[] | ResultSetHeader) => {
          if (!Array.isArray(result)) return void (counts[counts.length - 1] = result.affectedRows);
          counts[counts.length - 1]!++;
          try {
            page?.add(result, parsers);
          } catch (error) {
            reject(error as Error);
          }
        })
        .on('error', reject)
        .on('end', () => resolve(reply));
    }).finally(() => this.#connection.off('error', this.#breakOff!));
}

function textOf({ parts, values }: Statement): string {
  return parts.reduce((sql, part, at) => sql + literal(values[at - 1]) + part);
}

/** Strict, so that a value which doesn't fit is an error and not changed. The comments are for MariaDB and for MySQL. */
function setUpOf({ lockTimeout, statementTimeout }: SessionSettings): string {
  const lockSeconds = Math.min(31_536_000, Math.ceil(lockTimeout / 1000));
  const [seconds, milliseconds] = statementTimeout ? [statementTimeout / 1000, Math.ceil(statementTimeout)] : [];
  return `SET sql_mode = concat(replace(replace(@@sql_mode, 'NO_BACKSLASH_ESCAPES', ''), 'EMPTY_STRING_IS_NULL', ''),
    ',STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'), time_zone = '+00:00', autocommit = 1,
    innodb_lock_wait_timeout = ${lockSeconds}, lock_wait_timeout = ${lockSeconds}, net_read_timeout = ${IDLE_IN_TRANSACTION / 1000}
    /*M! , max_statement_time = ${seconds ?? 'DEFAULT'} */ /*!50708 , max_execution_time = ${milliseconds ?? 'DEFAULT'} */`;
}
