import { checkedColumns } from '../checks.ts';
import type { Session, TableName } from '../dialect.ts';
import { doubleQuote } from '../standard-sql.ts';
import { q, raw, type Statement } from '../statement.ts';
import type { Column, Kind, Table, TableFacts } from '../table.ts';

const KINDS: [RegExp, Kind][] = [
  [/^(?:text|character varying|bpchar|citext)$/, 'text'],
  [/^(?:smallint|integer|bigint)$/, 'integer'],
  [/^numeric$/, 'decimal'],
  [/^(?:real|double precision)$/, 'float'],
  [/^timestamp without time zone$/, 'timestamp'],
  [/^timestamp with time zone$/, 'instant'],
  [/^jsonb?$/, 'json'],
];

/** Bits of pg_trigger.tgtype: for each row, before, and the event. */
const BEFORE = { insert: 1 | 2 | 4, update: 1 | 2 | 16 };

type TableRow = [
  isView: boolean,
  needsPlainInserts: boolean,
  hasHeirs: boolean,
  estimate: number,
  checks: string[],
  triggers: number[],
  rowType: string,
  unlogged: string | null,
];

type ColumnRow = [
  name: string,
  type: string,
  full: string,
  notNull: boolean,
  filledBy: Column['filledBy'],
  typeId: number,
];

export async function describe(session: Session, name: TableName): Promise<TableFacts | undefined> {
  const id = idOf(name);
  // COPY doesn't write to a view, apply rules or work under row-level security.
  const { rows: found } = await session.read(q`
    SELECT relkind = 'v', relkind = 'v' OR relhasrules OR relrowsecurity, relkind = 'r' AND relhassubclass, reltuples,
      ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = own.oid AND contype = 'c'),
      ARRAY(SELECT DISTINCT tgtype FROM pg_trigger WHERE tgenabled <> 'D'
        AND tgrelid IN (SELECT own.oid UNION SELECT relid FROM pg_partition_tree(own.oid))),
      reltype::regtype::text,
      (SELECT min(oid::regclass::text) FROM pg_class WHERE relpersistence = 'u' AND relkind = 'r'
        AND oid = ANY (own.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(own.oid))))
    FROM pg_class AS own WHERE oid = ${id}`);
  if (!found[0]) return undefined;
  const [isView, needsPlainInserts, keysMayRepeat, estimate, checks, triggers, rowType, unlogged] =
    found[0] as TableRow;

  // A domain is followed down to the type that it is made of.
  const { rows: described } = await session.read(q`
    SELECT attname::text, format_type(base.id, -1), format_type(base.id, base.modifier), base.required,
      CASE WHEN attgenerated <> '' THEN 'formula'
        WHEN attidentity <> '' OR pg_get_expr(adbin, adrelid) LIKE 'nextval(%' THEN 'counter'
        WHEN atthasdef OR (SELECT typdefault IS NOT NULL FROM pg_type WHERE oid = atttypid) THEN 'default'
        ELSE 'null' END, atttypid::bigint
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum), LATERAL (
      WITH RECURSIVE chain (id, modifier, required, depth) AS (
        SELECT atttypid, atttypmod, attnotnull, 0 UNION ALL
        SELECT typbasetype, typtypmod, required OR typnotnull, depth + 1
        FROM chain JOIN pg_type ON pg_type.oid = id AND typtype = 'd'
      ) SELECT id, modifier, required FROM chain ORDER BY depth DESC LIMIT 1
    ) AS base
    WHERE attrelid = ${id} AND attnum > 0 AND NOT attisdropped ORDER BY attnum`);
  const columns = (described as ColumnRow[]).map(([column, type, full, notNull, filledBy, typeId]): Column => {
    const scale = /^numeric\(\d+,(-?\d+)\)(?:\[\])?$/.exec(full)?.[1];
    return {
      name: column,
      sql: raw(doubleQuote(column)),
      type,
      typeId,
      kind: KINDS.find(([pattern]) => pattern.test(type))?.[1] ?? 'other',
      scale: scale === undefined ? undefined : Number(scale),
      notNull,
      filledBy: isView ? 'default' : filledBy,
    };
  });

  const { rows: indexes } = await session.read(q`
    SELECT indpred IS NULL AND indexprs IS NULL AND indimmediate AND indisvalid, ARRAY(
      SELECT attname::text FROM unnest(indkey) WITH ORDINALITY AS part (number, place)
      JOIN pg_attribute ON (attrelid, attnum) = (indrelid, number) WHERE place <= indnkeyatts ORDER BY place
    ) FROM pg_index WHERE indrelid = ${id} AND indisunique ORDER BY indisprimary DESC, indexrelid`);
  const uniqueIndexes = (indexes as [boolean, string[]][]).map(([isPlain, names]) => ({
    isPlain,
    columns: names.map((each) => columns.find((column) => column.name === each)!),
  }));
  const hasTrigger = (bits: number): boolean => triggers.some((type) => (type & bits) === bits);
  return {
    isView,
    needsPlainInserts,
    rowType: raw(rowType),
    columns,
    uniqueIndexes,
    keysMayRepeat,
    estimatedRows: estimate > 0 ? estimate : undefined,
    checked: checkedColumns(checks, columns),
    mayChangeInserts: hasTrigger(BEFORE.insert),
    maySkipUpdates: hasTrigger(BEFORE.update),
    whyUnsafe: unlogged
      ? `is unlogged, so a crash of the server would empty it while the job went on. Change it with ALTER TABLE ${unlogged} SET LOGGED`
      : undefined,
  };
}

/** The copy gets counters of its own, so that it uses up none of the table's numbers. */
export async function createLike(session: Session, table: Table, name: string): Promise<void> {
  const counters = table.columns.all.filter(
    ({ filledBy, kind, notNull }) => filledBy === 'counter' && kind === 'integer' && notNull,
  );
  await session.run([
    q`CREATE UNLOGGED TABLE ${raw(name)} (LIKE ${table.sql} INCLUDING CONSTRAINTS INCLUDING DEFAULTS INCLUDING GENERATED INCLUDING INDEXES)`,
    ...counters.flatMap(({ sql }) => [
      q`ALTER TABLE ${raw(name)} ALTER ${sql} DROP DEFAULT`,
      q`ALTER TABLE ${raw(name)} ALTER ${sql} ADD GENERATED BY DEFAULT AS IDENTITY`,
    ]),
  ]);
}

export function cascadesFrom(name: TableName): Statement {
  return q`SELECT DISTINCT conrelid::regclass::text FROM pg_constraint
    WHERE confrelid = ${idOf(name)} AND conrelid <> confrelid AND confdeltype IN ('c', 'n', 'd')`;
}

function idOf({ sql }: TableName): Statement {
  return q`to_regclass(${String(sql)})`;
}
