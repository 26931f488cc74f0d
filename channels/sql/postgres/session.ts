import { loadPostgres } from 'millrace/kit';
import type { PoolClient } from 'pg';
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
import { doubleQuote } from '../standard-sql.ts';
import { list, NOTHING, q, raw, type Statement } from '../statement.ts';
import { looseColumn, type Table } from '../table.ts';
import { CopyIn } from './copy-in.ts';
import { insertArrays } from './insert-arrays.ts';
import { Pipeline } from './pipeline.ts';
import { SIFTED, siftedOf, siftStatements } from './sift.ts';
import { heldBy, PARSERS } from './values.ts';

const { isDirect } = await loadPostgres();

const COMMIT = raw('COMMIT');
const ROLLBACK = raw('ROLLBACK');

/** A connection that fails between statements reports that with the next one. */
const ignore = (): void => {};

/** For each connection, whether it leads to a pooler. */
const pooled = new WeakMap<PoolClient, boolean>();

export class PostgresSession implements Session {
  readonly #client: PoolClient;
  readonly #settings: SessionSettings;
  #pipeline: Pipeline | undefined;
  #isInTransaction = false;
  #copies = new CopyIn(undefined);

  private constructor(client: PoolClient, settings: SessionSettings) {
    this.#client = client.on('error', ignore);
    this.#settings = settings;
  }

  static async open(client: PoolClient, settings: SessionSettings): Promise<PostgresSession> {
    const session = new PostgresSession(client, settings);
    if (pooled.has(client)) return session;
    try {
      const valueOf = async (query: string): Promise<unknown> => (await session.read(raw(query))).rows[0]![0];
      pooled.set(client, !(await isDirect(client, valueOf)));
      return session;
    } catch (error) {
      session.release(true);
      throw error;
    }
  }

  get isPooled(): boolean {
    return pooled.get(this.#client)!;
  }

  begin(isolation: Isolation | undefined, bulkRows?: number): void {
    this.#copies = new CopyIn(bulkRows);
    this.#isInTransaction = true;
    this.send(raw(isolation ? `BEGIN ISOLATION LEVEL ${isolation}` : 'BEGIN'));
    this.send(setUp(this.#settings));
  }

  send(statement: Statement): void {
    this.#open().execute(statement);
  }

  insert(table: Table, batch: Batch, onConflict?: Statement): Recall | void {
    if (onConflict || table.needsPlainInserts) return this.send(insertArrays(table, batch, onConflict ?? NOTHING));
    return this.#copies.add(this.#open(), table, batch);
  }

  async sift(table: Table, batch: Batch, onConflict?: Statement): Promise<Sifted[]> {
    for (const statement of siftStatements(table, batch, onConflict ?? NOTHING)) this.send(statement);
    const { rows } = await this.read(SIFTED);
    return siftedOf(rows[0]![0] as string, !onConflict && !table.needsPlainInserts);
  }

  async run(statements: readonly Statement[]): Promise<number[]> {
    for (const statement of statements) this.send(statement);
    const counts = (await this.#finish())?.counts ?? [];
    return counts.slice(counts.length - statements.length);
  }

  async read(statement: Statement, paging?: Paging): Promise<Result> {
    const page = new PageRows(paging);
    if (paging?.columns)
      this.#open().copyOut(
        statement,
        page,
        paging.columns.map(({ parse }) => parse),
      );
    else this.#open().execute(statement, page);
    const { fields } = (await this.#finish())!;
    const columns = fields.map(({ name, dataTypeID }) => ({
      ...looseColumn(name, { quote: doubleQuote }),
      parse: PARSERS.get(dataTypeID),
      holds: heldBy(dataTypeID),
    }));
    return { columns, ...page.take() };
  }

  push(): void {
    this.#pipeline?.push();
  }

  async commit(): Promise<void> {
    const { typeCheck } = this.#copies;
    if (typeCheck) this.send(typeCheck);
    await this.#end(COMMIT);
  }

  async rollback(): Promise<void> {
    await this.#finish().catch(ignore);
    await this.#end(ROLLBACK);
  }

  release(isBroken: boolean): void {
    if (!isBroken) this.#client.off('error', ignore);
    this.#client.release(isBroken);
  }

  #open(): Pipeline {
    if (this.#pipeline) return this.#pipeline;
    this.#pipeline = new Pipeline(this.#client);
    // Up to its Sync, a pipeline is a transaction of its own.
    if (!this.#isInTransaction) this.#pipeline.execute(setUp(this.#settings));
    return this.#pipeline;
  }

  #end(statement: Statement): Promise<unknown> {
    (this.#pipeline ??= new Pipeline(this.#client)).execute(statement);
    this.#isInTransaction = false;
    const finished = this.#finish();
    this.#copies = new CopyIn(undefined);
    return finished;
  }

  async #finish(): Promise<Pipeline | undefined> {
    const pipeline = this.#pipeline;
    const copies = this.#copies;
    this.#pipeline = undefined;
    await pipeline?.finish().catch((error: unknown) => Promise.reject(copies.explain(error)));
    return pipeline;
  }
}

/** Settings that last for one transaction, so that they also hold behind a pooler, and leak to nobody. */
function setUp({ lockTimeout, statementTimeout }: SessionSettings): Statement {
  const milliseconds = (time: number): string => String(Math.min(2 ** 31 - 1, Math.ceil(time)));
  const settings = {
    datestyle: 'ISO',
    // Only this style means the same to a server that has another.
    intervalstyle: 'postgres',
    bytea_output: 'hex',
    extra_float_digits: '3',
    synchronous_commit: raw("replace(current_setting('synchronous_commit'), 'off', 'on')"),
    idle_in_transaction_session_timeout: milliseconds(IDLE_IN_TRANSACTION),
    lock_timeout: milliseconds(lockTimeout),
    ...(statementTimeout !== undefined && { statement_timeout: milliseconds(statementTimeout) }),
  };
  return q`SELECT ${list(Object.entries(settings).map(([name, value]) => q`set_config(${name}, ${value}, true)`))}`;
}
