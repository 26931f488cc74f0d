import { toJson } from 'millrace/kit';
import type { Batch } from '../dialect.ts';

/**
 * Cuts a batch into ones in which no key comes twice, so that the rows of one key are written in their order. Without
 * `keepsAll`, only the last of them is.
 */
export function roundsOf(batch: Batch, keyAt: readonly number[], keepsAll: boolean): Batch[] {
  const { columns, values, count } = batch;
  const byKey = new Map<unknown, number[]>();
  for (let row = 0; row < count; row++) {
    const first = row * columns.length;
    const only = values[first + keyAt[0]!];
    const key = keyAt.length === 1 && typeof only !== 'object' ? only : toJson(keyAt.map((at) => values[first + at]));
    const earlier = keepsAll ? byKey.get(key) : undefined;
    if (earlier) earlier.push(row);
    else byKey.set(key, [row]);
  }
  if (byKey.size === count) return [batch];
  const rounds: number[][] = [];
  for (const rows of byKey.values()) for (const [round, row] of rows.entries()) (rounds[round] ??= []).push(row);
  // The database may take keys that differ here for one, such as 2 and '2'.
  return rounds.map((rows) =>
    pick(
      batch,
      rows.toSorted((a, b) => a - b),
    ),
  );
}

export function pick({ columns, values }: Batch, rows: readonly number[]): Batch {
  const { length: width } = columns;
  return { columns, values: rows.flatMap((row) => values.slice(row * width, (row + 1) * width)), count: rows.length };
}
