import pg from 'pg';
import { CONNECT_TIMEOUT, type Dialect } from '../dialect.ts';
import { doubleQuote, onConflict } from '../standard-sql.ts';
import { q, raw } from '../statement.ts';
import { cascadesFrom, createLike, describe } from './catalog.ts';
import { PostgresSession } from './session.ts';
import { bind } from './values.ts';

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

export const dialect: Dialect = {
  quote: doubleQuote,
  quoted: /(?<!\w)[eE]'(?:[^'\\]|\\[^]|'')*'|'[^']*'|"[^"]*"|(?<!\w)\$(?<tag>\w*)\$[^]*?\$\k<tag>\$|--.*/,
  hasSchemas: true,
  types: {
    text: 'text',
    key: 'text',
    any: 'text',
    integer: 'bigint',
    bigint: 'bigint',
    number: 'double precision',
    decimal: 'numeric',
    boolean: 'boolean',
    date: 'date',
    timestamp: 'timestamptz',
    bytes: 'bytea',
    json: 'jsonb',
  },
  now: raw('(extract(epoch FROM statement_timestamp()) * 1000)::bigint'),
  isServer: true,
  comparesRows: true,
  upserts: { twice: false, byAnyIndex: false },

  openPool(url, size) {
    const pool = new pg.Pool({
      connectionString: url,
      max: size,
      connectionTimeoutMillis: CONNECT_TIMEOUT,
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000,
      fallback_application_name: 'millrace',
    });
    // The pool drops an idle connection that fails, and opens another when one is needed.
    pool.on('error', () => {});
    return {
      acquire: async (settings) => new PostgresSession(await pool.connect(), settings),
      close: () => pool.end(),
    };
  },

  classify(error) {
    if (!(error instanceof pg.DatabaseError)) return LOST.test(error.message) ? 'outage' : 'fatal';
    return CLASSES.find(([, codes]) => codes.test(error.code ?? ''))?.[0] ?? 'fatal';
  },

  explain(error) {
    if (!(error instanceof pg.DatabaseError)) return error.message;
    // COPY's context counts lines of its own, which are not the source's.
    const column = /^COPY .*?, line \d+, column (.*?): /.exec(error.where ?? '')?.[1];
    const detail = error.detail?.slice(0, 300).replace(/\.$/, '');
    return `${column ? `${column}: ` : ''}${error.message}${detail ? `. ${detail}` : ''}`;
  },

  bind,
  describe,
  onConflict,
  createLike,
  cascadesFrom,
  // A process that is paused in the middle of a COPY is not idle. A row's xmax is the transaction that is changing it.
  evict: (from) =>
    q`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_xid = (SELECT xmax FROM ${from})`,
  checkDeferred: () => raw('SET CONSTRAINTS ALL IMMEDIATE'),
};
