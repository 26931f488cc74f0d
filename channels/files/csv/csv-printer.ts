import { type ByteWriter, stopsAt } from '../../byte-writer.ts';
import { refuseHalfPairs } from '../../half-pairs.ts';
import { lazy } from '../../lazy.ts';
import { anyText, cellText } from '../columns/cell-text.ts';
import { type Column, type FromColumn, isNumeric, textColumn } from '../columns/columns.ts';
import type { DecimalMark } from '../columns/numbers.ts';
import { linePrinter, type LineTypes, type Selector } from '../records/line-types.ts';
import type { OpenPrinter } from '../records/record-writer.ts';
import { RowValues } from '../records/row-values.ts';
import type { Schema } from '../records/schema.ts';
import { Tokenizer } from './tokenizer.ts';

export interface CsvWriting {
  types: LineTypes;
  hasNames: boolean;
  delimiter: string;
  newline: string;
  escapeFormulas: boolean;
  decimalMark: DecimalMark | undefined;
}

/** Text that a spreadsheet would run, some also in its full-width form. A number with a sign is no such text. */
const FORMULA = /^(?![-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?$)[=+\-@\t\r\n\uFF1D\uFF0B\uFF0D\uFF20]/i;

const NEEDS_QUOTES = /["\r\n\uFEFF]|^\s|\s$/;

const QUOTE = 34;

/** The columns are the declared ones, or else the fields of the first row, which are then the printer's state. */
export function csvPrinter(schema: Schema<FromColumn, Selector>, writing: CsvWriting): OpenPrinter<string[]> {
  const { kinds, plain } = schema;
  const { delimiter, newline, hasNames } = writing;
  const tokenizer = lazy(() => new Tokenizer({ delimiter, newline: '\n' }, true));
  const firstCellOf = (line: string): string => (tokenizer().rowAt(`${line}\n`, 0) as { cells: string[] }).cells[0]!;
  const stops = lazy(() => stopsAt(`"\r\n${delimiter}`));

  return (out, known, { rows, context }) => {
    const first = rows.find((row) => typeof row === 'object' && row !== null);
    const shape = rows.length === 0 ? context.columns : first;
    const fields = known ?? (plain?.columns || !plain || !shape || Array.isArray(shape) ? [] : Object.keys(shape));
    const writer = new RowWriter(out, stops(), writing);
    const layouts = kinds.map(({ columns = fields.map(textColumn), isTagged, selector }) => ({
      columns: columns as FromColumn[],
      prefix: selector.prefix,
      values: new RowValues(columns, isTagged),
    }));
    const printer = linePrinter(
      out,
      schema,
      writing,
      (kind, row) => {
        const { columns, prefix, values } = layouts[kind.index]!;
        writer.write(prefix, values.of(row), columns);
      },
      firstCellOf,
    );
    return {
      ...printer,
      state: fields,
      open(header) {
        printer.open(header);
        const names = hasNames ? layouts[plain!.index]!.columns.map(({ name, from }) => from ?? name) : [];
        if (names.length === 0) return;
        writer.write(undefined, names, []);
        out.text(newline);
      },
    };
  };
}

class RowWriter {
  readonly #out: ByteWriter;
  readonly #stops: Uint8Array;
  readonly #writing: CsvWriting;
  /** Negative unless the delimiter is one character of ASCII. */
  readonly #delimiter: number;

  constructor(out: ByteWriter, stops: Uint8Array, writing: CsvWriting) {
    const { delimiter } = writing;
    this.#out = out;
    this.#stops = stops;
    this.#writing = writing;
    this.#delimiter = Buffer.byteLength(delimiter) === 1 ? delimiter.charCodeAt(0) : -1;
  }

  write(prefix: string | undefined, values: readonly unknown[], columns: readonly Column[]): void {
    const out = this.#out;
    const start = out.length;
    let isEmpty = prefix === undefined;
    if (prefix !== undefined) this.#writeText(prefix, false);
    for (let at = 0; at < values.length; at++) {
      if (at > 0 || prefix !== undefined) this.#delimit();
      const before = out.length;
      this.#writeCell(values[at], columns[at]);
      if (out.length > before) isEmpty = false;
    }
    if (!isEmpty) return;
    // Without the quotes it would be an empty row, which is no record.
    out.length = start;
    out.text(`""${this.#writing.delimiter.repeat(Math.max(0, values.length - 1))}`);
  }

  #delimit(): void {
    if (this.#delimiter < 0) this.#out.text(this.#writing.delimiter);
    else this.#out.byte(this.#delimiter);
  }

  #writeCell(value: unknown, column: Column | undefined): void {
    const { decimalMark, escapeFormulas } = this.#writing;
    if (column === undefined || column.type === 'text') {
      if (typeof value !== 'number')
        this.#writeText(typeof value === 'string' ? value : anyText(value), escapeFormulas, column);
      else if (!this.#out.digits(value)) this.#writeText(String(value).replace('.', decimalMark ?? '.'), false);
    } else if (typeof value !== 'number' || !isNumeric(column) || column.scale || !this.#out.digits(value)) {
      this.#writeText(cellText(value, column, decimalMark), false);
    }
  }

  #writeText(cell: string, escapesFormula: boolean, column?: Column): void {
    const out = this.#out;
    if (cell === '') return;
    const isSafe = isOrdinary(cell.charCodeAt(0)) && isOrdinary(cell.charCodeAt(cell.length - 1));
    if (isSafe && out.plain(cell, this.#stops)) return;
    refuseHalfPairs(cell, column?.name ?? 'a cell');
    const text = escapesFormula && FORMULA.test(cell) ? `'${cell}` : cell;
    const { delimiter } = this.#writing;
    // A cell that ends with part of a longer delimiter would run into it.
    if (text === cell && !NEEDS_QUOTES.test(cell) && !cell.includes(delimiter[0]!)) return out.text(cell);
    out.byte(QUOTE);
    out.text(text.replaceAll('"', '""'));
    out.byte(QUOTE);
  }
}

/** Whether a cell that starts or ends with this character is sure to be neither padded nor a formula. */
function isOrdinary(code: number): boolean {
  return (code >= 48 && code <= 57) || (code > 64 && code < 127);
}
