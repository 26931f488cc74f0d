import { FatalError, type StoredColumns } from 'millrace';
import { show } from 'millrace/kit';
import type { Database } from '../database.ts';
import type { Dialect } from '../dialect.ts';
import { ensureTable } from '../own-table.ts';
import type { Row } from '../values.ts';
import type { WriteRules } from './table-writes.ts';

type Type = keyof Dialect['types'];

/** Creates a table with the declared columns, and one for each further field of the rows and the scope. */
export async function createTable(
  database: Database,
  table: string,
  { key, scope, unknownFields }: WriteRules,
  declared: StoredColumns,
  rows: readonly Row[],
): Promise<void> {
  const { quote, types } = database.dialect;
  const seen = new Map<string, Set<Type>>();
  const scoped = Object.entries(scope).map(([name, [value]]) => [name, value] as const);
  for (const [name, value] of [...rows.flatMap((row) => Object.entries(row)), ...scoped]) {
    const found = seen.get(name) ?? new Set();
    if (value !== null && value !== undefined) found.add(typeOf(value));
    seen.set(name, found);
  }
  const columns = new Map<string, Type>(Object.entries(declared));
  for (const [name, found] of seen) if (!columns.has(name)) columns.set(name, commonType(found));
  if (typeof unknownFields === 'object') columns.set(unknownFields.into, 'json');

  const missing = key.find((name) => !columns.has(name));
  if (missing !== undefined)
    throw new FatalError(
      `the table ${table} can't be created: its key ${show(missing)} is not among the fields ${[...columns.keys()].join(', ')}`,
    );
  const definitions = [...columns].map(([name, type]) =>
    key.includes(name)
      ? `${quote(name)} ${types[type === 'text' || type === 'any' ? 'key' : type]} NOT NULL`
      : `${quote(name)} ${types[type]}`.trim(),
  );
  if (key.length > 0) definitions.push(`PRIMARY KEY (${key.map(quote).join(', ')})`);
  await ensureTable(database, table, definitions.join(', '), 'which the job writes to');
}

function typeOf(value: unknown): Type {
  if (typeof value === 'number') return Number.isSafeInteger(value) ? 'integer' : 'number';
  if (typeof value === 'bigint') return 'integer';
  if (typeof value === 'boolean') return 'boolean';
  if (value instanceof Uint8Array) return 'bytes';
  if (value instanceof Date) return 'timestamp';
  return typeof value === 'object' && !('toJSON' in value!) ? 'json' : 'text';
}

function commonType(types: Set<Type>): Type {
  if (types.size === 2 && types.has('integer') && types.has('number')) return 'number';
  return types.size === 1 ? [...types][0]! : 'any';
}
