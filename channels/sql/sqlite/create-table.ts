import { type ColumnType, FatalError, show } from 'millrace';
import { type Connection, quote } from './connection.ts';

/** Decimals are text, because any numeric column of SQLite would turn them into floats. */
const DECLARED: Record<ColumnType, string> = {
  text: 'TEXT',
  integer: 'INTEGER',
  bigint: 'INTEGER',
  number: 'REAL',
  decimal: 'TEXT',
  boolean: 'INTEGER',
  date: 'TEXT',
};

/** Creates a table with the declared columns, and one for each further field of the rows. */
export function createTable(
  { db }: Connection,
  table: string,
  key: readonly string[],
  declared: Readonly<Record<string, ColumnType>>,
  rows: readonly object[],
): void {
  const seen = new Map<string, Set<string>>();
  for (const [name, value] of rows.flatMap((row) => Object.entries(row))) {
    const types = seen.get(name) ?? new Set();
    if (value !== null && value !== undefined) types.add(typeOf(value));
    seen.set(name, types);
  }
  const columns = new Map(Object.entries(declared).map(([name, type]) => [name, DECLARED[type]]));
  for (const [name, types] of seen) if (!columns.has(name)) columns.set(name, commonType(types));

  const missing = key.find((name) => !columns.has(name));
  if (missing !== undefined)
    throw new FatalError(
      `the table ${table} can't be created: its key ${show(missing)} is not among the fields ${[...columns.keys()].join(', ')}`,
    );
  const definitions = [...columns].map(([name, type]) =>
    `${quote(name)} ${key.includes(name) ? `${type} NOT NULL` : type}`.trim(),
  );
  if (key.length > 0) definitions.push(`PRIMARY KEY (${key.map(quote).join(', ')})`);
  db.exec(`CREATE TABLE IF NOT EXISTS ${quote(table)} (${definitions.join(', ')})`);
}

function typeOf(value: unknown): string {
  if (typeof value === 'number') return Number.isInteger(value) ? 'INTEGER' : 'REAL';
  if (typeof value === 'bigint' || typeof value === 'boolean') return 'INTEGER';
  return value instanceof Uint8Array ? 'BLOB' : 'TEXT';
}

/** A column with no type keeps each value as it comes. */
function commonType(types: Set<string>): string {
  if (types.size === 2 && types.has('INTEGER') && types.has('REAL')) return 'REAL';
  return types.size === 1 ? [...types][0]! : '';
}
