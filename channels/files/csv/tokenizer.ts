import Papa from 'papaparse';
import { lazy } from '../../lazy.ts';
import { isPadding } from '../columns/cell-reader.ts';
import { escapePattern } from '../records/escape-pattern.ts';
import { endOfLine, type Newline } from '../records/line-scanner.ts';

export interface Dialect {
  delimiter: string;
  newline: Newline;
}

export interface TokenizedRow {
  cells: string[];
  /** Before and after its last line break. */
  end: number;
  next: number;
  lineCount: number;
}

interface Parsed {
  data: string[][];
  errors: { row: number }[];
  meta: { cursor: number };
}

interface Parser {
  parse(text: string, baseIndex: number, ignoreLastRow: true): Parsed;
}

/** papaparse's tokenizer, which its streaming modes also call. `Papa.parse` around it takes three times as long. */
const PapaParser = Papa.Parser as unknown as new (config: Dialect & { fastMode: false; preview?: 1 }) => Parser;

/** How much text is parsed in one call. It bounds what is parsed beyond a page, and how far a stray quote can reach. */
const PIECE = 4096;

/** Has papaparse cut rows into their cells, and says where each row ends. */
export class Tokenizer {
  readonly #delimiter: string;
  readonly #newline: Newline;
  readonly #trim: boolean;
  readonly #oneRow: Parser;
  readonly #manyRows: Parser;
  /** The rows of the last piece, up to a malformed one. Each starts at its index of `#starts`, and ends at the next. */
  #rows: string[][] = [];
  #starts = [0];
  #index = 0;
  #pieceEnd = 0;
  readonly #padding = lazy(() => paddingOf(this.#delimiter));

  constructor({ delimiter, newline }: Dialect, trim: boolean) {
    this.#delimiter = delimiter;
    this.#newline = newline;
    this.#trim = trim;
    this.#oneRow = new PapaParser({ delimiter, newline, fastMode: false, preview: 1 });
    this.#manyRows = new PapaParser({ delimiter, newline, fastMode: false });
  }

  /** Must be called before `lineAt` is given other lines, or goes back in them. */
  rewind(): void {
    this.#pieceEnd = 0;
  }

