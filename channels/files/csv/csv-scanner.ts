import { RecordError, show } from 'millrace';
import { isPadding } from '../columns/cell-reader.ts';
import type { FileCells } from '../columns/file-cells.ts';
import { endOfLine, type Line, LineScanner } from '../records/line-scanner.ts';
import { type LineTypes, unknownType } from '../records/line-types.ts';
import { MAX_RECORD, type TextStream } from '../text-stream.ts';
import { type CsvKind, type Layout, RowMaker } from './row-maker.ts';
import { isPadded, Tokenizer } from './tokenizer.ts';

/** A row's cells, or where in `#bounds` it has their number, which the start and end of each follow. */
type Cells = string[] | number | 'malformed';

export interface CsvReading {
  kinds: CsvKind[];
  types: LineTypes;
  trim: boolean;
}

const QUOTE = 34;

/** Rows that keep to RFC 4180 are only cut at their delimiters, and read in place. The tokenizer takes all others. */
export class CsvScanner extends LineScanner<Layout, Cells> {
  readonly state: Layout;
  readonly #tokenizer: Tokenizer;
  readonly #trim: boolean;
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
    this.#trim = trim;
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
    if (typeof detail !== 'number') return maker.make(detail!, this.raw(record));
    return maker.fits(this.#bounds, detail)
      ? maker.inPlace(this.lines, this.#bounds, detail + 1)
      : maker.make(this.#cellsAt(detail), this.raw(record));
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

  /** Notes the bounds of the cells. It gives up at a quote that neither opens nor closes a cell, nor is doubled in one. */
  #cut(record: Line<Cells>): boolean {
    const { lines } = this;
    const delimiter = this.#delimiter;
    let { end, next, nextLine } = record;
    let bounds = this.#bounds;
    let used = this.#used + 1;
    let isInPlace = true;
    for (let at = record.start; at <= end; at++) {
      if (used + 2 > bounds.length) bounds = this.#growBounds();
      const first = at;
      if (lines.charCodeAt(at) !== QUOTE) {
        for (; at < end; at++) {
          const code = lines.charCodeAt(at);
          if (code === delimiter) break;
          if (code === QUOTE) return false;
        }
        bounds[used++] = first;
        bounds[used++] = at;
        continue;
      }
      for (at = lines.indexOf('"', at + 1) + 1; at > 0 && lines.charCodeAt(at) === QUOTE; isInPlace = false)
        at = lines.indexOf('"', at + 1) + 1;
      if (at === 0) return false;
      for (; at > next; nextLine++) {
        next = lines.indexOf(this.state.newline, next) + 1;
        end = endOfLine(lines, first, next);
      }
      if (at < end && lines.charCodeAt(at) !== delimiter) return false;
      // Space within quotes is part of the value, but would be dropped from a span.
      if (isPadding(lines.charCodeAt(first + 1)) || isPadding(lines.charCodeAt(at - 2))) isInPlace = false;
      bounds[used++] = first + 1;
      bounds[used++] = at - 1;
    }
    bounds[this.#used] = (used - this.#used - 1) / 2;
    record.detail = isInPlace ? this.#used : this.#cellsAt(this.#used);
    record.end = end;
    record.next = next;
    record.nextLine = nextLine;
    this.#used = used;
    return true;
  }

  #growBounds(): Int32Array<ArrayBuffer> {
    const larger = new Int32Array(this.#bounds.length * 2);
    larger.set(this.#bounds);
    return (this.#bounds = larger);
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

  #cellsAt(index: number): string[] {
    const { lines } = this;
    const bounds = this.#bounds;
    const cells: string[] = [];
    for (let at = index + 1; cells.length < bounds[index]!; at += 2) {
      const cell = lines.slice(bounds[at], bounds[at + 1]);
      if (lines.charCodeAt(bounds[at + 1]!) === QUOTE) cells.push(cell.replaceAll('""', '"'));
      else cells.push(this.#trim && isPadded(cell) ? cell.trim() : cell);
    }
    return cells;
  }
}
