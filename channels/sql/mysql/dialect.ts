import { promisify } from 'node:util';
import mysql, { type QueryError } from 'mysql2';
import { CONNECT_TIMEOUT, type Dialect } from '../dialect.ts';
import { list, q, raw } from '../statement.ts';
import { cascadesFrom, describe } from './catalog.ts';
import { MysqlSession } from './session.ts';
import { bind, quote } from './values.ts';

/** By error number, where the SQLSTATE doesn't tell. */
const CLASSES = [
  // A counter that has run out, and an ambiguous column.
  ['fatal', [167, 1052, 1467]],
  // Data that would be cut, a missing value, a wrong text, no partition, and MySQL's CHECK.
  ['row', [1265, 1364, 1366, 1526, 3819]],
  // A deadlock, and MariaDB's serialisation failure.
  ['conflict', [1213, 1020]],
  // Too many clients, a shutdown, a broken or killed connection, a timeout, and a server that is read-only.
  ['outage', [1040, 1203, 1226, 1053, 1158, 1159, 1160, 1161, 1317, 1927, 4031, 1205, 1969, 3024, 1290, 1792, 1836]],
] as const;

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
  locksRows: true,
  comparesRows: false,
  upserts: { twice: true, byAnyIndex: true },

  openPool(url, size) {
    const pool = mysql.createPool({
      uri: url,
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

  classify(error) {
    const { errno, sqlState, code, fatal } = error as QueryError;
    const known = CLASSES.find(([, numbers]) => (numbers as readonly unknown[]).includes(errno));
    if (known) return known[0];
    // Bad data, a broken constraint, and a trigger's SIGNAL.
    if (sqlState) return /^(?:22|23|45)/.test(sqlState) ? 'row' : 'fatal';
    return /^PROTOCOL_(?:CONNECTION_LOST|SEQUENCE_TIMEOUT)$/.test(code) || (fatal && !code) ? 'outage' : 'fatal';
  },

  // The server counts the rows of its statement, which are not the source's.
  explain: ({ message }) => message.replace(/ at row \d+$/, ''),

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
