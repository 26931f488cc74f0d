import { promisify } from 'node:util';
import mysql from 'mysql2';
import { CONNECT_TIMEOUT, type Dialect } from '../dialect.ts';
import { list, q, raw } from '../statement.ts';
import { cascadesFrom, describe } from './catalog.ts';
import { classify, explain } from './errors.ts';
import { MysqlSession } from './session.ts';
import { splitTls } from './tls.ts';
import { bind, quote } from './values.ts';

export const dialect: Dialect = {
  quote,
  quoted: /'(?:[^'\\]|\\[^])*'|"(?:[^"\\]|\\[^])*"|`[^`]*`|(?:#|--(?!\S)).*/,
  hasSchemas: true,
  types: {
    text: 'LONGTEXT CHARACTER SET utf8mb4',
    any: 'LONGTEXT CHARACTER SET utf8mb4',
    key: 'VARCHAR(255) CHARACTER SET utf8mb4 COLLATE /*M! utf8mb4_nopad_bin */ /*!80017 utf8mb4_0900_bin */',
    integer: 'BIGINT',
    bigint: 'BIGINT',
    number: 'DOUBLE',
    decimal: 'DECIMAL(38, 10)',
    boolean: 'BOOLEAN',
    date: 'DATE',
    timestamp: 'DATETIME(6)',
    bytes: 'LONGBLOB',
    json: 'JSON',
  },
  now: raw('floor(unix_timestamp(now(3)) * 1000)'),
  isServer: true,
  comparesRows: false,
  upserts: { twice: true, byAnyIndex: true },

  openPool(url, size) {
    const pool = mysql.createPool({
      ...splitTls(url),
      connectionLimit: size,
      connectTimeout: CONNECT_TIMEOUT,
      keepAliveInitialDelay: 10_000,
      charset: 'utf8mb4',
      multipleStatements: true,
      supportBigNumbers: true,
      dateStrings: true,
      jsonStrings: true,
      trace: false,
    });
    const connect = promisify(pool.getConnection.bind(pool));
    return {
      acquire: async (settings) => MysqlSession.open(await connect(), settings),
      close: () => new Promise((resolve) => pool.end(() => resolve())),
    };
  },

  classify,
  explain,

  bind,
  describe,
  cascadesFrom,

  // Assignments see those before them, so the version comes last.
  onConflict(key, updated, newerBy) {
    const inOrder = updated.toSorted((a, b) => Number(a === newerBy) - Number(b === newerBy));
    const isNewer = newerBy && q`${newerBy.sql} IS NULL OR ${newerBy.sql} <= VALUES(${newerBy.sql})`;
    const changes = inOrder.map(({ sql }) =>
      isNewer ? q`${sql} = IF(${isNewer}, VALUES(${sql}), ${sql})` : q`${sql} = VALUES(${sql})`,
    );
    return q`ON DUPLICATE KEY UPDATE ${changes.length > 0 ? list(changes) : q`${key[0]!.sql} = ${key[0]!.sql}`}`;
  },

  async createLike(session, table, name) {
    await session.run([q`CREATE TABLE ${raw(name)} LIKE ${table.sql}`]);
  },
};
