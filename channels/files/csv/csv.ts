import { option, type Sink, type Source } from 'millrace';
import { type FileReceipt, fileSink } from '../file-sink.ts';
import { placeOf } from '../place.ts';
import { encodingOption, textSource } from '../text-source.ts';
import { type Columns, columnsOption, type RowOf } from './columns.ts';
import { csvFormat } from './csv-format.ts';
import { CsvReader, type Learned } from './csv-reader.ts';
import type { DateOrder } from './dates.ts';
import type { DecimalMark } from './numbers.ts';

export interface CsvOptions {
  /** Whether the file has a header (default true). Without one, the columns are taken by position. */
  header?: boolean;
  /** By default a comma, semicolon, tab or pipe is recognised, and a comma is written. */
  delimiter?: string;
  /** For reading. Default `utf-8`. */
  encoding?: string;
  /** Whether to drop unquoted space around cells. Default true. */
  trim?: boolean;
  /** These settle `1,234` and `03/04/2026` where nothing in the column does. */
  decimalMark?: DecimalMark;
  dateOrder?: DateOrder;
  /** Lets the sink replace a file that this instance didn't write. */
  overwrite?: boolean;
  /** Whether to write an apostrophe before text that a spreadsheet would run as a formula. Default true. */
  escapeFormulas?: boolean;
}

const csvOptions = option.object({
  columns: option.optional(columnsOption),
  header: option.withDefault(option.boolean, true),
  delimiter: option.optional(
    option.define('a character other than a quote or a line break', (value) =>
      typeof value === 'string' && /^[^"\r\n\uFEFF]+$/.test(value) ? value : undefined,
    ),
  ),
  encoding: encodingOption,
  trim: option.withDefault(option.boolean, true),
  decimalMark: option.optional(option.oneOf('.', ',')),
  dateOrder: option.optional(option.oneOf('dmy', 'mdy')),
  overwrite: option.withDefault(option.boolean, false),
  escapeFormulas: option.withDefault(option.boolean, true),
});

/** A CSV file. It is read from a path or a URL, and written to a path. Columns that aren't declared are text. */
export function csv<const C extends Columns>(
  location: string | URL,
  options: CsvOptions & { columns: C },
): Source<RowOf<C>> & Sink<RowOf<C>, FileReceipt>;
export function csv(
  location: string | URL,
  options: CsvOptions & { header: false },
): Source<string[]> & Sink<object, FileReceipt>;
export function csv(
  location: string | URL,
  options?: CsvOptions,
): Source<Record<string, string>> & Sink<object, FileReceipt>;
export function csv<T>(
  location: string | URL,
  options?: CsvOptions & { columns?: Columns },
): Source<T> & Sink<T, FileReceipt> {
  const place = placeOf(location, 'the first argument of csv()');
  const settings = csvOptions(options, 'csv()');
  const { columns, encoding, overwrite, delimiter = ',' } = settings;
  return {
    ...textSource<T, Learned>(place, encoding, (text, learned, { showsKeys }) =>
      CsvReader.open(text, { ...settings, showsKeys }, learned),
    ),
    ...fileSink<T>(place, overwrite, csvFormat({ ...settings, delimiter, declared: columns && Object.keys(columns) })),
    columns: columns && Object.fromEntries(Object.entries(columns).map(([name, { type }]) => [name, type])),
  };
}
