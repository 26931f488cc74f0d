export type Side = 'left' | 'right';

/** Ends the key of a message from one of two inputs. Among equal keys, the right input's come first. */
export function markOf(side: Side, hasNull: boolean): string {
  return String((side === 'left' ? 1 : 0) + (hasNull ? 2 : 0));
}

/** A line whose key ends in a mark. */
export class Entry {
  readonly line: string;
  /** Without the mark. */
  readonly key: string;
  readonly side: Side;
  /** As in SQL, such a key equals no other. */
  readonly hasNull: boolean;

  constructor(line: string) {
    const markAt = line.indexOf('\t') - 1;
    const mark = line.charCodeAt(markAt);
    this.line = line;
    this.key = line.slice(0, markAt);
    this.side = mark & 1 ? 'left' : 'right';
    this.hasNull = (mark & 2) !== 0;
  }
}
