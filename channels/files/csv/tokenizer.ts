import Papa from 'papaparse';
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

interface Parser {
  parse(text: string, baseIndex: number, ignoreLastRow: true): { data: string[][]; errors: unknown[] };
}

/** papaparse's tokenizer, which its streaming modes also call. `Papa.parse` around it takes three times as long. */
const PapaParser = Papa.Parser as unknown as new (config: Dialect & { preview: 1; fastMode: false }) => Parser;

/** Cuts any row into its cells, with papaparse. */
export class Tokenizer {
  readonly #newline: Newline;
  readonly #trim: boolean;
  readonly #parser: Parser;
  /** Space before an opening quote would keep papaparse from seeing the quotes. */
  readonly #hasPaddedQuote: RegExp;
  readonly #paddedQuotes: RegExp;

  constructor({ delimiter, newline }: Dialect, trim: boolean) {
    const cellStart = `(^|${escapePattern(delimiter)})`;
    const space = `[${' \t\u00a0'.replace(delimiter, '')}]`;
    this.#newline = newline;
    this.#trim = trim;
    this.#parser = new PapaParser({ delimiter, newline, preview: 1, fastMode: false });
    this.#hasPaddedQuote = new RegExp(`${cellStart}${space}+"`);
    this.#paddedQuotes = new RegExp(`${cellStart}${space}*((?:"[^"]*"?)+)`, 'g');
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
    const lineCount = cells.join('').split(newline).length;
    for (let line = 1; line < lineCount; line++) next = lines.indexOf(newline, next) + 1;
    end = endOfLine(lines, start, next);
    cells = this.#parse(lines.slice(start, end));
    return typeof cells === 'string' ? 'malformed' : { cells, end, next, lineCount };
  }

  /** The first row's cells. */
  #parse(text: string): string[] | 'open' | 'malformed' {
    const raw = this.#trim && this.#hasPaddedQuote.test(text) ? text.replaceAll(this.#paddedQuotes, '$1$2') : text;
    const { data, errors } = this.#parser.parse(raw + this.#newline, 0, true);
    const [cells] = data;
    if (errors.length > 0) return 'malformed';
    if (!cells) return 'open';
    if (this.#trim) for (let at = 0; at < cells.length; at++) cells[at] = unpadded(cells[at]!, raw);
    return cells;
  }
}

/** Space inside quotes is part of the value, and so is a line break, which only quotes can hold. */
function unpadded(cell: string, raw: string): string {
  return !isPadded(cell) || raw.includes(`"${cell.replaceAll('"', '""')}"`) ? cell : cell.trim();
}

export function isPadded(cell: string): boolean {
  return cell !== '' && (isPadding(cell.charCodeAt(0)) || isPadding(cell.charCodeAt(cell.length - 1)));
}

export function isBlank(cells: readonly string[]): boolean {
  return cells.every((cell) => cell.trim() === '');
}
