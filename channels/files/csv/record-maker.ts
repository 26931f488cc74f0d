import { FatalError, RecordError, show } from 'millrace';
import { objectMaker } from '../../object-maker.ts';
import { CellReader } from './cell-reader.ts';
import type { Settled } from './column-spelling.ts';
import type { Column } from './columns.ts';
import type { DateOrder } from './dates.ts';
import { type Layout, simplify } from './layout.ts';
import type { DecimalMark } from './numbers.ts';
import type { Rows } from './rows.ts';

export interface CellSettings {
  columns: Record<string, Column> | undefined;
  trim: boolean;
  decimalMark: DecimalMark | undefined;
  dateOrder: DateOrder | undefined;
}

interface Field {
  name: string;
  /** Its index in a row. */
  at: number;
  reader: CellReader;
}

const TEXT: Column = { type: 'text', nullable: false };

/** Makes a record of each row: an object by its columns, or an array if the file has neither header nor columns. */
export class RecordMaker {
  readonly #width: number;
  readonly #widthSource: string;
  readonly #trim: boolean;
  readonly #fields: Field[];
  /** Columns with no name. They must stay empty, or their cells would be lost. */
  readonly #unnamed: number[];
  readonly #build: (row: string[]) => unknown;

  constructor(
    { names, width }: Layout,
    settings: CellSettings,
    conventions: readonly (Settled | null)[],
    file: string,
  ) {
    const { columns = {}, decimalMark, dateOrder } = settings;
    const declared = Object.keys(columns);
    const placed = names ? placeByHeader(declared, names, file) : declared.map((name, at) => ({ name, at }));
    this.#width = names || declared.length === 0 || width === declared.length + 1 ? width : declared.length;
    this.#widthSource = names ? 'the header has' : declared.length > 0 ? 'the columns are' : 'the others have';
    this.#trim = settings.trim;
    this.#fields = placed.map(({ name, at }) => {
      const column = Object.hasOwn(columns, name) ? columns[name]! : TEXT;
      const convention = column.type === 'date' ? dateOrder : decimalMark;
      return {
        name,
        at,
        reader: new CellReader(
          name,
          column,
          convention ? { convention, isSure: true } : (conventions[at] ?? undefined),
        ),
      };
    });
    const named = new Set(placed.map(({ at }) => at));
    this.#unnamed =
      names || placed.length > 0
        ? Array.from({ length: this.#width }, (_, at) => at).filter((at) => !named.has(at))
        : [];
    this.#build = placed.length === 0 ? (row) => row : compileBuilder(this.#fields);
  }

  /** By column, what its cells have settled. */
  get conventions(): (Settled | null)[] {
    const conventions = Array.from({ length: this.#width }, (): Settled | null => null);
    for (const { at, reader } of this.#fields) conventions[at] = reader.spelling?.settled ?? null;
    return conventions;
  }

  make(rows: Rows, index: number): unknown {
    const row = rows.cells[index]!;
    if (row.length !== this.#width) {
      throw new RecordError(
        `the row has ${row.length} ${row.length === 1 ? 'field' : 'fields'}, but ${this.#widthSource} ${this.#width}: ${show(rows.raw(index))}`,
      );
    }
    if (this.#trim)
      for (let at = 0; at < row.length; at++) if (isPadded(row[at]!)) row[at] = unpad(row[at]!, rows.raw(index));
    for (const at of this.#unnamed) {
      if (row[at] !== '') throw new RecordError(`field ${at + 1} is ${show(row[at])}, but that column has no name`);
    }
    return this.#build(row);
  }

  /** Lets each column that is still unsettled learn from rows that lie ahead. */
  lookAhead(rows: readonly string[][]): void {
    const whole = rows.filter((row) => row.length === this.#width);
    for (const { at, reader } of this.#fields) reader.spelling?.lookAhead(whole.map((row) => row[at]!));
  }
}

function compileBuilder(fields: Field[]): (row: string[]) => unknown {
  const values = fields.map(({ name, at }, index) => [name, `helpers[${index}].read(cells[${at}])`] as const);
  return objectMaker(
    values,
    fields.map(({ reader }) => reader),
  );
}

/** The declared columns in their order, and then the others. An unnamed first column is the index that data frames write. */
function placeByHeader(declared: string[], header: string[], file: string): { name: string; at: number }[] {
  const names = header.map((name, at) => name || (at === 0 && declared.length === 0 ? 'column_1' : ''));
  const repeated = (name: string): FatalError =>
    new FatalError(`${file}: the header has the column ${show(name)} more than once: ${show(header)}`);
  const seen = new Set<string>();
  for (const name of names) {
    if (name !== '' && seen.has(name)) throw repeated(name);
    seen.add(name);
  }
  const simple = names.map(simplify);
  const placed = declared.map((name) => {
    const at = names.includes(name) ? names.indexOf(name) : simple.indexOf(simplify(name));
    if (at === -1) throw new FatalError(`${file}: the header has no column ${show(name)}. It has ${show(header)}`);
    if (names[at] !== name && simple.lastIndexOf(simple[at]!) !== at) throw repeated(name);
    return { name, at };
  });
  const taken = new Set(placed.map(({ at }) => at));
  if (taken.size < placed.length)
    throw new FatalError(`${file}: two declared columns match the same one in the header: ${show(header)}`);
  return [
    ...placed,
    ...names.map((name, at) => ({ name, at })).filter(({ name, at }) => name !== '' && !taken.has(at)),
  ];
}

function isPadded(cell: string): boolean {
  if (cell === '') return false;
  const first = cell.charCodeAt(0);
  const last = cell.charCodeAt(cell.length - 1);
  return first <= 32 || last <= 32 || first === 0xa0 || last === 0xa0;
}

/** Space inside quotes is part of the value. Space before an opening quote keeps the tokenizer from seeing the quotes. */
function unpad(cell: string, raw: string): string {
  if (raw.includes(`"${cell.replaceAll('"', '""')}"`)) return cell;
  const text = cell.trim();
  return !cell.startsWith('"') && /^"[^]*"$/.test(text) ? text.slice(1, -1).replaceAll('""', '"') : text;
}
