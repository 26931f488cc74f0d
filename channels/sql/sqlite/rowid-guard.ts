import { hash } from 'node:crypto';
import { RefusedError } from 'millrace';
import { toJson } from 'millrace/kit';
import type { Mark, OrderedRows } from '../../database/ordered-rows.ts';
import type { Database } from '../database.ts';
import { q, raw } from '../statement.ts';
import type { Table } from '../table.ts';
import { ROWID } from './catalog.ts';

/** Follows the rowid in the mark of a page's last row. */
interface Guard {
  schemaVersion: unknown;
  digest: string;
  width: number;
}

/**
 * VACUUM may number the rowids of a table that has no index anew, and it changes the schema's version. After such a
 * change, the row at the cursor must still be the one that was read.
 */
export function guardRowids<T>(source: OrderedRows<T>, table: Table, database: Database): OrderedRows<T> {
  const { length } = source.order;
  if (source.order.at(-1) !== ROWID.name) return source;
  const version = async (): Promise<unknown> => (await database.read(raw('PRAGMA schema_version'))).rows[0]![0];

  async function check(mark: Mark): Promise<void> {
    const guard = mark[length] as Guard | undefined;
    const schemaVersion = await version();
    if (!guard || guard.schemaVersion === schemaVersion) return;
    const indexes = await database.read(q`SELECT 1 FROM pragma_index_list(${table.name})`);
    const { rows } = await database.read(q`SELECT * FROM ${table.sql} WHERE _rowid_ = ${mark[length - 1]}`);
    if (indexes.rows.length === 0 && digestOf(rows[0]?.slice(0, guard.width)) !== guard.digest) {
      throw new RefusedError(
        `${table.name} has no INTEGER PRIMARY KEY, and its rows may have been renumbered by VACUUM since the job last read it. Pass --new-instance to start over`,
      );
    }
    guard.schemaVersion = schemaVersion;
  }

  return {
    ...source,
    async rows(range, limit) {
      const schemaVersion = await version();
      const page = await source.rows(range, limit);
      // A sweep behind the cursor has an end, and may start at a row that has changed since.
      if (range.after && !range.upTo) await check(range.after);
      const row = (page.values.at(-1) ?? {}) as Record<string, unknown>;
      const cells = table.columns.all.map(({ name }) => row[name]);
      page.marks.at(-1)?.push({ schemaVersion, digest: digestOf(cells), width: cells.length } satisfies Guard);
      return page;
    },
    marks: (range, limit) => source.marks(range, limit),
    refuseUnreachable: () => source.refuseUnreachable(),
    close: () => source.close(),
  };
}

function digestOf(cells: unknown[] = []): string {
  return hash('sha256', toJson(cells));
}
