import { SCAN_BYTES } from '../bounded-rows.ts';
import { type Dialect, schemaIn, statementsIn } from './statements.ts';

/**
 * Text is kept as its UTF-8 bytes, which no collation orders and no server encoding converts, and which may hold NUL. Rows
 * come in the binary format, where those bytes are as they are, and the driver reads each field as UTF-8.
 */
const POSTGRES: Dialect = {
  text: 'bytea',
  // Room on the page spares the index the row's next versions.
  smallRows: 'WITH (fillfactor = 50)',
  greatest: 'greatest',
  figure: (expression) => `${expression}::text`,
  rows(expressions, lists) {
    const items = lists.reduce((text, list) => text.replaceAll(`:${list}`, `item.${list}`), expressions);
    return `SELECT ${items} FROM unnest(${lists.map((list) => `:${list}`).join(', ')}) AS item (${lists.join(', ')})`;
  },
  anyOf: (list) => `ANY (:${list})`,
  // A value's length is known without reading it.
  bounded: (columns, place, rest) => `SELECT ${columns} FROM (
      SELECT ${place}, value, sum(octet_length(value)) OVER (ORDER BY ${place} ROWS UNBOUNDED PRECEDING) AS bytes ${rest}
    ) AS page WHERE bytes - octet_length(value) < ${SCAN_BYTES} ORDER BY ${place}`,
  unlessLocked: 'FOR UPDATE SKIP LOCKED',
  // A takeover waits for this update, or this waits for the takeover and then looks at the row again. With no row it divides
  // by zero, and the server passes over the rest of the transaction.
  hold: (condition) => `WITH held AS (
      UPDATE millrace_lanes SET doubts = :doubts WHERE ${condition} AND doubts <= :doubts RETURNING 1
    ) SELECT (1 / count(*))::text AS is_still_the_owner FROM held`,
  awaitTurn: "SELECT pg_advisory_xact_lock(('x' || left(encode(sha256(:name), 'hex'), 16))::bit(64)::bigint)",
};

/** The code of the error with which `hold` fails. */
export const NOT_HELD = '22012';

export interface Query {
  text: string;
  /** The names of its parameters' values. */
  names: string[];
}

export function queryOf(statement: string): Query {
  const names: string[] = [];
  const text = statement
    .replaceAll(/\{(.*?)\}/g, '($1)')
    .replaceAll(/(?<!:):(\w+)/g, (_, name: string) =>
      name === 'now'
        ? "floor(date_part('epoch', statement_timestamp()) * 1000)::bigint"
        : `$${names.indexOf(name) + 1 || names.push(name)}`,
    );
  return { text, names };
}

export const QUERIES = Object.fromEntries(
  Object.entries(statementsIn(POSTGRES)).map(([name, statement]) => [name, queryOf(statement!)]),
);

export const TABLES = ['millrace_lanes', 'millrace_state', 'millrace_records', 'millrace_results'];

export const SCHEMA = [
  ...schemaIn(POSTGRES),
  // Most rows are soon removed again, and shrinking a table would lock all writers out.
  ...TABLES.map((table) => `ALTER TABLE ${table} SET (autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = false)`),
  // Compressing a value takes several times as long as writing it.
  ...['millrace_state', 'millrace_results'].map((table) => `ALTER TABLE ${table} ALTER value SET STORAGE EXTERNAL`),
];
