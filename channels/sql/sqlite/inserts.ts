import type { Batch } from '../dialect.ts';
import { namesOf, type Statement } from '../statement.ts';
import type { Table } from '../table.ts';
import type { Lists } from './packed-values.ts';

/** Enough to outweigh the cost of running a statement, and few enough to stay in the processor's cache. */
const VALUES_PER_STATEMENT = 144;

/** The statements that insert a batch: one for as many full lists of rows as it has, and one for each row left over. */
export function insertsOf(table: Table, batch: Batch, onConflict: Statement | undefined): [sql: string, Lists][] {
  const { columns, values, count } = batch;
  const tuple = `(?${', ?'.repeat(columns.length - 1)})`;
  const start = `INSERT INTO ${String(table.sql)} AS existing (${String(namesOf(columns))}) VALUES ${tuple}`;
  const inserts = (from: number, to: number, rows: number): [string, Lists] => [
    `${start}${`, ${tuple}`.repeat(rows - 1)} ${String(onConflict ?? '')}`,
    { values, start: from * columns.length, end: to * columns.length, width: rows * columns.length },
  ];
  const many = Math.ceil(VALUES_PER_STATEMENT / columns.length);
  const full = count - (count % many);
  return [...(full > 0 ? [inserts(0, full, many)] : []), ...(full < count ? [inserts(full, count, 1)] : [])];
}
