import { createHash } from 'node:crypto';
import { type SourceKey, toJson } from 'millrace';

/** Past this many rows with one cursor value, those that come behind the last are no longer looked for. */
const MAX_TIES = 1000;

/** How far a table has been read. Integers are bigints, so no digit is lost. */
export interface Cursor {
  /** The columns that order the rows, and their values in the last row. */
  columns: string[];
  values: unknown[];
  /** How many rows have been read. */
  count: number;
  /** The rows read that share the last cursor value. With them, a row that gets that value later is still found. */
  ties?: SourceKey[] | undefined;
  /** For a table that has only rowids: what tells whether VACUUM has numbered them anew. */
  guard?: { schemaVersion: number; lastRow: string; width: number } | undefined;
}

export function narrowed(cell: unknown): unknown {
  return typeof cell === 'bigint' && Number.isSafeInteger(Number(cell)) ? Number(cell) : cell;
}

export function keyOf(cells: unknown[]): SourceKey {
  const first = narrowed(cells[0]);
  return cells.length === 1 && typeof first === 'number' ? first : toJson(cells.length === 1 ? first : cells);
}

export function digestOf(cells: unknown[]): string {
  return createHash('sha256').update(toJson(cells)).digest('hex');
}

/** The ties after a page, whose rows have these keys and values in the cursor column. */
export function tiesAfter(
  before: Cursor | undefined,
  keys: SourceKey[],
  cursorValues: unknown[],
): SourceKey[] | undefined {
  const last = toJson(cursorValues.at(-1));
  const start = cursorValues.findLastIndex((value) => toJson(value) !== last) + 1;
  const earlier = before && toJson(before.values[0]) === last ? before.ties : [];
  return earlier && earlier.length + keys.length - start <= MAX_TIES ? [...earlier, ...keys.slice(start)] : undefined;
}
