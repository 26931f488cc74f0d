// What the PostgreSQL store and channel share. Import it only through `loadPostgres`, or from a module that is itself loaded on first use.
import type { EventEmitter } from 'node:events';
import pg from 'pg';

const CONNECT_TIMEOUT = 10_000;

/** By SQLSTATE: https://www.postgresql.org/docs/current/errcodes-appendix.html */
const CLASSES = [
  // A sequence that has run out, and a malformed COPY.
  ['fatal', /^(?:2200H|22P04|08P01|57P04)$/],
  // Bad data, a broken constraint, a row met twice, a view's check, a value too large to index, and a trigger's RAISE.
  ['row', /^(?:22|23|21000|44000|54000|P0001)/],
  ['conflict', /^(?:40001|40P01)$/],
  // No connection, a shutdown or timeout, a standby, an idle transaction, too many clients, and a lock.
  ['outage', /^(?:08|57|25006|25P0[34]|53300|55P03)/],
] as const;

/** The driver's own errors have no codes. */
const LOST = /^Connection terminated|is not queryable$|^timeout (?:expired|exceeded)/;

/** PgBouncer gives all its errors the code 08P01. */
const POOLER_OUTAGES = [
  /server conn crashed|server connection closed|cannot connect to server|server login has been failing/,
  /(?:query|query_wait|transaction|client_login|client_idle|suspend)[_ ]timeout/,
  /no more connections allowed|client connections exceeded/,
  // Its operator has stopped it, or used DISABLE, KILL or KILL_CLIENT.
  /shutting down|does not allow connections|is disabled|database removed|admin forced disconnect/,
];

/** The sources of the types that give a bad value the code of a syntax error in SQL. */
const VALUE_PARSERS = /^(?:tsvector|tsquery|jsonpath_|ltree_io|ltxtquery_io|hstore_io)/;

/** PL/pgSQL's ASSERT, and its RAISE, which may give any code. Those of rights, the schema and the server keep their meaning. */
const RAISED = { by: /^exec_stmt_(?:raise|assert)$/, unless: /^(?:28|42|5[3-8]|XX)/ };

/** The server has the code of a value that is too large also for running out of transaction ids, until a vacuum frees some. */
const OUT_OF_IDS = /wraparound|multixact/i;

export function classify(error: Error): 'row' | 'conflict' | 'outage' | 'fatal' {
  if (!(error instanceof pg.DatabaseError)) return LOST.test(error.message) ? 'outage' : 'fatal';
  if (error.code === '08P01' && POOLER_OUTAGES.some((words) => words.test(error.message))) return 'outage';
  if (error.code === '54000' && OUT_OF_IDS.test(error.message)) return 'outage';
  if (error.code === '42601' && VALUE_PARSERS.test(error.file ?? '')) return 'row';
  const byCode = CLASSES.find(([, codes]) => codes.test(error.code ?? ''))?.[0];
  return byCode ?? (RAISED.by.test(error.routine ?? '') && !RAISED.unless.test(error.code!) ? 'row' : 'fatal');
}

/** Users' types reach this, and they may not have the driver's, so the caller brings its class. */
export function openPool<Pool extends EventEmitter>(
  Pool: new (settings: object) => Pool,
  url: string,
  settings: object,
): Pool {
  const pool = new Pool({
    connectionString: url,
    connectionTimeoutMillis: CONNECT_TIMEOUT,
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
    fallback_application_name: 'millrace',
    ...settings,
  });
  // The pool drops an idle connection that fails, and opens another when one is needed.
  return pool.on('error', () => {});
}

/** A pooler greets its client with a process id that it has made up. `ask` gives the one value of a query on that client. */
export async function isDirect(client: object, ask: (query: string) => Promise<unknown>): Promise<boolean> {
  return Number(await ask('SELECT pg_backend_pid()::text')) === (client as { processID: number }).processID;
}
