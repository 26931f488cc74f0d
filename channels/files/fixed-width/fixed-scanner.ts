import { RecordError } from 'millrace';
import { show } from 'millrace/kit';
import { objectMaker } from '../../object-maker.ts';
import type { FileCells } from '../columns/file-cells.ts';
import { type Line, LineScanner, type Newline } from '../records/line-scanner.ts';
import { type LineTypes, unknownType } from '../records/line-types.ts';
import { tagFields, titleOf } from '../records/schema.ts';
import type { TextStream } from '../text-stream.ts';
import { type FixedKind, lengthOf, type LineLayout, SURROGATE } from './fields.ts';

export interface FixedReading {
  kinds: FixedKind[];
  layouts: LineLayout[];
  types: LineTypes;
  ragged: boolean;
}

interface Maker extends LineLayout {
  inPlace(text: string, start: number, end: number): unknown;
  fromCells(cells: string[]): unknown;
}

/** Its state is the line break, or the length of records that have none. */
export class FixedScanner extends LineScanner<Newline | number> {
  readonly state: Newline | number;
  readonly #makers: Maker[];
  readonly #ragged: boolean;
  /** Whether the scanned text has anything that keeps a line from being read in place. */
  #isSuspect = false;

  constructor(text: TextStream, cells: FileCells, newline: Newline | number, reading: FixedReading) {
    super(text, reading.types, newline);
    this.state = newline;
    this.#ragged = reading.ragged;
    this.#makers = reading.kinds.map((kind) => makerOf(kind, reading.layouts[kind.index]!, cells));
  }

  override scan(max: number): Line[] {
    const found = super.scan(max);
    const scanned = this.lines.slice(0, found.at(-1)?.end ?? 0);
    this.#isSuspect = SURROGATE.test(scanned) || (typeof this.state === 'number' && /[\r\n]/.test(scanned));
    return found;
  }

  make(record: Line): unknown {
    const { kind, start, end } = record;
    if (!kind) throw unknownType(this.raw(record));
    const maker = this.#makers[kind.index]!;
    if (end - start >= maker.least && end - start <= maker.most && !this.#isSuspect)
      return maker.inPlace(this.lines, start, end);

    const raw = this.raw(record);
    if (typeof this.state === 'number' && /[\r\n]/.test(raw))
      throw new RecordError(
        `the record has a line break, but the option newline says that there are none: ${show(raw)}`,
      );
    const characters = SURROGATE.test(raw) ? Array.from(raw) : raw;
    const { length } = characters;
    const part = (from: number, to?: number): string =>
      typeof characters === 'string' ? characters.slice(from, to) : characters.slice(from, to).join('');
    if (length < maker.least || length > maker.most) {
      const isOnlySpace = length < maker.least ? lacksOnlyPadding(maker, length) : part(maker.most).trim() === '';
      if (!isOnlySpace || !this.#ragged) {
        const expected = maker.least === maker.most ? maker.least : `at least ${maker.least}`;
        const advice = adviceOn(raw, maker, isOnlySpace);
        throw new RecordError(
          `the line has ${length} characters, but ${titleOf(kind)} has ${expected}: ${show(raw)}${advice}`,
        );
      }
    }
    return maker.fromCells(maker.fields.map((field) => part(field.start, field.end)));
  }
}

function adviceOn(line: string, { least }: LineLayout, isOnlySpace: boolean): string {
  if (lengthOf(line.normalize()) === least) return '. Its accents are saved as characters of their own (NFD)';
  const onBytes =
    Buffer.byteLength(line) === least ? '. It may be padded by bytes of UTF-8, but widths count characters' : '';
  return onBytes + (isOnlySpace ? '. If only spaces at its end differ, set ragged: true' : '');
}

/** A value at the right of its field has no spaces after it, so a line that ends within one has lost part of it. */
function lacksOnlyPadding({ fields }: LineLayout, length: number): boolean {
  return !fields.some(({ start, end, isRight }) => isRight && length > start && length < end);
}

function makerOf(kind: FixedKind, layout: LineLayout, cells: FileCells): Maker {
  const readers = layout.fields.map(({ column }) => cells.readerOf(kind.name, column));
  const code = (span: (index: number) => string): [string, string][] => [
    ...tagFields(kind),
    ...readers.map(({ column, spanMethod }, index): [string, string] => [
      column.name,
      `helpers[${index}].${spanMethod}(${span(index)})`,
    ]),
  ];
  const inLine = (index: number): string => {
    const { start, end } = layout.fields[index]!;
    return `text, start + ${start}, ${end === Infinity ? 'end' : `start + ${end}`}`;
  };
  return {
    ...layout,
    inPlace: objectMaker<[string, number, number]>(code(inLine), readers, 'text, start, end'),
    fromCells: objectMaker(
      code((index) => `cells[${index}], 0, cells[${index}].length`),
      readers,
    ),
  };
}
