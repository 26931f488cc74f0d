import { FORMAT_VERSION } from '../format.ts';

/**
 * Where the databases differ. Besides this, each reads three things in a statement's text:
 * - `:name` is the value of that name. A list stands for each of its items, in `rows` and `anyOf`.
 * - `:now` is the time by the store's clock.
 * - `{SELECT …}` is one value, which is worked out before the statement changes anything.
 */
export interface Dialect {
  /** The type of text that sorts by its bytes. */
  text: string;
  /** What follows the columns of a table whose rows are all small. */
  smallRows: string;
  greatest: string;
  /** An integer that is given back. */
  figure: (expression: string) => string;
  /** A row of these expressions for each item of the lists. */
  rows: (expressions: string, lists: string[]) => string;
  anyOf: (list: string) => string;
  /** A query that is ordered by `place`, and may end once its `value`s fill a couple of megabytes. */
  bounded: (columns: string, place: string, rest: string) => string;
  /** Ends a query for rows to remove, so that it waits for nobody. */
  unlessLocked: string;
  /** Finds a lease, and keeps it from being taken until the transaction ends. */
  hold: (condition: string) => string;
  /** Has the writers of the collection `:name` take turns, unless all writers do. */
  awaitTurn: string | undefined;
}

export const LEASES_SWEPT_AT_ONCE = 2000;

/** Each write removes this many records that have expired, so they never pile up. */
const RECORDS_SWEPT_AT_ONCE = 4;

export function schemaIn({ text, smallRows }: Dialect): string[] {
  return [
    'CREATE TABLE millrace_format (version INTEGER NOT NULL)',
    `INSERT INTO millrace_format VALUES (${FORMAT_VERSION})`,
    // A row stays after its release, so that tokens keep rising, until the clock has left its token behind.
    `CREATE TABLE millrace_lanes (
       name ${text} PRIMARY KEY, token BIGINT NOT NULL, holder ${text}, expires_at BIGINT NOT NULL,
       doubts INTEGER NOT NULL DEFAULT 0
     ) ${smallRows}`,
    `CREATE TABLE millrace_state (key ${text} PRIMARY KEY, value ${text} NOT NULL)`,
    `CREATE TABLE millrace_records (key ${text} PRIMARY KEY, value ${text} NOT NULL, expires_at BIGINT NOT NULL)`,
    'CREATE INDEX millrace_records_by_expiry ON millrace_records (expires_at)',
    // Each result knows how many bytes ever came before it, so the cap costs only what it removes.
    `CREATE TABLE millrace_results (
       name ${text} NOT NULL, sequence BIGINT NOT NULL, bytes_before BIGINT NOT NULL, value ${text} NOT NULL,
       PRIMARY KEY (name, sequence)
     )`,
  ];
}

export type StatementName =
  | 'format'
  | 'holding'
  | 'acquire'
  | 'renew'
  | 'release'
  | 'sweepLeases'
  | 'hold'
  | 'get'
  | 'scan'
  | 'scanKeys'
  | 'put'
  | 'delete'
  | 'getRecord'
  | 'getRecordUnlessKnown'
  | 'addRecord'
  | 'changeRecord'
  | 'deleteRecord'
  | 'sweepRecords'
  | 'awaitTurn'
  | 'append'
  | 'trim'
  | 'readResults';

export function statementsIn(dialect: Dialect): Record<StatementName, string | undefined> {
  const { greatest, figure, rows, anyOf, bounded, unlessLocked } = dialect;
  const held = 'name = :name AND holder IS NOT NULL';
  // SQLite plans a statement anew each time if its limit is a bare parameter.
  const limited = 'LIMIT CAST(:limit AS BIGINT)';
  const range = `FROM millrace_state WHERE key >= :from AND key < :to ORDER BY key ${limited}`;
  const last = (expression: string): string =>
    `coalesce({SELECT ${expression} FROM millrace_results WHERE name = :name ORDER BY sequence DESC LIMIT 1}, 0)`;
  const [count, bytes] = [last('sequence'), last('bytes_before + octet_length(value)')];
  return {
    format: `SELECT ${figure('version')} FROM millrace_format`,

    holding: `SELECT ${figure('token')}, holder, ${figure('expires_at')}, ${figure(':now')} FROM millrace_lanes WHERE ${held}`,
    acquire: `INSERT INTO millrace_lanes AS lane (name, token, holder, expires_at) VALUES (:name, :now, :holder, :now + :ttl)
      ON CONFLICT (name) DO UPDATE
      SET token = ${greatest}(lane.token + 1, excluded.token), holder = excluded.holder, expires_at = excluded.expires_at, doubts = 0
      WHERE lane.holder IS NULL OR lane.expires_at <= :now OR lane.token = :replacing
      RETURNING ${figure('token')}`,
    renew: `UPDATE millrace_lanes SET expires_at = :now + :ttl
      WHERE name = ${anyOf('names')} AND (name, token) IN (${rows(':names, :tokens', ['names', 'tokens'])}) AND holder IS NOT NULL`,
    release: 'UPDATE millrace_lanes SET holder = NULL WHERE name = :name AND token = :token',
    sweepLeases: `DELETE FROM millrace_lanes WHERE name IN (
        SELECT name FROM millrace_lanes WHERE name >= :from AND holder IS NULL AND token < :before
        ORDER BY name LIMIT ${LEASES_SWEPT_AT_ONCE} ${unlessLocked}
      ) RETURNING name`,
    hold: dialect.hold(`${held} AND token = :token`),

    get: rows('(SELECT value FROM millrace_state WHERE key = :keys)', ['keys']),
    scan: bounded('key, value', 'key', range),
    scanKeys: `SELECT key ${range}`,
    put: `INSERT INTO millrace_state ${rows(':keys, :texts', ['keys', 'texts'])}
      ON CONFLICT (key) DO UPDATE SET value = excluded.value`,
    delete: `DELETE FROM millrace_state WHERE key = ${anyOf('keys')}`,

    getRecord: 'SELECT value FROM millrace_records WHERE key = :key',
    getRecordUnlessKnown: `SELECT CASE WHEN substr(value, 1, length(:known)) = :known THEN :known ELSE value END
      FROM millrace_records WHERE key = :key`,
    addRecord: 'INSERT INTO millrace_records VALUES (:key, :value, :expiresAt) ON CONFLICT (key) DO NOTHING',
    changeRecord:
      'UPDATE millrace_records SET value = :value, expires_at = :expiresAt WHERE key = :key AND value = :expected',
    deleteRecord: 'DELETE FROM millrace_records WHERE key = :key AND value = :expected',
    sweepRecords: `DELETE FROM millrace_records WHERE key IN (
        SELECT key FROM millrace_records WHERE expires_at < :now AND key <> :key LIMIT ${RECORDS_SWEPT_AT_ONCE} ${unlessLocked}
      )`,

    awaitTurn: dialect.awaitTurn,
    append: `INSERT INTO millrace_results
      ${rows(`:name, ${count} + :numbers, ${bytes} + :offsets, :texts`, ['numbers', 'offsets', 'texts'])}`,
    trim: `DELETE FROM millrace_results WHERE name = :name AND sequence < (
        SELECT sequence FROM millrace_results
        WHERE name = :name AND sequence > ${count} - :max AND bytes_before >= ${bytes} - :maxBytes ORDER BY sequence LIMIT 1
      )`,
    readResults: bounded(
      `${figure('sequence')} AS number, value`,
      'sequence',
      `FROM millrace_results WHERE name = :name AND sequence > :after ORDER BY sequence ${limited}`,
    ),
  };
}
