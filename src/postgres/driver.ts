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

/** PgBouncer gives all its errors the code 08P01. These say that it has no server for now, or no room. */
const POOLER_OUTAGE =
  /server conn crashed|cannot connect to server|server login has been failing|(?:query_wait|client_login|query)_timeout|no more connections allowed|server shutting down|does not allow connections/;

/** The server has the code of a value that is too large also for running out of transaction ids, until a vacuum frees some. */
const OUT_OF_IDS = /wraparound|multixact/i;

export function classify(error: Error): 'row' | 'conflict' | 'outage' | 'fatal' {
  if (!(error instanceof pg.DatabaseError)) return LOST.test(error.message) ? 'outage' : 'fatal';
  if (error.code === '08P01' && POOLER_OUTAGE.test(error.message)) return 'outage';
  if (error.code === '54000' && OUT_OF_IDS.test(error.message)) return 'outage';
  return CLASSES.find(([, codes]) => codes.test(error.code ?? ''))?.[0] ?? 'fatal';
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
