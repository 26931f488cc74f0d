import { RecordError, show } from 'millrace';
import { isPadding } from '../columns/cell-reader.ts';
import type { FileCells } from '../columns/file-cells.ts';
import { type Line, LineScanner } from '../records/line-scanner.ts';
import { type LineTypes, unknownType } from '../records/line-types.ts';
import { MAX_RECORD, type TextStream } from '../text-stream.ts';
import { type CsvKind, type Layout, RowMaker } from './row-maker.ts';
import { Tokenizer } from './tokenizer.ts';

/** A row's cells, or where in `#bounds` it has their number, which the start and end of each follow. */
type Cells = string[] | number | 'malformed';

export interface CsvReading {
  kinds: CsvKind[];
  types: LineTypes;
  trim: boolean;
}

const QUOTE = 34;

/** Most rows only have to be cut at their delimiters, and are read in place. The tokenizer takes all others. */
export class CsvScanner extends LineScanner<Layout, Cells> {
  readonly state: Layout;
  readonly #tokenizer: Tokenizer;
  readonly #makers: RowMaker[];
  /** Negative if it is longer than one character. */
  readonly #delimiter: number;
  /** How the writer spells a row of empty cells, to tell it from an empty row. */
  readonly #emptyRecord: string;
  #bounds = new Int32Array(16 * 1024);
  #used = 0;

  constructor(text: TextStream, cells: FileCells, layout: Layout, { kinds, types, trim }: CsvReading) {
    super(text, types, layout.newline);
    const { delimiter, width } = layout;
    this.state = layout;
    this.#tokenizer = new Tokenizer(layout, trim);
    this.#makers = kinds.map((kind) => new RowMaker(kind, layout, cells, text.name));
    this.#delimiter = delimiter.length === 1 ? delimiter.charCodeAt(0) : -1;
    this.#emptyRecord = `""${delimiter.repeat(Math.max(0, width - 1))}`;
  }

  override scan(max: number): Line<Cells>[] {
    this.#used = 0;
    return super.scan(max);
  }

  make(record: Line<Cells>): unknown {
    const { kind, detail } = record;
    if (detail === 'malformed')
      throw new RecordError(`a quote is misplaced or never closed: ${show(this.raw(record))}`);
    if (!kind) throw unknownType(this.raw(record));
    const maker = this.#makers[kind.index]!;
    if (typeof detail === 'number' && this.#bounds[detail] === maker.widthInPlace)
      return maker.inPlace(this.lines, this.#bounds, detail + 1);
    return maker.make(this.#cellsOf(record), this.raw(record));
  }

  protected override examine(record: Line<Cells>): 'record' | 'blank' | 'unfinished' {
    const { lines, text } = this;
    if (this.#delimiter < 0 || !this.#cut(record)) {
      const row = this.#tokenizer.rowAt(lines, record.start);
      if (row === 'open' && !text.isAtEnd && text.buffer.length - record.start <= MAX_RECORD) return 'unfinished';
      if (typeof row === 'string') {
        // Only the line on which the quote opens is bad, so that it can't swallow the records after it.
        record.detail = 'malformed';
        record.kind ??= this.types.of(this.raw(record), this.raw(record).split(this.state.delimiter)[0]!.trim());
        return 'record';
      }
      record.detail = row.cells;
      record.end = row.end;
      record.next = row.next;
      record.nextLine = record.line + row.lineCount;
    }
    if (this.#isEmpty(record) && this.raw(record) !== this.#emptyRecord) return 'blank';
    record.kind ??= this.types.of(this.raw(record), this.#firstCell(record));
    return 'record';
  }

  /** Notes the bounds of the cells, unless one has a quote within it, or has space or a line break within quotes. */
  #cut(record: Line<Cells>): boolean {
    const { lines } = this;
    const { start, end } = record;
    const delimiter = this.#delimiter;
    const room = this.#used + 2 * (end - start) + 3;
    if (room > this.#bounds.length) {
      const larger = new Int32Array(room * 2);
      larger.set(this.#bounds);
      this.#bounds = larger;
    }
    const bounds = this.#bounds;
    let used = this.#used + 1;
    for (let at = start; at <= end; at++) {
      const first = at;
      if (lines.charCodeAt(at) === QUOTE) {
        at = lines.indexOf('"', first + 1) + 1;
        if (at === 0 || at > end || (at < end && lines.charCodeAt(at) !== delimiter)) return false;
        if (isPadding(lines.charCodeAt(first + 1)) || isPadding(lines.charCodeAt(at - 2))) return false;
        bounds[used++] = first + 1;
        bounds[used++] = at - 1;
      } else {
        for (; at < end; at++) {
          const code = lines.charCodeAt(at);
          if (code === delimiter) break;
          if (code === QUOTE) return false;
        }
        bounds[used++] = first;
        bounds[used++] = at;
      }
    }
    bounds[this.#used] = (used - this.#used - 1) / 2;
    record.detail = this.#used;
    this.#used = used;
    return true;
  }

  #isEmpty(record: Line<Cells>): boolean {
    const { detail } = record;
    if (typeof detail !== 'number') return (detail as string[]).every((cell) => cell === '');
    const bounds = this.#bounds;
    for (let at = detail + 1, last = at + 2 * bounds[detail]!; at < last; at += 2)
      for (let index = bounds[at]!; index < bounds[at + 1]!; index++)
        if (!isPadding(this.lines.charCodeAt(index))) return false;
    return true;
  }

  #firstCell({ detail }: Line<Cells>): string {
    if (typeof detail !== 'number') return (detail as string[])[0]!;
    return this.lines.slice(this.#bounds[detail + 1], this.#bounds[detail + 2]).trim();
  }

  #cellsOf({ detail, start }: Line<Cells>): string[] {
    return typeof detail === 'number'
      ? (this.#tokenizer.rowAt(this.lines, start) as { cells: string[] }).cells
      : (detail as string[]);
  }
}
