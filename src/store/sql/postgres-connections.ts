import { setTimeout as sleep } from 'node:timers/promises';
import pg, { type Pool, type PoolClient } from 'pg';
import { backoffDelay } from '../../core/backoff.ts';
import { codeOf, InterruptedError } from '../../core/errors.ts';
import type { SqlServer } from '../../core/sql-server.ts';
import { classify, isDirect, openPool } from '../../postgres/driver.ts';
import { queryOf, TABLES } from './postgres-dialect.ts';
import { type Call, Exchange, type Prepared } from './postgres-exchange.ts';
import type { Outcome } from './sql-database.ts';

/** A transaction has one for a round trip, and partitions' threads use those of the main thread. */
const MOST_CONNECTIONS = 4;

/** A server that says nothing for this many milliseconds, and one more for each kilobyte sent, is taken to be cut off. */
const ANSWER_WITHIN = 20_000;

/** After this many milliseconds, whoever waits for a lock looks whether its holder has stalled. */
const LOCK_TIMEOUT = 2000;
const LOCK_NOT_AVAILABLE = '55P03';

/** Conflicts and locks are tried again for this long, which stays below a lease, and are then an outage. */
const RETRY = { total: 7000, initial: 5, max: 100 };

/** They last for one transaction, so that they also hold behind a pooler, and leak to nobody. */
function settingsOf(settings: Record<string, string>): Call {
  const all = {
    // Tables fill and empty faster than their statistics follow. Only a plain index scan marks dead rows, so that the next skips them.
    enable_seqscan: "'off'",
    enable_bitmapscan: "'off'",
    enable_sort: "'off'",
    jit: "'off'",
    plan_cache_mode: "'force_generic_plan'",
    lock_timeout: `'${LOCK_TIMEOUT}'`,
    ...settings,
  };
  const calls = Object.entries(all).map(([name, value]) => `set_config('${name}', ${value}, true)`);
  return [queryOf(`SELECT ${calls.join(', ')}`)];
}

const BEGIN = 'BEGIN ISOLATION LEVEL READ COMMITTED';
const COMMIT: Call = [queryOf('COMMIT')];

const OPENINGS = {
  // A standby refuses this, and so never answers with what is out of date.
  read: [[queryOf(`${BEGIN} READ WRITE`)], settingsOf({})],
  lazy: [[queryOf(BEGIN)], settingsOf({ synchronous_commit: "'off'" })],
  durable: [
    [queryOf(BEGIN)],
    settingsOf({
      synchronous_commit:
        "CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END",
    }),
  ],
} satisfies Record<string, Call[]>;

/**
 * Ends sessions that have changed the store, and have waited for a second for the rest of their round trip. The server's own
 * timeouts don't run there. A session that a person left open is idle, not active.
 */
const EVICT: Call = [
  queryOf(`SELECT pg_terminate_backend(pid)::text FROM pg_stat_activity
    WHERE state = 'active' AND wait_event = 'ClientRead' AND backend_xid IS NOT NULL
      AND usename = session_user AND datname = current_database() AND state_change < now() - interval '1 second'
      AND pid IN (SELECT pid FROM pg_locks WHERE relation IN (${TABLES.map((table) => `to_regclass('${table}')`).join()}))`),
];

/** A connection that fails between transactions reports that with the next one. */
const ignore = (): void => {};

/** Its errors are the driver's. */
export class PostgresConnections {
  readonly #location: string;
  readonly #pool: Pool;
  readonly #busy = new Set<PoolClient>();
  /** Undefined for a connection to a pooler, whose next transaction may go to another session. */
  readonly #prepared = new WeakMap<PoolClient, Prepared | undefined>();
  readonly #closing = new AbortController();

  constructor({ url, location }: SqlServer) {
    this.#location = location;
    this.#pool = openPool(pg.Pool, url, { max: MOST_CONNECTIONS, allowExitOnIdle: true });
    this.#pool.on('connect', (client) => client.on('error', ignore));
  }

  /** Only a transaction that has certainly been rolled back is tried again. */
  async transact(kind: keyof typeof OPENINGS, calls: readonly Call[]): Promise<Outcome[]> {
    for (let tries = 1, since = performance.now(); ; tries++) {
      try {
        return await this.#exchange(new Exchange(OPENINGS[kind], [...calls, COMMIT]));
      } catch (error) {
        const isLocked = codeOf(error) === LOCK_NOT_AVAILABLE;
        if (!isLocked && classify(error as Error) !== 'conflict') throw error;
        if (performance.now() - since > RETRY.total) throw error;
        if (isLocked) await this.#exchange(new Exchange([], [EVICT]));
      }
      await sleep(backoffDelay(tries, RETRY));
    }
  }

  /** For a statement that can't be in a transaction, or several that have no values and make one. */
  async runAlone(statement: string): Promise<void> {
    await this.#use((client) => client.query(statement));
  }

  /** Calls that are under way fail. */
  async close(): Promise<void> {
    if (this.#closing.signal.aborted) return;
    this.#closing.abort(new InterruptedError(`the connection to ${this.#location} has been closed`));
    for (const client of this.#busy) this.#release(client, true);
    await this.#pool.end();
  }

  #exchange(exchange: Exchange): Promise<Outcome[]> {
    return this.#use(async (client) => {
      if (!this.#prepared.has(client))
        this.#prepared.set(client, (await isDirect(client, (query) => valueOf(query, client))) ? new Map() : undefined);
      return answerTo(exchange, client, this.#prepared.get(client));
    });
  }

  async #use<T>(work: (client: PoolClient) => Promise<T>): Promise<T> {
    const { signal } = this.#closing;
    let client: PoolClient | undefined;
    try {
      this.#busy.add((client = await this.#pool.connect()));
      signal.throwIfAborted();
      const result = await work(client);
      this.#release(client, false);
      return result;
    } catch (error) {
      // That ends its transaction. And after a failover, the same address may lead to another server.
      if (client) this.#release(client, true);
      throw signal.aborted ? signal.reason : error;
    }
  }

  #release(client: PoolClient, isBroken: boolean): void {
    if (this.#busy.delete(client)) client.release(isBroken);
  }
}

function answerTo(exchange: Exchange, client: PoolClient, prepared?: Prepared): Promise<Outcome[]> {
  const answered = exchange.runOn(client, prepared);
  const giveUp = (): void => exchange.handleError(new Error('timeout expired while waiting for an answer'));
  const timer = setTimeout(giveUp, ANSWER_WITHIN + exchange.size / 1000);
  return answered.finally(() => clearTimeout(timer));
}

async function valueOf(query: string, client: PoolClient): Promise<unknown> {
  const [answer] = await answerTo(new Exchange([], [[queryOf(query)]]), client);
  return answer!.rows[0]![0];
}
