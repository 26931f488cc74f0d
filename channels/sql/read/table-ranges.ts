import type { Part, PartitionContext } from 'millrace';
import { cutIntoRanges, type KeyRange, partOfRange } from '../../database/key-ranges.ts';
import type { Mark, OrderedRows } from '../../database/ordered-rows.ts';
import type { Database } from '../database.ts';
import { q } from '../statement.ts';
import { Columns } from '../table.ts';
import { KeysetRows } from './keyset-rows.ts';
import type { Readable, Relation } from './relation.ts';

interface TableRange extends KeyRange {
  /** For rows whose key may change: the guarded mark of its first, by which a rerun tells whether it has. */
  first?: Mark | undefined;
}

/** The rows of a relation, or those of one of its ranges. */
export function rowsIn<T>(database: Database, readable: Readable, polling: boolean, part: unknown): OrderedRows<T> {
  const { relation, guard } = readable;
  const range = part as KeyRange | undefined;
  if (!range) return guard(new KeysetRows<T>(database, relation, polling));
  const counted = { ...relation, total: range.rows };
  if (!range.nulls && range.columns.join() === relation.order.map(({ name }) => name).join())
    return guard(new KeysetRows<T>(database, counted, polling).within(range));
  const ordered = orderedBy(relation, range.columns);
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
  const ordered = range === undefined ? relation : orderedBy(relation, [range]);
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

function orderedBy(relation: Relation, names: readonly string[]): Relation {
  const columns = new Columns(relation.name, [...new Set([...relation.columns, ...relation.order])]);
  const order = names.map((name) => columns.get(name, 'the range'));
  return { ...relation, order, nullable: order };
}
