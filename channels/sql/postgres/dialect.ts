import { loadPostgres } from 'millrace/kit';
import pg from 'pg';
import type { Dialect } from '../dialect.ts';
import { doubleQuote, onConflict } from '../standard-sql.ts';
import { q, raw } from '../statement.ts';
import { cascadesFrom, createLike, describe } from './catalog.ts';
import { PostgresSession } from './session.ts';
import { bind } from './values.ts';

const { classify, openPool } = await loadPostgres();

/** The server cuts a name to 63 bytes, between two characters. */
const nameBytes = new Uint8Array(63);
const encoder = new TextEncoder();

export const dialect: Dialect = {
  quote: doubleQuote,
  keptOf: (name) => name.slice(0, encoder.encodeInto(name, nameBytes).read),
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
    const pool = openPool(pg.Pool, url, { max: size });
    return {
      acquire: async (settings) => PostgresSession.open(await pool.connect(), settings),
      close: () => pool.end(),
    };
  },

  classify,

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
