import {
  type BadRecord,
  FatalError,
  RecordError,
  type RefusedRow,
  RowsRefusedError,
  type SinkContext,
  type SourceContext,
  type SourceKey,
} from 'millrace';
import { messageOf } from 'millrace/kit';
import type { TextStream } from './text-stream.ts';

/** How records are laid out in a text. It knows nothing of where the file is, or of its compression and encoding. */
export interface FileFormat<T, Learned, State> {
  readonly read: OpenRecords<T, Learned>;
  /** Goes through a whole file before its first record is given, and throws a `FatalError` if none may be. */
  readonly verify?: ((text: TextStream, context: SourceContext) => Promise<void>) | undefined;
  /** Given a file's first bytes before they are decoded, it throws a `FatalError` if they are of another format. */
  readonly checkStart?: ((start: Uint8Array, name: string) => void) | undefined;
  /** Goes through a file to find where it can be cut. It checks all that `verify` does. */
  readonly survey?: ((text: TextStream) => Promise<RecordSkipper<Learned>>) | undefined;
  readonly write: RecordWriter<T, State>;
}

export interface RecordSkipper<Learned> {
  /** Passes over about that many characters, up to the start of a record. False at the end of the text. */
  skip(length: number): Promise<boolean>;
  /** What a reader must be given to start here. */
  readonly learned: Learned;
}

export type OpenRecords<T, Learned> = (
  text: TextStream,
  learned: Learned | undefined,
  context: SourceContext,
) => Promise<RecordReader<T, Learned>>;

/** Takes one format's records from the front of a text. */
export interface RecordReader<T, Learned> {
  /** At most `max` records, and perhaps none. Undefined at the end of the text. */
  next(max: number): Promise<Records<T> | undefined>;
  /** What it has found out about the file, which a resumed reader is given. */
  readonly learned: Learned;
}

/** Records, each with its `recordKey`. */
export interface Records<T> {
  values: T[];
  keys: SourceKey[];
  bad: BadRecord[];
}

/**
 * Turns rows into UTF-8. `state` is small plain data about one file, and is undefined until that has rows. A result may
 * be thrown away, so neither method changes its arguments, and the bytes must not depend on how the rows are cut up.
 */
export interface RecordWriter<T, State> {
  /** With the header, if they are the file's first. To refuse some, it throws `RowsRefusedError`. */
  rows(rows: readonly T[], state: State | undefined, context: SinkContext): Printed<State>;
  /** What closes the file, or all of a file that got no rows. */
  end?(state: State | undefined, context: SinkContext): Buffer;
}

export interface Printed<State> {
  bytes: Buffer;
  state: State;
  /** Where in the bytes the header ends, and where each row does. */
  headerEnd: number;
  rowEnds: number[];
}

/** A fault in the header or trailer is no fault of a row. */
export function atEnd<T>(name: string, write: () => T): T {
  try {
    return write();
  } catch (error) {
    throw error instanceof RecordError ? new FatalError(`the ${name} can't be written: ${messageOf(error)}`) : error;
  }
}

/** Formats each row, or refuses those that can't be. */
export function formatEach<T, Formatted>(
  rows: readonly T[],
  format: (row: T, index: number) => Formatted,
): Formatted[] {
  const formatted: Formatted[] = [];
  const refused: RefusedRow[] = [];
  for (let index = 0; index < rows.length; index++) {
    try {
      formatted.push(format(rows[index]!, index));
    } catch (error) {
      refused.push({ index, error });
    }
  }
  if (refused.length > 0) throw new RowsRefusedError(refused);
  return formatted;
}
