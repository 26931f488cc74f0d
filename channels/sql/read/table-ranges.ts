import type { Part, PartitionContext, SourceContext } from 'millrace';
import { cutIntoRanges, type KeyRange, partOfRange } from '../../database/key-ranges.ts';
import type { Mark, OrderedRows } from '../../database/ordered-rows.ts';
import { areWords } from '../../database/wanted.ts';
import type { Database } from '../database.ts';
import { list, q, raw, type Statement } from '../statement.ts';
import { Columns } from '../table.ts';
import { KeysetRows } from './keyset-rows.ts';
import type { Readable, Relation } from './relation.ts';

interface TableRange extends KeyRange {
  /** For rows whose key may change: the guarded mark of its first, by which a rerun tells whether it has. */
  first?: Mark | undefined;
}

export type Asked = Pick<SourceContext, 'polling' | 'part' | 'wanted'>;

/** More values than this make a statement too long for some databases. */
const MOST_VALUES = 10_000;

/** The rows of a relation, or those that a partition asks for. */
export function rowsIn<T>(database: Database, readable: Readable, { polling, part, wanted }: Asked): OrderedRows<T> {
  const { relation, guard } = readable;
  const range = part as KeyRange | undefined;
  if (!range)
    return guard(new KeysetRows<T>(database, relation, polling, wanted && having(database, readable, wanted)));
  const counted = { ...relation, total: range.rows };
  if (!range.nulls && range.columns.join() === relation.order.map(({ name }) => name).join())
    return guard(new KeysetRows<T>(database, counted, polling).within(range));
  const ordered = orderedBy(database, relation, range.columns);
  const inRange = new KeysetRows(database, ordered, false).conditionOf(range);
  const isNull = q`${ordered.order[0]!.sql} IS NULL`;
  const only = range.nulls === 'only' ? isNull : range.nulls ? q`(${inRange} OR ${isNull})` : inRange;
  return guard(new KeysetRows<T>(database, counted, polling, only));
}

/** Cuts by the column that the user has named, or else by the order in which the rows are read. */
export async function cutRelation(
  database: Database,
  { relation, guard }: Readable,
  count: number,
  { range, earlier }: PartitionContext,
): Promise<Part[]> {
  const whole = new KeysetRows(database, relation, false);
  const guarded = guard(whole);
  if (earlier) {
    for (const { data } of earlier) {
      const { first } = data as TableRange;
      if (first) await guarded.rows({ after: first }, 1);
    }
    return [...earlier];
  }

  await whole.refuseUnreachable();
  const ordered = range === undefined ? relation : orderedBy(database, relation, [range]);
  if (
    ordered.order.length === relation.order.length &&
    ordered.order.every((each, at) => each === relation.order[at])
  ) {
    const ranges: TableRange[] = await cutIntoRanges(whole, count);
    if (guarded !== whole)
      for (const each of ranges) [each.first] = (await guarded.rows({ after: each.after }, 1)).marks;
    return ranges.map(partOfRange);
  }
  const { rows } = await database.read(q`SELECT COUNT(*) FROM ${relation.from} WHERE ${ordered.order[0]!.sql} IS NULL`);
  return (await cutIntoRanges(new KeysetRows(database, ordered, false), count, Number(rows[0]![0]))).map(partOfRange);
}

/** A condition that each wanted row meets, where the database is sure to find equal what the partition does. */
function having(
  { dialect }: Database,
  { stored }: Readable,
  { field, values }: NonNullable<Asked['wanted']>,
): Statement | undefined {
  const column = stored?.find(({ name }) => name === field);
  const isInteger = column?.kind === 'integer' && values.length > 0 && values.every(Number.isSafeInteger);
  if (!column || values.length > MOST_VALUES || !(isInteger || (column.kind === 'text' && areWords(values))))
    return undefined;
  return q`${column.sql} IN (${list(isInteger ? values.map((value) => raw(String(value))) : values.map((value) => dialect.bind(value, column)))})`;
}

function orderedBy({ dialect }: Database, relation: Relation, names: readonly string[]): Relation {
  const columns = new Columns(relation.name, [...new Set([...relation.columns, ...relation.order])], dialect);
  const order = names.map((name) => columns.get(name, 'the range'));
  return { ...relation, order, nullable: order };
}
