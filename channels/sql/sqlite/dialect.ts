import { codeOf } from 'millrace/kit';
import type { Dialect } from '../dialect.ts';
import { doubleQuote, onConflict } from '../standard-sql.ts';
import { q, raw } from '../statement.ts';
import { cascadesFrom, createLike, describe } from './catalog.ts';
import { SqlitePool } from './pool.ts';
import { guardRowids } from './rowid-guard.ts';
import { bind } from './values.ts';

const isBusy = (error: Error): boolean => codeOf(error)?.startsWith('SQLITE_BUSY') ?? false;

export const dialect: Dialect = {
  quote: doubleQuote,
  quoted: /'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--.*/,
  hasSchemas: false,
  // Decimals are text, because any numeric column would turn them into floats. One with no type keeps what it is given.
  types: {
    text: 'TEXT',
    key: 'TEXT',
    any: '',
    integer: 'INTEGER',
    bigint: 'INTEGER',
    number: 'REAL',
    decimal: 'TEXT',
    boolean: 'INTEGER',
    date: 'TEXT',
    timestamp: 'TEXT',
    bytes: 'BLOB',
    json: 'TEXT',
  },
  now: raw("CAST(unixepoch('subsec') * 1000 AS INTEGER)"),
  isServer: false,
  comparesRows: true,
  upserts: { twice: true, byAnyIndex: false },

  openPool: (path) => new SqlitePool(path),
  classify(error) {
    if (isBusy(error)) return 'conflict';
    return /^SQLITE_(?:CONSTRAINT|MISMATCH|TOOBIG)/.test(codeOf(error) ?? '') ? 'row' : 'fatal';
  },
  explain: (error) => (isBusy(error) ? 'another process keeps it locked' : error.message),

  bind,
  describe,
  onConflict,
  createLike,
  cascadesFrom,
  checkDeferred: ({ name }) => q`SELECT 1 FROM pragma_foreign_key_check(${name})`,
  guardRowKey: guardRowids,
};
