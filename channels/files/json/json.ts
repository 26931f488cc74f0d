import { RefusedError } from 'millrace';
import { option } from 'millrace/kit';
import { type Columns, columnsOption, fromOption, type RowOf } from '../columns/columns.ts';
import type { FileChannel, Location } from '../file-channel.ts';
import type { EndRecord, FormatOptions } from '../records/options.ts';
import { recordChannel } from '../records/record-channel.ts';
import { formatOptions, schemaOf, schemaOptions } from '../records/schema.ts';
import { jsonPrinter } from './json-printer.ts';
import { type Cursor, JsonScanner } from './json-scanner.ts';

export interface JsonOptions<Row = never> extends FormatOptions {
  /** Where the array is, such as `'data.orders'`. `*` stands for each item or value. By default it is the document. */
  path?: string;
  /** Fields of the document that are written before the array. */
  header?: Omit<EndRecord<never, Columns>, 'totals'>;
  /** Fields of the document that are written after the array, and are read wherever they stand. */
  trailer?: EndRecord<NoInfer<Row>, Columns>;
}

const { columns, header, trailer } = schemaOptions(columnsOption(fromOption), {});

const jsonOptions = option.object({
  path: option.withDefault(
    option.define("keys with dots between them, such as 'data.orders'", (value) => {
      if (typeof value !== 'string' || /^\$|[[\]]/.test(value)) return undefined;
      const steps = value === '' ? [] : value.split('.');
      return steps.includes('') ? undefined : steps;
    }),
    '',
  ),
  columns,
  header,
  trailer,
  ...formatOptions,
});

/** The items of an array in a JSON document, which need not fit in memory. */
export function json<const C extends Columns>(
  location: Location,
  options: JsonOptions<RowOf<C>> & { columns: C },
): FileChannel<RowOf<C>>;
export function json<T = unknown>(location: Location, options?: JsonOptions<T>): FileChannel<T>;
export function json(location: Location, options?: unknown): FileChannel<unknown, never> {
  const label = 'json()';
  const settings = jsonOptions(options, label);
  const { path } = settings;
  if (path.length === 0 && (settings.header ?? settings.trailer))
    throw new RefusedError(`${label}: a header or trailer stands beside the array, so that needs a path`);
  if (settings.header?.totals)
    throw new RefusedError(`${label}: totals belong in the trailer, whose fields are read wherever they stand`);
  const schema = schemaOf(settings, {}, label);
  const readSchema = schemaOf({ ...settings, header: undefined }, {}, label);
  return recordChannel(location, settings, {
    label,
    schema,
    readSchema,
    async openScanner(text, cells, cursor: Cursor | undefined) {
      const { Tokenizer } = await import('@streamparser/json');
      const { plain, trailer } = readSchema;
      return new JsonScanner(text, cells, cursor, {
        path,
        plain: plain!,
        trailer,
        newTokenizer: () => new Tokenizer(),
      });
    },
    openPrinter: jsonPrinter(schema, path),
  });
}
