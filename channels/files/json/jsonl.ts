import { option } from 'millrace/kit';
import { type Columns, columnsOption, fromOption, type RowOf } from '../columns/columns.ts';
import type { FileCells } from '../columns/file-cells.ts';
import type { FileChannel, Location } from '../file-channel.ts';
import { type Line, LineScanner, type Newline, startLines } from '../records/line-scanner.ts';
import {
  ANY_LINE,
  lineOptions,
  linePrinter,
  lineSelector,
  LineTypes,
  type Selector,
  unknownType,
} from '../records/line-types.ts';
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
import type { TextStream } from '../text-stream.ts';
import { recordPrinter } from './record-text.ts';
import { type JsonKind, recordMaker } from './values.ts';

export interface JsonlOptions<Row = never> extends LineOptions, Ends<Row, LineSelector, Columns> {
  /** The line break that is written. Default `\n`. */
  newline?: '\n' | '\r\n';
}

type JsonlTypes = RecordTypes<LineSelector, Columns>;

const jsonlOptions = option.object({ ...schemaOptions(columnsOption(fromOption), lineSelector), ...lineOptions });

/** A file with one JSON value on each line. */
export function jsonl<const C extends Columns>(
  location: Location,
  options: JsonlOptions<RowOf<C>> & { columns: C },
): FileChannel<RowOf<C>>;
export function jsonl<const R extends JsonlTypes, Control extends keyof R = never>(
  location: Location,
  options: JsonlOptions<RecordOf<R>> & TypedRecords<R, Control> & Grouped<R>,
): FileChannel<RecordOf<R>[], readonly WrittenOf<R, Control>[]>;
export function jsonl<const R extends JsonlTypes, Control extends keyof R = never>(
  location: Location,
  options: JsonlOptions<RecordOf<R>> & TypedRecords<R, Control>,
): FileChannel<RecordOf<R>, WrittenOf<R, Control>>;
export function jsonl<T = unknown>(location: Location, options?: JsonlOptions<T>): FileChannel<T>;
export function jsonl(location: Location, options?: unknown): FileChannel<unknown, never> {
  const label = 'jsonl()';
  const settings = jsonlOptions(options, label);
  const schema = schemaOf(settings, ANY_LINE, label);
  const { kinds } = schema;
  const types = new LineTypes(kinds, settings.ignore, label);
  return recordChannel(location, settings, {
    label,
    schema,
    openScanner: async (text, cells, newline: Newline | undefined) =>
      new JsonlScanner(text, cells, newline ?? (await startLines(text, settings.skipLines)), { kinds, types }),
    openPrinter(out) {
      const printers = kinds.map((kind) => recordPrinter(out, kind));
      return linePrinter(out, schema, { types, newline: settings.newline }, ({ index }, row) => {
        const { prefix } = kinds[index]!.selector;
        if (prefix) out.text(prefix);
        printers[index]!(row);
      });
    },
    isBare: true,
  });
}

class JsonlScanner extends LineScanner<Newline> {
  readonly state: Newline;
  readonly #makers: ((line: string) => unknown)[];

  constructor(
    text: TextStream,
    cells: FileCells,
    newline: Newline,
    { kinds, types }: { kinds: (JsonKind & { selector: Selector })[]; types: LineTypes },
  ) {
    super(text, types, newline);
    this.state = newline;
    this.#makers = kinds.map((kind) => {
      const make = recordMaker(kind, cells);
      const { length } = kind.selector.prefix ?? '';
      return (line) => make(line.slice(length).trim());
    });
  }

  make(record: Line): unknown {
    if (!record.kind) throw unknownType(this.raw(record));
    return this.#makers[record.kind.index]!(this.raw(record));
  }
}
