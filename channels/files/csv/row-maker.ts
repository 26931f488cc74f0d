import { FatalError, RecordError } from 'millrace';
import { show } from 'millrace/kit';
import { objectMaker } from '../../object-maker.ts';
import { type FromColumn, simplify, textColumn } from '../columns/columns.ts';
import type { FileCells } from '../columns/file-cells.ts';
import type { Selector } from '../records/line-types.ts';
import { type Kind, tagFields, titleOf } from '../records/schema.ts';
import type { Dialect } from './tokenizer.ts';

export interface Layout extends Dialect {
  /** The header's cells, if there is one. */
  names: string[] | undefined;
  /** How many fields the rows of a file with one type have. */
  width: number;
}

export type CsvKind = Kind<FromColumn, Selector>;

interface Placed {
  column: FromColumn;
  /** Its index in a row. */
  at: number;
}

/** Makes the records of one type: objects by their columns, or arrays if the file has neither header nor columns. */
export class RowMaker {
  /** For a row that `fits`. */
  readonly make: (cells: string[]) => unknown;
  readonly #width: number;
  readonly #widthSource: string;
  /** A spreadsheet fills up the shorter types of row with empty cells. */
  readonly #mayBeFilledUp: boolean;
  /** Columns with no name. They must stay empty, or their cells would be lost. */
  readonly #unnamed: number[];
  readonly #names: string[] | undefined;

  constructor(kind: CsvKind, layout: Layout, cells: FileCells, file: string) {
    const declared = kind.columns ?? [];
    const isPlain = kind.role === 'data' && !kind.isTagged;
    const names = isPlain ? layout.names : undefined;
    const offset = kind.selector.prefix ? 1 : 0;
    const placed = names
      ? placeByHeader(declared, names, file)
      : declared.map((column, at) => ({ column, at: at + offset }));
    const isList = isPlain && !names && declared.length === 0;
    this.#width = isPlain ? layout.width : widthOf(kind);
    this.#widthSource = names
      ? 'the header has'
      : isList
        ? 'the others have'
        : isPlain
          ? 'the columns are'
          : `${titleOf(kind)} has`;
    this.#mayBeFilledUp = !isPlain;
    this.#names = names;
    const named = new Set(placed.map(({ at }) => at));
    const positions = Array.from({ length: this.#width }, (_, at) => at);
    this.#unnamed = isList || !isPlain ? [] : positions.filter((at) => !named.has(at));

    const readers = placed.map(({ column }) => cells.readerOf(kind.name, column));
    const code = placed.map(
      ({ column, at }, index) =>
        [column.name, readers[index]!.readingCode(`helpers[${index}]`, `cells[${at}]`)] as const,
    );
    this.make = isList ? (row) => row : objectMaker<[string[]]>([...tagFields(kind), ...code], readers);
  }

  fits(cells: string[]): boolean {
    if (!this.#hasWidth(cells) || this.#isHeader(cells)) return false;
    for (const at of this.#unnamed) if (cells[at] !== '') return false;
    return true;
  }

  misfit(cells: string[], raw: string): RecordError {
    const { length } = cells;
    if (!this.#hasWidth(cells)) {
      const advice =
        this.#width === 1 && /^-?[\d.]+,\d+$/.test(raw)
          ? ". If the comma is part of the number, set delimiter: ';'"
          : '';
      return new RecordError(
        `the row has ${length} ${length === 1 ? 'field' : 'fields'}, but ${this.#widthSource} ${this.#width}: ${show(raw)}${advice}`,
      );
    }
    if (this.#isHeader(cells))
      return new RecordError(`the row repeats the header, as in files that have been joined: ${show(raw)}`);
    const at = this.#unnamed.find((index) => cells[index] !== '')!;
    const [first, ...others] = this.#names ?? [];
    const mayBeTitle = first && others.every((name) => name === '');
    const advice = mayBeTitle ? `. If ${show(first)} is a title, declare the columns or set skipLines` : '';
    return new RecordError(`field ${at + 1} is ${show(cells[at])}, but that column has no name${advice}`);
  }

  /** Its first cell may have a byte-order mark, which also hides its quotes. One name alone may well be a value. */
  #isHeader(cells: string[]): boolean {
    const names = this.#names;
    if (!names || names.length < 2 || cells[1] !== names[1]) return false;
    return cells.every((cell, at) => cell.replace(/^\uFEFF"?(.*?)"?$/, '$1') === names[at]);
  }

  #hasWidth(cells: string[]): boolean {
    const width = this.#width;
    return (
      cells.length === width || (this.#mayBeFilledUp && cells.length > width && cells.slice(width).join('') === '')
    );
  }
}

/** How many cells a row has whose columns go by position. */
export function widthOf({ columns, selector }: CsvKind): number {
  return Math.max(1, (columns?.length ?? 0) + (selector.prefix ? 1 : 0));
}

/** The declared columns in their order, and then the others. An unnamed first column is the index that data frames write. */
function placeByHeader(declared: FromColumn[], header: string[], file: string): Placed[] {
  const names = header.map((name, at) => name || (at === 0 && declared.length === 0 ? 'column_1' : ''));
  const repeated = (name: string): FatalError =>
    new FatalError(`${file}: the header has the column ${show(name)} more than once: ${show(header)}`);
  const seen = new Set<string>();
  for (const name of names) {
    if (name !== '' && seen.has(name)) throw repeated(name);
    seen.add(name);
  }
  const simple = names.map(simplify);
  const placed = declared.map((column) => {
    const name = column.from ?? column.name;
    const at = names.includes(name) ? names.indexOf(name) : simple.indexOf(simplify(name));
    if (at === -1) throw new FatalError(`${file}: the header has no column ${show(name)}. It has ${show(header)}`);
    if (names[at] !== name && simple.lastIndexOf(simple[at]!) !== at) throw repeated(name);
    return { column, at };
  });
  const taken = new Set(placed.map(({ at }) => at));
  if (taken.size < placed.length)
    throw new FatalError(`${file}: two declared columns match the same one in the header: ${show(header)}`);
  const others = names.flatMap((name, at) => (name === '' || taken.has(at) ? [] : { column: textColumn(name), at }));
  const hidden = others.find(({ column }) => declared.some(({ name }) => name === column.name));
  if (hidden) {
    throw new FatalError(
      `${file}: the header has a column ${show(hidden.column.name)}, but the declared one of that name is taken from another`,
    );
  }
  return [...placed, ...others];
}
