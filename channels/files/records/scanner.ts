import { FatalError } from 'millrace';
import type { FileCells } from '../columns/file-cells.ts';
import { MAX_RECORD, type TextStream } from '../text-stream.ts';
import type { Kind } from './schema.ts';

/** How deep the objects, arrays or elements of a file may be nested. */
export const MAX_DEPTH = 200;

export interface Found {
  /** Undefined if it is of no declared type, and then it can't be made. */
  kind: Kind | undefined;
  line: number;
}

/** Finds the records of one format at the front of a text. What `scan` gives is valid until the next call of it. */
export interface Scanner<F extends Found, State> {
  /** The first whole records in the buffer, at most `max`. It consumes nothing. */
  scan(max: number): F[];
  /** Throws a `RecordError` if it is bad. */
  make(found: F): unknown;
  /** As it stands in the file. */
  raw(found: F): string;
  /** What a scanner needs to find this record's `raw` on its own, where that is not `state`. */
  stateFor?(found: F): State;
  /** Consumes up to the end of `last`. Without one, which follows a scan that found none, all that holds no record. */
  consume(last: F | undefined): void;
  /**
   * Consumes the lines that hold the next `length` characters, if it is plain without scanning them that a record starts
   * after them. Only a format that has this can be cut into stretches.
   */
  skipLines?(length: number): boolean;
  /** No record is left. Throws a `FatalError` unless the file is whole. */
  end?(): void;
  /** What a scanner needs to go on after the consumed text. It is plain data. */
  readonly state: State;
}

export type OpenScanner<F extends Found, State> = (
  text: TextStream,
  cells: FileCells,
  state: State | undefined,
) => Promise<Scanner<F, State>>;

export function tooLong({ name }: TextStream, line: number): FatalError {
  return new FatalError(`${name} line ${line}: the record is longer than the limit of ${MAX_RECORD} characters`);
}
