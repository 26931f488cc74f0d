import { option } from 'millrace';
import { type FileChannel, fileChannel, type FileOptions, fileOptions, type Location } from '../file-channel.ts';
import { type Columns, columnsOption, type RowOf } from './columns.ts';
import { csvFormat } from './csv-format.ts';
import { CsvReader, type Learned } from './csv-reader.ts';
import type { DateOrder } from './dates.ts';
import type { DecimalMark } from './numbers.ts';

export interface CsvOptions extends FileOptions {
  /** Whether the file has a header (default true). Without one, the columns are taken by position. */
  header?: boolean;
  /** By default a comma, semicolon, tab or pipe is recognised, and a comma is written. */
  delimiter?: string;
  /** Whether to drop unquoted space around cells. Default true. */
  trim?: boolean;
  /** These settle `1,234` and `03/04/2026` where nothing in the column does. */
  decimalMark?: DecimalMark;
  dateOrder?: DateOrder;
  /** Whether to write an apostrophe before text that a spreadsheet would run as a formula. Default true. */
  escapeFormulas?: boolean;
}

const csvOptions = option.object({
  ...fileOptions,
  columns: option.optional(columnsOption),
  header: option.withDefault(option.boolean, true),
  delimiter: option.optional(
    option.define('a character other than a quote or a line break', (value) =>
      typeof value === 'string' && /^[^"\r\n\uFEFF]+$/.test(value) ? value : undefined,
    ),
  ),
  trim: option.withDefault(option.boolean, true),
  decimalMark: option.optional(option.oneOf('.', ',')),
  dateOrder: option.optional(option.oneOf('dmy', 'mdy')),
  escapeFormulas: option.withDefault(option.boolean, true),
});

/** A CSV file. It is read from a path or a URL, and written to a path. Columns that aren't declared are text. */
export function csv<const C extends Columns>(
  location: Location,
  options: CsvOptions & { columns: C },
): FileChannel<RowOf<C>, RowOf<C>>;
export function csv(location: Location, options: CsvOptions & { header: false }): FileChannel<string[], object>;
export function csv(location: Location, options?: CsvOptions): FileChannel<Record<string, string>, object>;
export function csv<T>(location: Location, options?: CsvOptions & { columns?: Columns }): FileChannel<T, T> {
  const settings = csvOptions(options, 'csv()');
  const { columns, delimiter = ',' } = settings;
  return {
    ...fileChannel<T, Learned, string[]>(location, 'csv()', settings, {
      read: (text, learned, { showsKeys }) => CsvReader.open(text, { ...settings, showsKeys }, learned),
      write: csvFormat({ ...settings, delimiter, declared: columns && Object.keys(columns) }),
    }),
    columns: columns && Object.fromEntries(Object.entries(columns).map(([name, { type }]) => [name, type])),
  };
}
