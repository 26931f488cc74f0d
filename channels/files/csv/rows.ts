import Papa from 'papaparse';

export interface Dialect {
  delimiter: string;
  /** `\n` also stands for `\r\n`, so a file may mix the two. */
  newline: '\n' | '\r';
}

interface Parsed {
  data: string[][];
  errors: { row: number }[];
  meta: { cursor: number };
}

/** papaparse's tokenizer, which its streaming modes also call. `Papa.parse` around it takes three times as long. */
const Tokenizer = Papa.Parser as unknown as new (config: Dialect & { preview: number; fastMode: false }) => {
  parse(text: string, baseIndex: number, ignoreLastRow: true): Parsed;
};

/** Well-formed rows from the front of a text, with the lines on which they stand. */
export class Rows {
  readonly cells: string[][];
  /** The text that they take up, and how many lines that is. */
  readonly text: string;
  readonly lineCount: number;
  /** Whether the next row has a quote where none may be. */
  readonly endsAtBadQuote: boolean;
  readonly #newline: string;
  /** Each row's first line, from 0, and then `lineCount`. Only made if some row has several lines. */
  readonly #starts: number[] | undefined;
  #lines: string[] | undefined;

  /** Takes at most `max` rows from whole lines. It stops before a row that is malformed, or whose quote is still open. */
  constructor(lines: string, dialect: Dialect, max: number) {
    const { delimiter, newline } = dialect;
    const parse = (preview: number): Parsed =>
      new Tokenizer({ delimiter, newline, preview, fastMode: false }).parse(lines, 0, true);
    let parsed = parse(max);
    const good = parsed.errors[0]?.row;
    if (good !== undefined) parsed = good > 0 ? parse(good) : { data: [], errors: [], meta: { cursor: 0 } };

    this.cells = parsed.data;
    this.text = lines.slice(0, parsed.meta.cursor);
    this.endsAtBadQuote = good !== undefined;
    this.#newline = newline;
    this.lineCount = this.text.includes('"') ? count(this.text, newline) : this.cells.length;
    if (this.lineCount > this.cells.length) {
      const starts = (this.#starts = [0]);
      for (const row of this.cells)
        starts.push(row.reduce((line, cell) => line + count(cell, newline), starts.at(-1)! + 1));
    }
    if (newline === '\n' && this.text.includes('\r')) this.#dropCarriageReturns();
  }

  lineOf(row: number): number {
    return this.#starts ? this.#starts[row]! : row;
  }

  /** The row as it stands in the file, without its line break. */
  raw(row: number): string {
    this.#lines ??= this.text.split(this.#newline);
    return this.#lines
      .slice(this.lineOf(row), this.lineOf(row + 1))
      .join(this.#newline)
      .replace(/\r$/, '');
  }

  /** The `\r` of a line break ends up in the last cell, unless that is quoted. */
  #dropCarriageReturns(): void {
    const mayBeQuoted = this.text.includes('\r"');
    for (const [index, row] of this.cells.entries()) {
      const last = row.at(-1)!;
      if (last.endsWith('\r') && !(mayBeQuoted && this.raw(index).trimEnd().endsWith('\r"')))
        row[row.length - 1] = last.slice(0, -1);
    }
  }
}

export function isBlank(row: readonly string[]): boolean {
  for (const cell of row) if (cell !== '' && cell.trim() !== '') return false;
  return true;
}

function count(text: string, character: string): number {
  let found = 0;
  for (let at = text.indexOf(character); at !== -1; at = text.indexOf(character, at + 1)) found++;
  return found;
}
