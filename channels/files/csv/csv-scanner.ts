import { RecordError } from 'millrace';
import { show } from 'millrace/kit';
import type { FileCells } from '../columns/file-cells.ts';
import { escapePattern } from '../records/escape-pattern.ts';
import { type Line, LineScanner } from '../records/line-scanner.ts';
import { type LineTypes, unknownType } from '../records/line-types.ts';
import { MAX_RECORD, type TextStream } from '../text-stream.ts';
import { type CsvKind, type Layout, RowMaker } from './row-maker.ts';
import { isBlank, Tokenizer } from './tokenizer.ts';

type Cells = string[] | 'malformed';

export interface CsvReading {
  kinds: CsvKind[];
  types: LineTypes;
  trim: boolean;
}

/** Finds the rows of a CSV file, and their types. */
export class CsvScanner extends LineScanner<Layout, Cells> {
  readonly state: Layout;
  readonly #tokenizer: Tokenizer;
  readonly #makers: RowMaker[];
  /** How the writer spells a row of empty cells, to tell it from an empty row. */
  readonly #emptyRecord: string;

  constructor(text: TextStream, cells: FileCells, layout: Layout, { kinds, types, trim }: CsvReading) {
    super(text, types, layout.newline);
    const { delimiter, width } = layout;
    this.state = layout;
    this.#tokenizer = new Tokenizer(layout, trim);
    // Spreadsheets separate by semicolons where the comma is the decimal mark.
    if (delimiter === ';') cells.suspectComma();
    this.#makers = kinds.map((kind) => new RowMaker(kind, layout, cells, text.name));
    this.#emptyRecord = `""${delimiter.repeat(Math.max(0, width - 1))}`;
  }

  override scan(max: number): Line<Cells>[] {
    this.#tokenizer.rewind();
    return super.scan(max);
  }

  make(record: Line<Cells>): unknown {
    const { kind, detail } = record;
    if (detail === 'malformed')
      throw new RecordError(`a quote is misplaced or never closed: ${show(this.raw(record))}`);
    if (!kind) throw unknownType(this.raw(record));
    const maker = this.#makers[kind.index]!;
    if (!maker.fits(detail!)) throw maker.misfit(detail!, this.raw(record));
    return maker.make(detail!);
  }

  /** Only a quote can carry a row past a line break, and not one of a cell that plainly opens and closes on one line. */
  protected override maySpanLines(lines: string): boolean {
    const { delimiter, newline } = this.state;
    if (!lines.includes('"')) return false;
    if (delimiter.length > 1) return true;
    const [edge, text] = [`${escapePattern(delimiter)}|\\r*${newline}`, `[^"${newline}]*`];
    return lines.replaceAll(new RegExp(`"(?<=(?:^|${edge})")${text}(?:""${text})*"(?=${edge})`, 'g'), '').includes('"');
  }

  protected override examine(record: Line<Cells>): 'record' | 'blank' | 'unfinished' {
    const { lines, text } = this;
    let cells = this.#tokenizer.lineAt(lines, record.start, record.end, record.next);
    if (!cells) {
      const row =
        this.#tokenizer.longRowAt(lines, record.start, record.next) ?? this.#tokenizer.rowAt(lines, record.start);
      if (row === 'open' && !text.isAtEnd && text.buffer.length - record.start <= MAX_RECORD) return 'unfinished';
      if (typeof row === 'string') {
        // Only the line on which the quote opens is bad, so that it can't swallow the records after it.
        record.detail = 'malformed';
        record.kind ??= this.types.of(this.raw(record), this.raw(record).split(this.state.delimiter)[0]!.trim());
        return 'record';
      }
      cells = row.cells;
      record.end = row.end;
      record.next = row.next;
      record.nextLine = record.line + row.lineCount;
    }
    if (this.#isEmpty(cells, record)) return 'blank';
    record.detail = cells;
    record.kind ??= this.types.of(this.raw(record), cells[0]!.trim());
    return 'record';
  }

  /** Space in quotes is a value. */
  #isEmpty(cells: string[], record: Line<Cells>): boolean {
    if (!isBlank(cells)) return false;
    const raw = this.raw(record);
    return raw !== this.#emptyRecord && (!raw.includes('"') || cells.every((cell) => cell === ''));
  }
}
