import { checkedColumns } from '../checks.ts';
import type { Session, TableName } from '../dialect.ts';
import { q, raw, type Statement } from '../statement.ts';
import type { Column, Kind, TableFacts, UniqueIndex } from '../table.ts';
import { quote } from './values.ts';

const KINDS: [RegExp, Kind][] = [
  [/char$|text$|^enum$|^set$/, 'text'],
  [/^(?:tiny|small|medium|big)?int$/, 'integer'],
  [/^decimal$/, 'decimal'],
  [/^(?:float|double)$/, 'float'],
  [/^(?:datetime|timestamp)$/, 'timestamp'],
  [/^json$/, 'json'],
];

type ColumnRow = [name: string, type: string, scale: number | null, nullable: string, initial: unknown, extra: string];

export async function describe(session: Session, table: TableName): Promise<TableFacts | undefined> {
  const isOwn = q`table_schema = ${schemaOf(table)} AND table_name = ${table.name}`;
  const { rows: found } = await session.read(q`
    SELECT table_type = 'VIEW', table_rows, engine, transactions
    FROM information_schema.tables LEFT JOIN information_schema.engines USING (engine) WHERE ${isOwn}`);
  if (!found[0]) return undefined;
  const [isView, estimate, engine, transactions] = found[0] as [number, number | null, string | null, string | null];

  const { rows: described } = await session.read(q`
    SELECT column_name, data_type, numeric_scale, is_nullable, column_default, extra
    FROM information_schema.columns WHERE ${isOwn} ORDER BY ordinal_position`);
  const columns = (described as ColumnRow[]).map(([name, type, scale, nullable, initial, extra]): Column => {
    const kind = KINDS.find(([pattern]) => pattern.test(String(type)))?.[1] ?? 'other';
    return {
      name,
      sql: raw(quote(name)),
      type: String(type),
      kind,
      scale: kind === 'integer' || kind === 'decimal' ? (scale ?? 0) : undefined,
      notNull: nullable === 'NO',
      filledBy: isView ? 'default' : fillerOf(initial, extra),
    };
  });

  const { rows: parts } = await session.read(q`
    SELECT index_name, column_name, sub_part FROM information_schema.statistics WHERE ${isOwn} AND non_unique = 0
    ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index`);
  const indexes = new Map<unknown, UniqueIndex>();
  for (const [indexName, columnName, prefixLength] of parts) {
    const index = indexes.get(indexName) ?? { columns: [], isPlain: true };
    const column = columns.find(({ name }) => name === columnName);
    if (column) index.columns.push(column);
    index.isPlain &&= column !== undefined && prefixLength === null;
    indexes.set(indexName, index);
  }

  // Only MariaDB has a table's name with its checks. DISTINCT keeps it from merging the two, and opening every table.
  const { rows: checks } = await session.read(q`
    SELECT check_clause FROM information_schema.check_constraints NATURAL JOIN (
      SELECT DISTINCT constraint_name, table_name FROM information_schema.table_constraints WHERE ${isOwn}
    ) AS own WHERE constraint_schema = ${schemaOf(table)} AND table_name = ${table.name}`);
  const { rows: triggers } = await session.read(q`
    SELECT 1 FROM information_schema.triggers WHERE action_timing = 'BEFORE' AND event_manipulation = 'INSERT'
    AND event_object_schema = ${schemaOf(table)} AND event_object_table = ${table.name}`);
  return {
    isView: isView === 1,
    checked: checkedColumns(checks.flat().map(String), columns),
    mayChangeInserts: triggers.length > 0,
    columns,
    uniqueIndexes: [...indexes.values()],
    estimatedRows: estimate ?? undefined,
    whyUnsafe:
      transactions === 'NO'
        ? `uses ${engine}, which has no transactions. Change it with ALTER TABLE … ENGINE = InnoDB`
        : undefined,
  };
}

export function cascadesFrom(table: TableName): Statement {
  return q`SELECT DISTINCT table_name FROM information_schema.referential_constraints
    WHERE unique_constraint_schema = ${schemaOf(table)} AND referenced_table_name = ${table.name}
    AND table_name <> referenced_table_name AND delete_rule NOT IN ('RESTRICT', 'NO ACTION')`;
}

function schemaOf({ schema }: TableName): Statement {
  return schema === undefined ? raw('database()') : q`${schema}`;
}

/** MariaDB spells a default of null as the text NULL. */
function fillerOf(initial: unknown, extra: string): Column['filledBy'] {
  if (/(?:VIRTUAL|STORED) GENERATED/.test(extra)) return 'formula';
  if (extra.includes('auto_increment')) return 'counter';
  return initial === null || initial === 'NULL' ? 'null' : 'default';
}
