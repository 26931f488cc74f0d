import { RefusedError } from 'millrace';
import { option } from 'millrace/kit';
import { type ColumnDetails, type Columns, columnsOption, type RowOf } from '../columns/columns.ts';
import type { FileChannel, Location } from '../file-channel.ts';
import { type Newline, startLines } from '../records/line-scanner.ts';
import { ANY_LINE, lineOptions, lineSelector, LineTypes } from '../records/line-types.ts';
import type {
  Ends,
  Grouped,
  LineOptions,
  LineSelector,
  RecordOf,
  RecordTypes,
  TypedRecords,
  WrittenOf,
} from '../records/options.ts';
import { recordChannel } from '../records/record-channel.ts';
import { schemaOf, schemaOptions } from '../records/schema.ts';
import { layoutOf, placement } from './fields.ts';
import { fixedPrinter } from './fixed-printer.ts';
import { FixedScanner } from './fixed-scanner.ts';

export type FixedColumn = ColumnDetails & {
  /** For writing. By default numbers stand at the right, and all else at the left. */
  align?: 'left' | 'right';
  pad?: ' ' | '0';
} & (
    | {
        /** Its first and last position, counted from 1. With no last, it is the rest of the line. */
        at: readonly [first: number, last?: number];
      }
    | {
        /** It follows the column before it, or the prefix. */
        width: number;
      }
  );

type FixedColumns = Columns<FixedColumn>;

export interface FixedWidthOptions<Row = unknown> extends LineOptions, Ends<Row, LineSelector, FixedColumns> {
  /** How many characters each line has. By default a line ends with its last column. */
  length?: number;
  /** Whether lines may lack spaces at their end, or have more. Default false, as a line that was cut looks the same. */
  ragged?: boolean;
  /** The line break that is written. Default `\n`. With `''`, records of `length` are read and written without any. */
  newline?: '\n' | '\r\n' | '';
  /** Whether to drop space around text. Default true. */
  trim?: boolean;
}

type FixedTypes = RecordTypes<LineSelector, FixedColumns>;

const fixedOptions = option.object({
  ...schemaOptions(columnsOption(placement), lineSelector),
  length: option.optional(option.wholeNumber(1)),
  ragged: option.withDefault(option.boolean, false),
  trim: option.withDefault(option.boolean, true),
  ...lineOptions,
  newline: option.withDefault(option.oneOf('\n', '\r\n', ''), '\n'),
});

/** A file whose fields are told by their positions in a line. */
export function fixedWidth<const C extends FixedColumns>(
  location: Location,
  options: FixedWidthOptions<RowOf<C>> & { columns: C },
): FileChannel<RowOf<C>>;
export function fixedWidth<const R extends FixedTypes, Control extends keyof R = never>(
  location: Location,
  options: FixedWidthOptions<RecordOf<R>> & TypedRecords<R, Control> & Grouped<R>,
): FileChannel<RecordOf<R>[], readonly WrittenOf<R, Control>[]>;
export function fixedWidth<const R extends FixedTypes, Control extends keyof R = never>(
  location: Location,
  options: FixedWidthOptions<RecordOf<R>> & TypedRecords<R, Control>,
): FileChannel<RecordOf<R>, WrittenOf<R, Control>>;
export function fixedWidth(location: Location, options: unknown): FileChannel<unknown, never> {
  const label = 'fixedWidth()';
  const settings = fixedOptions(options, label);
  const { length, newline, skipLines } = settings;
  if (!settings.columns && !settings.records) throw new RefusedError(`${label} needs columns or records`);
  if (newline === '' && (length === undefined || skipLines > 0))
    throw new RefusedError(`${label}: records with no line breaks need the option length, and can't have skipLines`);
  const schema = schemaOf(settings, ANY_LINE, label);
  const { kinds } = schema;
  const layouts = kinds.map((kind) => layoutOf(kind, length, label));
  const shared = { ...settings, kinds, layouts, types: new LineTypes(kinds, settings.ignore, label) };
  return recordChannel(location, settings, {
    label,
    schema,
    openScanner: async (text, cells, known: Newline | number | undefined) =>
      new FixedScanner(text, cells, known ?? (newline === '' ? length! : await startLines(text, skipLines)), shared),
    openPrinter: fixedPrinter(schema, shared),
    isBare: true,
  });
}
