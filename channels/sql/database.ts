import { setTimeout } from 'node:timers/promises';
import { type ChannelContext, FatalError, OutageError, RecordError } from 'millrace';
import { backoffDelay, kindOf, messageOf } from 'millrace/kit';
import { type Borrowed, Shared } from '../database/shared.ts';
import type { Address } from './address.ts';
import type { Dialect, ErrorClass, Isolation, Pool, Result, Session, TableName } from './dialect.ts';
import { LongCall } from './long-call.ts';
import type { Paging } from './page-rows.ts';
import { raw, type Statement } from './statement.ts';
import { Columns, type Table } from './table.ts';

export interface DatabaseSettings {
  address: Address;
  poolSize: number;
  isolation: Isolation | undefined;
  lockTimeout: number;
  statementTimeout: number | undefined;
  keepOpen: number | undefined;
}

interface Opening {
  signal?: AbortSignal;
  log?: ChannelContext['log'];
  create?: boolean;
}

interface TransactionOptions<T> {
  isolation?: Isolation;
  bulk?: unknown[] | undefined;
  /** Whether it matters only to this host's processes, which a power cut would end too. Only SQLite makes use of that. */
  isFleeting?: ((result: T) => boolean) | undefined;
}

/** Conflicts are tried again at once for this long, and are then an outage. */
const RETRY = { total: 3000, initial: 10, max: 200 };

const pools = new Shared<Pool>();

/** A channel's share in the pool of a database. Its calls class their errors, and try again after a conflict. */
export class Database {
  readonly dialect: Dialect;
  readonly location: string;
  readonly isolation: Isolation | undefined;
  readonly #settings: DatabaseSettings;
  readonly #create: boolean;
  readonly #signal: AbortSignal | undefined;
  readonly #pool: Borrowed<Pool>;
  readonly #log: Opening['log'];
  readonly #busy = new Map<Session, LongCall | undefined>();
  #isClosed = false;

