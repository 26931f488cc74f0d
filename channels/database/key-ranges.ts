import type { Part } from 'millrace';
import { show } from 'millrace/kit';
import type { Mark, MarkRange } from './ordered-rows.ts';

/** Rows in the order of some columns, whose values needn't be unique. */
export interface CountedRows {
  readonly order: string[];
  /** Of the rows in the range that also lie below `before`. */
  count(range: MarkRange, before?: Mark): Promise<number>;
  /** The mark of the row that follows `skipped` others after this mark. */
  markAt(after: Mark | undefined, skipped: number): Promise<Mark | undefined>;
}

/** A partition's rows. The first range and the last are open, so rows that come later are in one too. */
export interface KeyRange extends MarkRange {
  columns: string[];
  /** How many there were. */
  rows: number;
  /** Set for the one that has the rows with no value, where those are in no order. */
  nulls?: 'also' | 'only';
}

/**
 * Cuts rows into at most `count` ranges by counting them, so that it doesn't matter how their values are spread. Rows
 * with one value stay together, and what they leave is shared out anew. `nulls` is how many rows are in no order.
 */
export async function cutIntoRanges(rows: CountedRows, count: number, nulls?: number): Promise<KeyRange[]> {
  const ranges: KeyRange[] = [];
  const columns = rows.order;
  let left = await rows.count({ after: undefined });
  let extra = nulls;
  if (nulls && left > 0 && count > 1 && nulls >= (left + nulls) / count) {
    ranges.push({ columns, after: undefined, rows: nulls, nulls: 'only' });
    extra = undefined;
  }
  for (let after: Mark | undefined; ; extra = undefined) {
    const share = Math.max(1, Math.round((left + (extra ?? 0)) / (count - ranges.length)) - (extra ?? 0));
    const cut = share < left ? await cutNear(rows, after, share, left) : undefined;
    const size = (cut?.taken ?? left) + (extra ?? 0);
    ranges.push({ columns, after, upTo: cut?.upTo, rows: size, ...(extra !== undefined && { nulls: 'also' }) });
    if (!cut) return ranges;
    after = cut.upTo;
    left -= cut.taken;
  }
}

/** Before or after the rows that have the value at `share`, whichever is nearer. Undefined if neither leaves any. */
async function cutNear(
  rows: CountedRows,
  after: Mark | undefined,
  share: number,
  left: number,
): Promise<{ upTo: Mark; taken: number } | undefined> {
  const upTo = await rows.markAt(after, share - 1);
  if (!upTo) return undefined;
  const taken = await rows.count({ after, upTo });
  const below = taken > share ? await rows.count({ after }, upTo) : 0;
  const earlier =
    below > 0 && (taken >= left || share - below < taken - share) && (await rows.markAt(after, below - 1));
  if (earlier) return { upTo: earlier, taken: below };
  return taken > 0 && taken < left ? { upTo, taken } : undefined;
}

export function partOfRange(range: KeyRange): Part {
  const { columns, after, upTo, nulls } = range;
  const name = columns.join(', ');
  if (nulls === 'only') return { data: range, description: `no ${name}` };
  const textOf = (mark: Mark): string => mark.map((value) => show(value)).join(', ');
  const ends = [after && `above ${textOf(after)}`, upTo && `up to ${textOf(upTo)}`].filter(Boolean);
  const description = ends.length === 0 ? 'all rows' : `${name} ${ends.join(' and ')}${nulls ? ', or none' : ''}`;
  return { data: range, span: { from: after, to: upTo }, description };
}
