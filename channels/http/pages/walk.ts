import { RecordError } from 'millrace';
import type { Reply } from './endpoint.ts';

/** Names a page: a link, a cursor or a number. It is undefined for the first page. */
export type Token = unknown;

export interface Step {
  reply: Reply;
  /** The reply's records, less any that the next page will bring. */
  items: readonly unknown[];
  token: Token;
  /** Null on the last page. */
  next: Token;
  /** The next page may repeat some of these records. */
  overlaps?: boolean;
  /** `next` names a page that has been read, so going on is an error. */
  loops?: boolean;
  /** The most records seen on one numbered page. */
  largest?: number;
}

/** What a position keeps so that a new walk can go on where another has stopped. */
export interface Place {
  token: Token;
  /** A token that has been found to lead backwards. */
  passed?: Token;
  /** The most records seen on one numbered page, which a short or empty page doesn't show. */
  largest?: number | undefined;
}

/** One pass through a list, page by page. It is not used again after an error or its last page. */
export interface Walk {
  next(): Promise<Step>;
  close(): void;
}

export class LoopError extends RecordError {
  constructor(name: string, symptom: string) {
    super(
      `the pages of ${name} go in a loop: ${symptom}. Check paginate, and give it hasMore if the API marks its end`,
    );
  }
}

/** Its failure is met when it is awaited, unless the walk has ended by then. */
export function inBackground<T>(work: Promise<T>): Promise<T> {
  work.catch(() => {});
  return work;
}
