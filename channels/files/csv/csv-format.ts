import { RecordError, show, type SinkContext, toJson } from 'millrace';
import { ByteWriter, stopsAt } from '../../byte-writer.ts';
import { formatEach, type RecordWriter } from '../format.ts';

export interface FormatSettings {
  declared: string[] | undefined;
  header: boolean;
  delimiter: string;
  escapeFormulas: boolean;
}

/** Text that a spreadsheet would run. A number with a sign is no such text. */
const FORMULA = /^(?![-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?$)[=+\-@\t\r]/i;

const NEEDS_QUOTES = /["\r\n\uFEFF]|^\s|\s$/;

const NEWLINE = 10;

/** The columns are the declared ones, or else the fields of the first row. */
export function csvFormat<T>({
  declared,
  header,
  delimiter,
  escapeFormulas,
}: FormatSettings): RecordWriter<T, string[]> {
  const writer = new ByteWriter();
  const stops = stopsAt(`"\r\n${delimiter}`);
  const noStops = stopsAt('');

  function writeCell(value: unknown): void {
    if (typeof value === 'number' && writer.digits(value)) return;
    const cell = cellOf(value);
    if (isOrdinary(cell.charCodeAt(0)) && isOrdinary(cell.charCodeAt(cell.length - 1)) && writer.plain(cell, stops))
      return;
    const text = escapeFormulas && typeof value !== 'number' && FORMULA.test(cell) ? `'${cell}` : cell;
    const isQuoted = text !== cell || NEEDS_QUOTES.test(cell) || cell.includes(delimiter);
    if (cell !== '') writer.text(isQuoted ? `"${text.replaceAll('"', '""')}"` : cell);
  }

  function writeLine(cells: readonly unknown[]): void {
    const start = writer.length;
    for (let at = 0; at < cells.length; at++) {
      if (at > 0 && !writer.plain(delimiter, noStops)) writer.text(delimiter);
      writeCell(cells[at]);
    }
    // An empty line would be no row.
    if (writer.length === start) writer.text('""');
    writer.byte(NEWLINE);
  }

  return {
    rows(rows, known) {
      const fields = known ?? declared ?? fieldsOf(rows.find((row) => typeof row === 'object' && row !== null));
      const names = new Set(fields);
      writer.length = 0;
      if (header && !known && fields.length > 0) writeLine(fields);
      formatEach(rows, (row) => writeLine(cellsOf(row, fields, names)));
      return { bytes: writer.take(), state: fields };
    },
    end(known, { columns }: SinkContext) {
      const fields = declared ?? (columns && Object.keys(columns));
      writer.length = 0;
      if (header && fields && !known) writeLine(fields);
      return writer.take();
    },
  };
}

/** Whether a cell that starts or ends with this character is sure to be neither padded nor a formula. */
function isOrdinary(code: number): boolean {
  return (code >= 48 && code <= 57) || (code > 64 && code < 127);
}

function fieldsOf(row: unknown): string[] {
  return typeof row === 'object' && row !== null && !Array.isArray(row) ? Object.keys(row) : [];
}

function cellsOf(row: unknown, fields: string[], names: Set<string>): unknown[] {
  if (Array.isArray(row) && (fields.length === 0 || row.length === fields.length)) return row;
  if (typeof row !== 'object' || row === null || Array.isArray(row)) {
    throw new RecordError(
      `a CSV row must be an object, or an array with a value for each column, but it is ${show(row)}`,
    );
  }
  const cells: unknown[] = [];
  for (const name in row) {
    if (name !== fields[cells.length]) return cellsByName(row, fields, names);
    cells.push((row as Record<string, unknown>)[name]);
  }
  return cells.length === fields.length ? cells : cellsByName(row, fields, names);
}

function cellsByName(row: object, fields: string[], names: Set<string>): unknown[] {
  const unknown = Object.keys(row).find((name) => !names.has(name));
  if (unknown !== undefined)
    throw new RecordError(
      `the field ${show(unknown)} has no column in the file, which has ${show(fields)}. Declare all columns with the option columns`,
    );
  return fields.map((name) => (Object.hasOwn(row, name) ? (row as Record<string, unknown>)[name] : undefined));
}

function cellOf(value: unknown): string {
  if (typeof value === 'string') return value;
  if (value === null || value === undefined) return '';
  if (typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean') return String(value);
  const json = toJson(value);
  return json.startsWith('"') ? (JSON.parse(json) as string) : json;
}
