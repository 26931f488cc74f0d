import { isPlainObject } from '../../core/codec.ts';

/**
 * Rows as they wait for consolidation. Those that all have the same fields lie by column, and a column of text as one
 * text. That is half the size, and spares the JSON parser the many short strings that it is slowest at.
 */
export type PackedRows = { rows: unknown[] } | { names: string[]; columns: (string | unknown[])[] };

type Fields = Record<string, unknown>;

/** JSON doesn't escape it, and text seldom has it. */
const BETWEEN = '\x7f';

export function packRows(rows: unknown[]): PackedRows {
  const names = isPlainObject(rows[0]) ? Object.keys(rows[0]) : [];
  if (names.length === 0 || names.includes('__proto__') || !rows.every((row) => hasJust(names, row))) return { rows };
  const columns = names.map((name) => {
    const cells = rows.map((row) => (row as Fields)[name]);
    return cells.every((cell) => typeof cell === 'string' && !cell.includes(BETWEEN)) ? cells.join(BETWEEN) : cells;
  });
  return { names, columns };
}

export function unpackRows(packed: PackedRows): unknown[] {
  if ('rows' in packed) return packed.rows;
  const { names } = packed;
  const columns = packed.columns.map((column) => (typeof column === 'string' ? column.split(BETWEEN) : column));
  const model: Fields = Object.fromEntries(names.map((name) => [name, null]));
  const rows = columns[0]!.map(() => ({ ...model }));
  for (const [at, name] of names.entries()) {
    const cells = columns[at]!;
    for (let index = 0; index < rows.length; index++) rows[index]![name] = cells[index];
  }
  return rows;
}

function hasJust(names: readonly string[], row: unknown): boolean {
  if (!isPlainObject(row)) return false;
  let count = 0;
  for (const name in row) if (name !== names[count++]) return false;
  return count === names.length;
}
