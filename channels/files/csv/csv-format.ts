import { RecordError, show, type SinkContext, toJson } from 'millrace';
import { formatEach, type TextFormat } from '../file-sink.ts';

export interface FormatSettings {
  declared: string[] | undefined;
  header: boolean;
  delimiter: string;
  escapeFormulas: boolean;
}

/** Text that a spreadsheet would run. A number with a sign is no such text. */
const FORMULA = /^(?![-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?$)[=+\-@\t\r]/i;

/** The columns are the declared ones, or else the fields of the first row. */
export function csvFormat<T>({ declared, header, delimiter, escapeFormulas }: FormatSettings): TextFormat<T> {
  const either = `["\\r\\n\\uFEFF]|^\\s|\\s$|${delimiter.replaceAll(/\W/g, '\\$&')}`;
  const needsQuotes = new RegExp(either);
  const needsCare = new RegExp(`${either}|^[-=+@]`);

  function written(cell: string): string {
    if (!needsCare.test(cell)) return cell;
    const text = escapeFormulas && FORMULA.test(cell) ? `'${cell}` : cell;
    return text !== cell || needsQuotes.test(cell) ? `"${text.replaceAll('"', '""')}"` : cell;
  }

  /** An empty line would be no row. */
  function lineOf(cells: readonly unknown[]): string {
    return cells.map((cell) => (typeof cell === 'number' ? cell : written(cellOf(cell)))).join(delimiter) || '""';
  }

  return {
    format(rows, known) {
      const fields = known ?? declared ?? fieldsOf(rows.find((row) => typeof row === 'object' && row !== null));
      const names = new Set(fields);
      const lines = formatEach(rows, (row) => lineOf(cellsOf(row, fields, names)));
      if (header && !known && fields.length > 0) lines.unshift(lineOf(fields));
      lines.push('');
      return { text: lines.join('\n'), fields };
    },
    empty({ columns }: SinkContext) {
      const fields = declared ?? (columns && Object.keys(columns));
      return header && fields ? `${lineOf(fields)}\n` : '';
    },
  };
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
  const given = Object.keys(row);
  if (given.length === fields.length && given.every((name, at) => name === fields[at])) return Object.values(row);
  const unknown = given.find((name) => !names.has(name));
  if (unknown !== undefined)
    throw new RecordError(
      `the field ${show(unknown)} has no column in the file, which has ${show(fields)}. Declare all columns with the option columns`,
    );
  return fields.map((name) => (Object.hasOwn(row, name) ? (row as Record<string, unknown>)[name] : undefined));
}

function cellOf(value: unknown): string {
  if (typeof value === 'string') return value;
  if (value === null || value === undefined) return '';
  if (typeof value === 'bigint' || typeof value === 'boolean') return String(value);
  const json = toJson(value);
  return json.startsWith('"') ? (JSON.parse(json) as string) : json;
}