  /** The cells of a line, which is parsed along with those after it. Undefined if it takes `rowAt` to tell. */
  lineAt(lines: string, start: number, end: number, next: number): string[] | undefined {
    if (start >= this.#pieceEnd) this.#parsePiece(lines, start);
    const starts = this.#starts;
    let index = this.#index;
    while (index < starts.length && starts[index]! < start) index++;
    this.#index = index;
    const cells = starts[index] === start && starts[index + 1] === next ? this.#rows[index] : undefined;
    if (!cells) return undefined;
    const last = cells.length - 1;
    // The `\r` of a line break ends up in the last cell, unless that is quoted.
    if (end < next - 1 && cells[last]!.endsWith('\r')) {
      if (lines.slice(start, end).trimEnd().endsWith('"')) return undefined;
      cells[last] = cells[last]!.slice(0, end + 1 - next);
    }
    if (!this.#trim || !hasPadding(cells)) return cells;
    const raw = lines.slice(start, end);
    return this.#hasPaddedQuote(raw) ? undefined : this.#unpad(cells, raw);
  }

  /** After `lineAt` has failed for the line that ends at `lineEnd`: its row, if that was parsed whole along with it. */
  longRowAt(lines: string, start: number, lineEnd: number): TokenizedRow | undefined {
    const next = this.#starts[this.#index] === start ? this.#starts[this.#index + 1] : undefined;
    if (next === undefined || next <= lineEnd) return undefined;
    const end = endOfLine(lines, start, next);
    const cells = this.lineAt(lines, start, end, next);
    return cells && { cells, end, next, lineCount: this.#linesIn(cells) };
  }

  /** The row that starts at `start` of some whole lines. It is `open` if they end within its quotes. */
  rowAt(lines: string, start: number): TokenizedRow | 'open' | 'malformed' {
    const newline = this.#newline;
    let next = lines.indexOf(newline, start) + 1;
    let end = endOfLine(lines, start, next);
    let cells = this.#parse(lines.slice(start, end));
    if (cells !== 'open') return cells === 'malformed' ? cells : { cells, end, next, lineCount: 1 };

    // The text that is tried doubles, so a long row takes linear time, and a malformed one little.
    for (let reach = next; cells === 'open'; cells = this.#parse(lines.slice(start, reach - 1))) {
      if (reach === lines.length) return 'open';
      reach = lines.indexOf(newline, 2 * reach - start) + 1 || lines.length;
    }
    if (cells === 'malformed') return cells;
    const lineCount = this.#linesIn(cells);
    next = this.#afterLines(lines, start, lineCount);
    end = endOfLine(lines, start, next);
    cells = this.#parse(lines.slice(start, end));
    return typeof cells === 'string' ? 'malformed' : { cells, end, next, lineCount };
  }

  #parsePiece(lines: string, start: number): void {
    const end = lines.indexOf(this.#newline, start + PIECE) + 1 || lines.length;
    const { data, errors, meta } = this.#manyRows.parse(lines.slice(start, end), start, true);
    const rows = (this.#rows = errors[0] ? data.slice(0, errors[0].row) : data);
    const startsIf = (isMultiline: boolean): number[] => {
      const starts = [start];
      for (let index = 0, next = start; index < rows.length; index++) {
        next = this.#afterLines(lines, next, isMultiline ? this.#linesIn(rows[index]!) : 1);
        starts.push(next);
      }
      return starts;
    };
    // Having papaparse report each row's end would make twice the garbage.
    const starts = startsIf(errors.length > 0);
    this.#starts = errors.length > 0 || starts.at(-1) === meta.cursor ? starts : startsIf(true);
    // What follows a malformed row is parsed anew.
    this.#pieceEnd = errors.length > 0 ? starts.at(-1)! + 1 : end;
    this.#index = 0;
  }

  #afterLines(lines: string, start: number, count: number): number {
    let next = start;
    for (let left = count; left > 0; left--) next = lines.indexOf(this.#newline, next) + 1;
    return next;
  }

  #linesIn(cells: readonly string[]): number {
    const newline = this.#newline;
    let count = 1;
    for (const cell of cells) for (let at = cell.indexOf(newline); at >= 0; at = cell.indexOf(newline, at + 1)) count++;
    return count;
  }

  /** The first row's cells. */
  #parse(text: string): string[] | 'open' | 'malformed' {
    const raw = this.#trim && this.#hasPaddedQuote(text) ? text.replaceAll(this.#padding().all, '$1$2') : text;
    const { data, errors } = this.#oneRow.parse(raw + this.#newline, 0, true);
    const [cells] = data;
    if (errors.length > 0) return 'malformed';
    if (!cells) return 'open';
    return this.#trim && hasPadding(cells) ? this.#unpad(cells, raw) : cells;
  }

  /** Space before an opening quote would keep papaparse from seeing the quotes. */
  #hasPaddedQuote(text: string): boolean {
    return text.includes('"') && this.#padding().any.test(text);
  }

  /** Space inside quotes is part of the value. papaparse doesn't say which cells had them, but their lengths do. */
  #unpad(cells: string[], raw: string): string[] {
    const delimiter = this.#delimiter;
    let start = 0;
    return cells.map((cell) => {
      const isQuoted = raw[start] === '"';
      start = raw.indexOf(delimiter, start + (isQuoted ? cell.replaceAll('"', '""').length + 2 : 0)) + delimiter.length;
      return isQuoted || !isPadded(cell) ? cell : cell.trim();
    });
  }
}

function paddingOf(delimiter: string): { any: RegExp; all: RegExp } {
  const cellStart = `(^|${escapePattern(delimiter)})`;
  const space = `[${' \t\u00a0'.replace(delimiter, '')}]`;
  return { any: new RegExp(`${cellStart}${space}+"`), all: new RegExp(`${cellStart}${space}*((?:"[^"]*"?)+)`, 'g') };
}

function hasPadding(cells: readonly string[]): boolean {
  for (const cell of cells) if (isPadded(cell)) return true;
  return false;
}

function isPadded(cell: string): boolean {
  return cell.length > 0 && (isPadding(cell.charCodeAt(0)) || isPadding(cell.charCodeAt(cell.length - 1)));
}

export function isBlank(cells: readonly string[]): boolean {
  for (const cell of cells) if (cell.trim() !== '') return false;
  return true;
}
