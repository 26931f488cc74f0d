import { type Kind, type Schema, titleOf } from './schema.ts';
import type { Found } from './scanner.ts';

/** The records from `start` up to `end` are one message. */
export interface Span {
  start: number;
  end: number;
  /** Why they are no whole group. */
  fault?: string;
}

/** The groups that are known to have ended, at most `max`. `isAll` says that no record follows those given. */
export function groupsOf(
  found: readonly Found[],
  { first, last }: NonNullable<Schema['group']>,
  isAll: boolean,
  max: number,
): Span[] {
  const spans: Span[] = [];
  const isOutside = (kind: Kind | undefined): boolean => kind !== undefined && kind.role !== 'data';
  for (let start = 0; start < found.length && spans.length < max; start = spans.at(-1)!.end) {
    const { kind } = found[start]!;
    let end = start + 1;
    if (kind !== first) {
      spans.push({ start, end, fault: `the line stands outside any group, which begins with ${titleOf(first)}` });
      continue;
    }
    const isClosed = (): boolean => last !== undefined && found[end - 1]!.kind === last;
    while (!isClosed() && end < found.length && found[end]!.kind !== first && !isOutside(found[end]!.kind)) end++;
    if (!isClosed() && end === found.length && !isAll) break;
    if (!last || isClosed()) {
      spans.push({ start, end });
    } else {
      const cause = end === found.length ? 'the file ends' : `line ${found[end]!.line} follows`;
      spans.push({ start, end, fault: `the group lacks its last line, of ${titleOf(last)}: ${cause} before that` });
    }
  }
  return spans;
}
