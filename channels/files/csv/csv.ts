import { RefusedError } from 'millrace';
import { option } from 'millrace/kit';
import { type Columns, columnsOption, type FromColumn, fromOption, type RowOf } from '../columns/columns.ts';
import type { FileChannel, Location } from '../file-channel.ts';
import { ANY_LINE, lineOptions, lineSelector, LineTypes, type Selector } from '../records/line-types.ts';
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
import { type Schema, schemaOf, schemaOptions } from '../records/schema.ts';
import { csvPrinter } from './csv-printer.ts';
import { CsvScanner } from './csv-scanner.ts';
import { findLayout } from './layout.ts';
import type { CsvKind, Layout } from './row-maker.ts';

/**
 * `header` says whether a row names the columns (default true, except with `records`), or describes a header record.
 * Without names, the columns are taken by position.
 */
export interface CsvOptions<Row = Record<string, string>>
  extends LineOptions, Ends<Row, LineSelector, Columns, boolean> {
  /** Whether a row of names follows a header record. Default false. */
  names?: boolean;
  /** By default a comma, semicolon, tab or pipe is recognised, and a comma is written. */
  delimiter?: string;
  /** The line break that is written. Default `\n`. */
  newline?: '\n' | '\r\n';
  /** Whether to drop unquoted space around cells. Default true. */
  trim?: boolean;
  /** Whether to write an apostrophe before text that a spreadsheet would run as a formula. Default true. */
  escapeFormulas?: boolean;
}

type CsvTypes = RecordTypes<LineSelector, Columns>;

/** The records as they are read, or written. */
type Side = Schema<FromColumn, Selector> & { types: LineTypes<CsvKind>; hasNames: boolean };

const schemaShape = schemaOptions(columnsOption(fromOption), lineSelector);

const csvOptions = option.object({
  ...schemaShape,
  header: (value, label) =>
    (typeof value === 'object' ? schemaShape.header : option.optional(option.boolean))(value, label),
  delimiter: option.optional(
    option.define('a character other than a quote or a line break', (value) =>
      typeof value === 'string' && /^[^"\r\n\uFEFF]+$/.test(value) ? value : undefined,
    ),
  ),
  names: option.optional(option.boolean),
  trim: option.withDefault(option.boolean, true),
  escapeFormulas: option.withDefault(option.boolean, true),
  ...lineOptions,
});

/** A file of delimited rows. Columns that aren't declared are text. */
export function csv<const C extends Columns>(
  location: Location,
  options: CsvOptions<RowOf<C>> & { columns: C },
): FileChannel<RowOf<C>>;
export function csv<const R extends CsvTypes, Control extends keyof R = never>(
  location: Location,
  options: CsvOptions<RecordOf<R>> & TypedRecords<R, Control> & Grouped<R>,
): FileChannel<RecordOf<R>[], readonly WrittenOf<R, Control>[]>;
export function csv<const R extends CsvTypes, Control extends keyof R = never>(
  location: Location,
  options: CsvOptions<RecordOf<R>> & TypedRecords<R, Control>,
): FileChannel<RecordOf<R>, WrittenOf<R, Control>>;
export function csv(
  location: Location,
  options: CsvOptions<string[]> & { header: false | object },
): FileChannel<string[], object>;
export function csv(location: Location, options?: CsvOptions): FileChannel<Record<string, string>, object>;
export function csv(location: Location, options?: unknown): FileChannel<unknown, never> {
  const label = 'csv()';
  const settings = csvOptions(options, label);
  const { header = !settings.records, delimiter = ',' } = settings;
  const record = typeof header === 'object' ? header : undefined;
  const hasNames = settings.names ?? header === true;
  if (settings.names !== undefined && !record) throw new RefusedError(`${label}: names only goes with a header record`);
  if (hasNames && settings.records)
    throw new RefusedError(`${label}: the columns of records go by position, so the file can't have a row of names`);
  if (hasNames && record?.totals)
    throw new RefusedError(`${label}: a header above the names is read as a title, so it can't have totals`);
  const { columns, records, totals, group, trailer, skipLines, trim, newline, escapeFormulas, decimalMark } = settings;
  const sideOf = (headerRecord: typeof record): Side => {
    const schema = schemaOf({ columns, records, totals, group, trailer, header: headerRecord }, ANY_LINE, label);
    return { types: new LineTypes(schema.kinds, settings.ignore, label), hasNames, ...schema };
  };
  const written = sideOf(record);
  const reading = {
    delimiter: settings.delimiter,
    skipLines,
    trim,
    ...(hasNames && record ? sideOf(undefined) : written),
  };
  return recordChannel(location, settings, {
    label,
    schema: written,
    readSchema: reading,
    openScanner: async (text, cells, layout: Layout | undefined) =>
      new CsvScanner(text, cells, layout?.width ? layout : await findLayout(text, reading), reading),
    openPrinter: csvPrinter(written, {
      types: written.types,
      hasNames,
      delimiter,
      newline,
      escapeFormulas,
      decimalMark,
    }),
  });
}
