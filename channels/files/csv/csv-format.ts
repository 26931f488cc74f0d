import { RecordError, show, type SinkContext, toJson } from 'millrace';
import Papa from 'papaparse';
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
  function lines(rows: string[][]): string {
    const quotes = (cell: string): boolean => cell !== cell.trim() || (cell === '' && rows[0]!.length === 1);
    return `${Papa.unparse(rows, { delimiter, newline: '\n', quotes, escapeFormulae: escapeFormulas && FORMULA })}\n`;
  }

  return {
    format(rows, known) {
      const fields = known ?? declared ?? fieldsOf(rows.find((row) => typeof row === 'object' && row !== null));
      const names = new Set(fields);
      const cells = formatEach(rows, (row) => cellsOf(row, fields, names));
      return { text: lines(header && !known && fields.length > 0 ? [fields, ...cells] : cells), fields };
    },
    empty({ columns }: SinkContext) {
      const fields = declared ?? (columns && Object.keys(columns));
      return header && fields ? lines([fields]) : '';
    },
  };
}

function fieldsOf(row: unknown): string[] {
  return typeof row === 'object' && row !== null && !Array.isArray(row) ? Object.keys(row) : [];
}

function cellsOf(row: unknown, fields: string[], names: Set<string>): string[] {
  if (Array.isArray(row) && (fields.length === 0 || row.length === fields.length)) return row.map(cellOf);
  if (typeof row !== 'object' || row === null || Array.isArray(row)) {
    throw new RecordError(
      `a CSV row must be an object, or an array with a value for each column, but it is ${show(row)}`,
    );
  }
  for (const name in row) {
    if (!names.has(name))
      throw new RecordError(
        `the field ${show(name)} has no column in the file, which has ${show(fields)}. Declare all columns with the option columns`,
      );
  }
  return fields.map((name) => cellOf(Object.hasOwn(row, name) ? (row as Record<string, unknown>)[name] : undefined));
}

function cellOf(value: unknown): string {
  if (typeof value === 'string') return value;
  if (value === null || value === undefined) return '';
  if (typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean') return String(value);
  const json = toJson(value);
  return json.startsWith('"') ? (JSON.parse(json) as string) : json;
}
