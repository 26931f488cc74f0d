import type { Sifted } from '../dialect.ts';
import { classify } from './errors.ts';
import type { Packets } from './packets.ts';

/** How many rows a statement has. Those of one that fails are tried one by one. */
const PIECE = 16;

/** How many statements a packet has. Those behind one that fails are sent again. */
const STATEMENTS = 24;

export interface Inserts {
  /** Each row's values, in brackets. */
  tuples: readonly string[];
  statementOf: (tuples: string) => string;
  /** How many characters are sure to fit a packet. */
  room: number;
}

/**
 * Inserts rows in packets of small statements. The server stops at the first that fails, which takes back only itself, so
 * a bad row takes two round trips. Undefined if a row is too large for that.
 */
export async function sift(packets: Packets, { tuples, statementOf, room }: Inserts): Promise<Sifted[] | undefined> {
  const sifted: Sifted[] = [];
  let singleUntil = 0;
  for (let next = 0; next < tuples.length;) {
    const statements: string[] = [];
    const bounds = [next];
    for (let from = next, size = 0; from < tuples.length && statements.length < STATEMENTS;) {
      const to = Math.min(tuples.length, from + (from < singleUntil ? 1 : PIECE));
      const statement = statementOf(tuples.slice(from, to).join(','));
      if ((size += statement.length + 1) > room) break;
      statements.push(statement);
      bounds.push((from = to));
    }
    if (statements.length === 0) {
      if (next < singleUntil) return undefined;
      singleUntil = next + PIECE;
      continue;
    }
    const { succeeded, error } = await packets.attempt(statements);
    next = bounds[succeeded]!;
    if (!error) continue;
    if (classify(error) !== 'row') throw error;
    singleUntil = bounds[succeeded + 1]!;
    if (singleUntil - next === 1) sifted.push({ index: next++, error });
  }
  return sifted;
}