  private constructor(dialect: Dialect, settings: DatabaseSettings, { signal, log, create = false }: Opening) {
    const { url, location } = settings.address;
    this.dialect = dialect;
    this.location = location;
    this.isolation = settings.isolation;
    this.#settings = settings;
    this.#create = create;
    this.#signal = signal;
    this.#log = log;
    this.#pool = pools.borrow(url, () => dialect.openPool(url, settings.poolSize), settings.keepOpen);
    signal?.addEventListener('abort', this.#onAbort);
  }

  /** Opens it for `start`, and closes it if that fails. It also closes when the signal fires. */
  static async open<T>(
    settings: DatabaseSettings,
    opening: Opening,
    start: (database: Database) => Promise<T>,
  ): Promise<T> {
    const dialect = await settings.address.loadDialect();
    opening.signal?.throwIfAborted();
    const database = new Database(dialect, settings, opening);
    try {
      return await start(database);
    } catch (error) {
      await database.close();
      throw error;
    }
  }

  /** Runs work that leaves nothing behind when it fails. Outside `transaction`, no row is ever to blame. */
  use<T>(work: (session: Session) => Promise<T>): Promise<T> {
    return this.#retrying(work, undefined).catch(this.#blameNoRow);
  }

  read(statement: Statement, paging?: Paging): Promise<Result> {
    return this.use((session) => session.read(statement, paging));
  }

  /** Rejects with a `RecordError` if the database refuses a row. See `Pool.acquire` for `bulk`. */
  async transaction<T>(
    work: (session: Session) => Promise<T>,
    { isolation = this.isolation, bulk, isFleeting }: TransactionOptions<T> = {},
  ): Promise<T> {
    const [result, committed] = await this.#retrying(async (session) => {
      session.begin(isolation, bulk?.length);
      const made = await work(session);
      await session.commit();
      return [made, session] as const;
    }, bulk);
    if (!isFleeting?.(result))
      await committed.synced?.().catch((error: unknown) => Promise.reject(this.classed(error)));
    return result;
  }

  /** A transaction on Millrace's own records, in which each statement sees all that has committed. */
  bookkeeping<T>(work: (session: Session) => Promise<T>, isFleeting?: (result: T) => boolean): Promise<T> {
    return this.transaction(work, { isolation: 'read committed', isFleeting }).catch(this.#blameNoRow);
  }

  nameOf(given: string): TableName {
    const { quote, hasSchemas } = this.dialect;
    const dot = hasSchemas ? given.indexOf('.') : -1;
    const schema = dot === -1 ? undefined : given.slice(0, dot);
    const name = given.slice(dot + 1);
    return { schema, name, sql: raw(schema === undefined ? quote(name) : `${quote(schema)}.${quote(name)}`) };
  }

  /** With `mayBeCreated`, the columns' types may be guesses from a job's first rows. */
  async describe(name: string, mayBeCreated: boolean = false): Promise<Table | undefined> {
    const tableName = this.nameOf(name);
    const facts = await this.use((session) => this.dialect.describe(session, tableName, mayBeCreated));
    const label = `the table ${name} of ${this.location}`;
    return (
      facts &&
      Object.assign({}, facts, {
        name,
        label,
        sql: tableName.sql,
        columns: new Columns(label, facts.columns, this.dialect),
      })
    );
  }

  async table(name: string, advice: string = ''): Promise<Table> {
    const table = await this.describe(name);
    if (!table) throw new FatalError(`there is no table ${name} in ${this.location}${advice}`);
    return table;
  }

  /** The error as a `RecordError`, if a row is to blame for it. */
  asRowFault(error: unknown): RecordError | undefined {
    if (error instanceof RecordError) return error;
    return this.#classOf(error) === 'row'
      ? new RecordError(this.dialect.explain(error as Error), { cause: error })
      : undefined;
  }

  failure(error: unknown): FatalError {
    return new FatalError(`the database ${this.location} failed: ${this.#explain(error)}`, { cause: error });
  }

  /** Calls that are under way fail. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#signal?.removeEventListener('abort', this.#onAbort);
    for (const session of this.#busy.keys()) this.#release(session, true);
    await this.#pool.giveBack();
  }

  readonly #blameNoRow = (error: unknown): never => {
    throw error instanceof RecordError ? this.failure(error) : error;
  };

  readonly #onAbort = (): void => void this.close().catch(() => {});

  /** A session to keep across calls. Its errors are the driver's: see `classed`. */
  async hold(bulk?: unknown[]): Promise<Session> {
    const { lockTimeout, statementTimeout } = this.#settings;
    this.#refuseIfClosed();
    const session = await this.#pool.value.acquire({ lockTimeout, statementTimeout, create: this.#create }, bulk);
    this.#busy.set(session, undefined);
    this.renew(session);
    if (this.#isClosed) this.#release(session, true);
    this.#refuseIfClosed();
    return session;
  }

  /** Says that a session which is held has begun another call. */
  renew(session: Session): void {
    if (!this.#busy.has(session)) return;
    this.#busy.get(session)?.end();
    this.#busy.set(session, this.#log && new LongCall(this.location, this.#log));
  }

  giveBack(session: Session): void {
    this.#release(session, false);
  }

  /** Gives a session back whose transaction has failed, or is not wanted. */
  async abandon(session: Session, error?: unknown): Promise<void> {
    // After a failover the same address may lead to another server, so such a connection is not used again.
    const isBroken = !this.#busy.has(session) || (error !== undefined && this.#classOf(error) === 'outage');
    const hasRolledBack =
      !isBroken &&
      (await session.rollback().then(
        () => true,
        () => false,
      ));
    this.#release(session, !hasRolledBack);
  }

  /** Whether the error of a transaction leaves no doubt that it has not committed, and another try may succeed. */
  isWorthRetrying(error: unknown): boolean {
    return this.asRowFault(error) !== undefined || this.#classOf(error) === 'conflict';
  }

  /** A driver's error as one of Millrace's. */
  classed(error: unknown): unknown {
    const kind = this.#classOf(error);
    if (this.#signal?.aborted) return this.#signal.reason;
    if (kind === undefined) return error;
    if (kind === 'row' || kind === 'fatal') return this.asRowFault(error) ?? this.failure(error);
    return new OutageError(`the database ${this.location} is not available: ${this.#explain(error)}`);
  }

  async #retrying<T>(work: (session: Session) => Promise<T>, bulk: unknown[] | undefined): Promise<T> {
    for (let tries = 1, since = performance.now(); ; tries++) {
      let session: Session | undefined;
      try {
        const result = await work((session = await this.hold(bulk)));
        this.giveBack(session);
        return result;
      } catch (error) {
        if (session) await this.abandon(session, error);
        if (this.#classOf(error) !== 'conflict' || performance.now() - since > RETRY.total) throw this.classed(error);
      }
      await setTimeout(backoffDelay(tries, RETRY));
    }
  }

  #release(session: Session, isBroken: boolean): void {
    this.#busy.get(session)?.end();
    if (this.#busy.delete(session)) session.release(isBroken);
  }

  #refuseIfClosed(): void {
    if (this.#isClosed) throw new FatalError(`the connection to ${this.location} has been closed`);
  }

  /** Undefined for an error of Millrace's, which has its class already. */
  #classOf(error: unknown): ErrorClass | undefined {
    if (!(error instanceof Error)) return 'fatal';
    if ('kind' in error && kindOf(error)) return undefined;
    return kindOf(error) === 'outage' ? 'outage' : this.dialect.classify(error);
  }

  #explain(error: unknown): string {
    return (error instanceof Error && !kindOf(error) && this.dialect.explain(error)) || messageOf(error);
  }
}
