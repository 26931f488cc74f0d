import { RefusedError } from 'millrace';
import { option } from 'millrace/kit';
import { type Columns, columnsOption, type RowOf } from '../columns/columns.ts';
import type { FileChannel, Location } from '../file-channel.ts';
import type { Ends, FormatOptions, RecordOf, RecordTypes, TypedRecords, WrittenOf } from '../records/options.ts';
import { recordChannel } from '../records/record-channel.ts';
import { formatOptions, schemaOf, schemaOptions } from '../records/schema.ts';
import { elementOption, pathOption } from './paths.ts';
import type { XmlObject } from './values.ts';
import { xmlPrinter } from './xml-printer.ts';
import { XmlScanner, type XmlState } from './xml-scanner.ts';

interface ByElement {
  /** A name, or the end of a path such as `'orders/order'`. Namespace prefixes don't matter. */
  element: string;
}

export interface XmlOptions<Row = XmlObject> extends FormatOptions, Ends<Row, ByElement, Columns> {
  /** Without columns: the elements that are always a list, even where there is only one. */
  lists?: readonly string[];
  /** Whether to drop space around an element's text. Default true. */
  trim?: boolean;
  /** Whether a document that has other data but no record is read as empty. Default false, as a typo looks the same. */
  allowEmpty?: boolean;
  /** The default namespace that is written. */
  namespace?: string;
}

const xmlOptions = option.object({
  element: option.optional(elementOption),
  ...schemaOptions(columnsOption({ from: option.optional(pathOption) }), { element: elementOption }),
  lists: option.withDefault(option.listOf(option.text), []),
  trim: option.withDefault(option.boolean, true),
  allowEmpty: option.withDefault(option.boolean, false),
  namespace: option.optional(option.text),
  ...formatOptions,
});

/** The elements of one name in an XML document, or of several names. */
export function xml<const C extends Columns>(
  location: Location,
  options: XmlOptions<RowOf<C>> & ByElement & { columns: C },
): FileChannel<RowOf<C>>;
export function xml<const R extends RecordTypes<ByElement, Columns>, Control extends keyof R = never>(
  location: Location,
  options: XmlOptions<RecordOf<R>> & TypedRecords<R, Control>,
): FileChannel<RecordOf<R>, WrittenOf<R, Control>>;
export function xml<T = XmlObject>(location: Location, options: XmlOptions<T> & ByElement): FileChannel<T, object>;
export function xml(location: Location, options: unknown): FileChannel<unknown, never> {
  const label = 'xml()';
  const settings = xmlOptions(options, label);
  const { element, records } = settings;
  if (!element === !records) throw new RefusedError(`${label} needs either element or records`);
  const schema = schemaOf(settings, { element: element ?? [] }, label);
  const { kinds } = schema;
  if (new Set(kinds.map(({ selector }) => selector.element.join('/'))).size < kinds.length)
    throw new RefusedError(`${label}: two types of record have the same element`);
  return recordChannel(location, settings, {
    label,
    schema,
    openScanner: (text, cells, state: XmlState | undefined) =>
      XmlScanner.open(text, cells, state, { ...settings, kinds }),
    openPrinter: xmlPrinter(schema, settings),
  });
}
