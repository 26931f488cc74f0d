import { RecordError, show } from 'millrace';
import { recordKey } from '../record-key.ts';
import type { RecordReader, Records } from '../format.ts';
import { MAX_RECORD, type TextStream } from '../text-stream.ts';
import { NeedsEvidence, type Settled } from './column-spelling.ts';
import { findLayout, type Layout } from './layout.ts';
import { type CellSettings, RecordMaker } from './record-maker.ts';
import { isBlank, Rows } from './rows.ts';

/** How many characters ahead to look for a cell that settles an ambiguous one. */
const LOOK_AHEAD = 1024 * 1024;

/** The most rows in one page. Each malformed row has its page tokenized again, so pages stay small. */
const PAGE_ROWS = 1024;

const NO_CELLS: readonly string[] = [];

export interface CsvSettings extends CellSettings {
  header: boolean;
  delimiter: string | undefined;
  showsKeys: boolean;
}

export interface Learned {
  layout: Layout;
  conventions: (Settled | null)[];
}

export class CsvReader<T> implements RecordReader<T, Learned> {
  readonly #text: TextStream;
  readonly #layout: Layout;
  readonly #maker: RecordMaker;
  readonly #showsKeys: boolean;

  private constructor(text: TextStream, settings: CsvSettings, { layout, conventions }: Learned) {
    this.#text = text;
    this.#layout = layout;
    this.#showsKeys = settings.showsKeys;
    this.#maker = new RecordMaker(layout, settings, conventions, text.name);
  }

  static async open<T>(text: TextStream, settings: CsvSettings, learned: Learned | undefined): Promise<CsvReader<T>> {
    if (learned?.layout.width) return new CsvReader(text, settings, learned);
    const { header, delimiter, columns } = settings;
    const layout = await findLayout(text, { header, delimiter, declared: columns && Object.keys(columns) });
    return new CsvReader(text, settings, { layout, conventions: [] });
  }

  get learned(): Learned {
    return { layout: this.#layout, conventions: this.#maker.conventions };
  }

  async next(max: number): Promise<Records<T> | undefined> {
    const text = this.#text;
    for (;;) {
      const lines = text.wholeLines(this.#layout.newline);
      if (lines === '' && text.isAtEnd) return undefined;
      const rows = new Rows(lines, this.#layout, Math.min(max, PAGE_ROWS));
      if (rows.cells.length > 0) {
        const records = this.#recordsOf(rows);
        if (records) return records;
        await this.#lookAhead();
      } else if (rows.endsAtBadQuote || text.isAtEnd || lines.length > MAX_RECORD) {
        return this.#badQuote(lines);
      } else {
        await text.more();
      }
    }
  }

  /** Undefined if a cell can't be read without looking ahead. */
  #recordsOf(rows: Rows): Records<T> | undefined {
    const { line } = this.#text;
    const records: Records<T> = { values: [], keys: [], bad: [] };
    for (let index = 0; index < rows.cells.length; index++) {
      // In a file of one column, only its quotes tell an empty cell from an empty line.
      if (isBlank(rows.cells[index]!) && !(this.#layout.width === 1 && rows.raw(index).includes('"'))) continue;
      const key = recordKey(line + rows.lineOf(index), this.#showsKeys ? rows.cells[index]! : NO_CELLS);
      try {
        records.values.push(this.#maker.make(rows, index) as T);
        records.keys.push(key);
      } catch (error) {
        if (error instanceof NeedsEvidence) return undefined;
        records.bad.push({ key, index: records.values.length + records.bad.length, raw: rows.raw(index), error });
      }
    }
    this.#text.consume(rows.text.length, rows.lineCount);
    return records;
  }

  async #lookAhead(): Promise<void> {
    await this.#text.fill(LOOK_AHEAD);
    this.#maker.lookAhead(new Rows(this.#text.wholeLines(this.#layout.newline), this.#layout, Infinity).cells);
  }

  /** Only the line on which the quote opens is bad, so that it can't swallow the records after it. */
  #badQuote(lines: string): Records<T> {
    const end = lines.indexOf(this.#layout.newline);
    const raw = lines.slice(0, end).replace(/\r$/, '');
    const error = new RecordError(`a quote is misplaced or never closed: ${show(raw)}`);
    const key = recordKey(this.#text.line, [raw]);
    this.#text.consume(end + 1, 1);
    return { values: [], keys: [], bad: [{ key, index: 0, raw, error }] };
  }
}
