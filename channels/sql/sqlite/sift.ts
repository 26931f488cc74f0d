import { codeOf } from 'millrace/kit';
import type { Batch, Sifted } from '../dialect.ts';
import type { Statement } from '../statement.ts';
import type { Table } from '../table.ts';
import type { Connection } from './connection.ts';
import { insertsOf } from './inserts.ts';

/** Inserts row by row, since a statement that fails takes back only itself. Undefined if one has done more or less. */
export function sift(connection: Connection, table: Table, batch: Batch, onConflict?: Statement): Sifted[] | undefined {
  const { columns, values, count } = batch;
  const [[sql]] = insertsOf(table, { ...batch, count: 1 }, onConflict) as [[string, never]];
  connection.check();
  const insert = connection.prepare(sql);
  const sifted: Sifted[] = [];
  for (let index = 0; index < count; index++) {
    try {
      insert.run(...values.slice(index * columns.length, (index + 1) * columns.length));
    } catch (error) {
      // A table may ask for a ROLLBACK, and a trigger's RAISE(FAIL) may leave the row in.
      if (!connection.db.inTransaction || codeOf(error) === 'SQLITE_CONSTRAINT_TRIGGER') return undefined;
      sifted.push({ index, error: error as Error });
    }
  }
  return sifted;
}
