import type { SourceKey } from 'millrace';
import { decode, encode } from 'millrace/kit';

/** A row's values in the columns that order the rows: the cursor column, and then what tells rows apart. Plain data. */
export type Mark = unknown[];

/** The rows with `after < mark <= upTo`. An absent end is open. */
export interface MarkRange {
  after: Mark | undefined;
  upTo?: Mark | undefined;
}

/** Rows in the order of their marks. Equal marks have equal keys, and no others do. */
export interface Marked {
  marks: Mark[];
  keys: SourceKey[];
}

export interface MarkedRows<T> extends Marked {
  values: T[];
  /** About how large they are. */
  bytes: number;
}

/** A copy of a page's last mark. The mark itself may share a date or bytes with its row, which the flow may change. */
export function lastMarkOf({ marks }: Marked): Mark | undefined {
  const last = marks.at(-1);
  return last && (decode(encode(last)) as Mark);
}

/** A table, a query or a collection, as keyset paging sees it. Each call sees all that has committed before it. */
export interface OrderedRows<T> {
  /** Names it in messages. */
  readonly name: string;
  /** The names of what a mark holds. */
  readonly order: string[];
  /** About how many rows there are, if that is cheap to know. */
  readonly total?: number | undefined;
  /** True if this thread does the reading, so that reading ahead would gain nothing. */
  readonly isLocal?: boolean;
  /** The first rows in the range: at most `limit` and a few megabytes, and none only if there are none. */
  rows(range: MarkRange, limit: number): Promise<MarkedRows<T>>;
  /** The same without the values, and with no bound but `limit`. */
  marks(range: MarkRange, limit: number): Promise<Marked>;
  /** The mark of the last row that has less than this in the first column of the order. */
  readonly lastBefore: (value: unknown) => Promise<Mark | undefined>;
  /** Throws if there is a row that no range holds, such as one whose cursor is null. */
  refuseUnreachable(): Promise<void>;
  close(): void | Promise<void>;
}
