import type { DatabaseError } from 'pg';
import {
  codeOf,
  FatalError,
  kindOf,
  messageOf,
  MillraceError,
  OutageError,
  RefusedError,
  takenOver,
} from '../../core/errors.ts';
import type { SqlServer } from '../../core/sql-server.ts';
import type { Store } from '../../core/store.ts';
import { classify } from '../../postgres/driver.ts';
import { checkFormat, noStoreAt } from '../format.ts';
import { ServerClock } from '../server-clock.ts';
import { PostgresConnections } from './postgres-connections.ts';
import { NOT_HELD, QUERIES, queryOf, SCHEMA } from './postgres-dialect.ts';
import type { Call } from './postgres-exchange.ts';
import { Vacuum } from './postgres-vacuum.ts';
import type { LostBy, Outcome, Row, SqlDatabase, Step } from './sql-database.ts';
import { sqlStore } from './sql-store.ts';

const NOW: Call = [queryOf('SELECT :now::text')];
const IS_THERE: Call = [queryOf("SELECT to_regclass('millrace_format')::text")];

/** What to do about the errors that meet a store which is set up wrongly, by their code. */
const ADVICE: Record<string, string> = {
  '3D000': 'Create the database first, as with createdb',
  '3F000': "Create the schema that the user's search_path names, and grant the user USAGE and CREATE on it",
  '42501':
    'To create the store, the user needs CREATE on its schema. To use one, it needs SELECT, INSERT, UPDATE and DELETE on the millrace_ tables',
  DEPTH_ZERO_SELF_SIGNED_CERT: 'Name the certificate to trust with ?sslrootcert=PATH',
  SELF_SIGNED_CERT_IN_CHAIN: 'Name the certificate to trust with ?sslrootcert=PATH',
  UNABLE_TO_VERIFY_LEAF_SIGNATURE: 'Name the certificate to trust with ?sslrootcert=PATH',
};

/** The classes of error that a rerun may not meet: a lack of resources, such as a full disk, and errors of the system. */
const PASSING = /^5[38]/;

export async function openPostgresStore(server: SqlServer, create: boolean): Promise<Store> {
  const { location } = server;
  const connections = new PostgresConnections(server);
  try {
    await prepare(connections, location, create);
    return sqlStore(new PostgresDatabase(connections, location));
  } catch (error) {
    await connections.close();
    const failure = classed(error, location);
    if (!(failure instanceof FatalError) || PASSING.test(codeOf(error) ?? '')) throw failure;
    const advice = ADVICE[codeOf(error) ?? ''];
    throw new RefusedError(`the store ${location} can't be opened: ${messageOf(error)}${advice ? `. ${advice}` : ''}`);
  }
}

/** The tables are created in one transaction. Of those who try at once, all but one fail, and then find them. */
async function prepare(connections: PostgresConnections, location: string, create: boolean): Promise<void> {
  const cell = async (call: Call): Promise<unknown> => (await connections.transact('read', [call]))[0]!.rows[0]?.[0];
  if (!(await cell(IS_THERE))) {
    if (!create) throw noStoreAt(location);
    try {
      await connections.runAlone(`SET LOCAL synchronous_commit = on; ${SCHEMA.join(';')}`);
    } catch (error) {
      if (!(await cell(IS_THERE))) throw error;
    }
  }
  checkFormat(Number(await cell([QUERIES.format!])), `the store ${location}`);
}

class PostgresDatabase implements SqlDatabase {
  readonly location: string;
  readonly durable = true;
  readonly clock = new ServerClock(async () => Number((await this.#read(NOW))[0]![0]));
  readonly #connections: PostgresConnections;
  readonly #vacuum: Vacuum;
  /** By lease, the end of its latest commit. The next waits for it, so that they apply in the order of their calls. */
  readonly #turns = new Map<unknown, Promise<unknown>>();
  /**
   * How many commits have failed. One whose answer never came may still be on its way. So each commit leaves this count with
   * its lease, and is refused if it finds a higher one, which keeps it from overwriting a later commit under the same token.
   */
  #doubts = 0;

  constructor(connections: PostgresConnections, location: string) {
    this.location = location;
    this.#connections = connections;
    this.#vacuum = new Vacuum(connections);
  }

  read([statement, values]: Step): Promise<Row[]> {
    return this.#read([QUERIES[statement]!, values]);
  }

  readBounded(step: Step): Promise<Row[]> {
    return this.read(step);
  }

  write(steps: readonly Step[], lostBy: LostBy): Promise<Outcome[]> {
    const [statement, { name }] = steps[0]!;
    if (statement !== 'hold' && statement !== 'release') return this.#write(steps, lostBy);
    const write = (): Promise<Outcome[]> => this.#write(steps, lostBy);
    const turn: Promise<Outcome[]> = (this.#turns.get(name)?.then(write, write) ?? write()).finally(() => {
      if (this.#turns.get(name) === turn) this.#turns.delete(name);
    });
    this.#turns.set(name, turn);
    return turn;
  }

  close(): Promise<void> {
    return this.#connections.close();
  }

  async #read(call: Call): Promise<Row[]> {
    try {
      return (await this.#connections.transact('read', [call]))[0]!.rows;
    } catch (error) {
      throw classed(error, this.location);
    }
  }

  async #write(steps: readonly Step[], lostBy: LostBy): Promise<Outcome[]> {
    const calls = steps.map(([name, values]): Call => [QUERIES[name]!, { ...values, doubts: this.#doubts }]);
    try {
      // A crash of the server needn't end its clients.
      const outcomes = await this.#connections.transact(lostBy === 'crash' ? 'lazy' : 'durable', calls);
      this.#vacuum.after(steps, outcomes);
      return outcomes;
    } catch (error) {
      if (codeOf(error) === NOT_HELD) throw takenOver();
      this.#doubts++;
      throw classed(error, this.location);
    }
  }
}

function classed(error: unknown, location: string): unknown {
  if (error instanceof MillraceError) return error;
  // A standby's refusal of a transaction that may write.
  const isStandby = codeOf(error) === '0A000' && (error as DatabaseError).routine === 'call_bool_check_hook';
  if (isStandby || kindOf(error) === 'outage' || ['outage', 'conflict'].includes(classify(error as Error)))
    return new OutageError(
      `the store ${location} is not available: ${isStandby ? 'it is a standby' : messageOf(error)}`,
    );
  return new FatalError(`the store ${location} failed: ${messageOf(error)}`, { cause: error });
}
