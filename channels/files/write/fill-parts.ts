import { RefusedError, type RefusedRow, RowsRefusedError } from 'millrace';
import type { FileSettings } from '../file-options.ts';
import type { Encoder } from './encoder.ts';
import { keyInName } from './file-names.ts';
import { emptyPart, type Part, type Piece } from './journal.ts';

/** Each takes a few hundred bytes of memory. */
const MAX_KEYS = 250_000;

export interface Filled {
  pieces: Piece[];
  open: Part[];
  full: Part[];
}

/** Deals rows out to files. Where a file ends depends on its rows alone, never on the chunks. It changes no given part. */
export function fillParts<T>(
  rows: readonly T[],
  parts: ReadonlyMap<string, Part>,
  encoder: Encoder<T>,
  { roll, splitBy }: FileSettings,
): Filled {
  const { count = Infinity, size = Infinity } = roll ?? {};
  const filled: Filled = { pieces: [], open: [], full: [] };
  const refused: RefusedRow[] = [];
  let keys = parts.size;

  for (const [key, indexes] of groupsOf(rows, splitBy, refused)) {
    if (!parts.has(key) && ++keys > MAX_KEYS)
      throw new RefusedError(`splitBy has given more keys than the limit of ${MAX_KEYS}. Split by something coarser`);
    let part = { ...(parts.get(key) ?? emptyPart(key, 1)) };
    let blocks: Buffer[] = [];
    const addPiece = (): void => {
      if (blocks.length > 0)
        filled.pieces.push({ part, blocks, length: blocks.reduce((sum, { length }) => sum + length, 0) });
      blocks = [];
    };
    let done = 0;
    // The step doubles while rows fit and halves when they don't, so that finding a file's last row takes linear time.
    for (let step = size === Infinity ? Infinity : 1; done < indexes.length;) {
      const some = indexes.slice(done, done + Math.max(1, Math.min(step, count - part.rows))).map((at) => rows[at]!);
      let encoded;
      try {
        encoded = encoder.rows(some, part.state);
      } catch (error) {
        if (!(error instanceof RowsRefusedError)) throw error;
        for (const { index, error: why } of error.rows) refused.push({ index: indexes[done + index]!, error: why });
        break;
      }
      const { bytes, state } = encoded;
      const fits = size === Infinity || part.size + bytes.length + encoder.end(state).length <= size;
      step = fits ? step * 2 : Math.ceil(some.length / 2);
      if (!fits && some.length > 1) continue;
      if (fits || part.rows === 0) {
        blocks.push(bytes);
        part.rows += some.length;
        part.size += bytes.length;
        part.state = state;
        done += some.length;
      }
      if (fits && part.rows < count) continue;
      addPiece();
      filled.full.push(part);
      part = emptyPart(key, part.number + 1);
    }
    addPiece();
    filled.open.push(part);
  }
  if (refused.length > 0) throw new RowsRefusedError(refused);
  return filled;
}

/** The indexes of the rows, by their key as it stands in a name. */
function groupsOf(
  rows: readonly unknown[],
  splitBy: FileSettings['splitBy'],
  refused: RefusedRow[],
): Map<string, number[]> {
  if (!splitBy) return new Map([['', [...rows.keys()]]]);
  const groups = new Map<string, number[]>();
  const byGiven = new Map<unknown, number[]>();
  for (const [index, row] of rows.entries()) {
    try {
      const given = splitBy(row);
      let group = byGiven.get(given);
      if (!group) {
        const key = keyInName(given);
        groups.set(key, (group = groups.get(key) ?? []));
        byGiven.set(given, group);
      }
      group.push(index);
    } catch (error) {
      refused.push({ index, error });
    }
  }
  return groups;
}
