import { parse } from 'lossless-json';
import { messageOf, parseJson, RecordError, show } from 'millrace';
import { objectMaker } from '../../object-maker.ts';
import type { CellReader } from '../columns/cell-reader.ts';
import { type FromColumn, simplify } from '../columns/columns.ts';
import type { FileCells } from '../columns/file-cells.ts';
import { MAX_DEPTH } from '../records/scanner.ts';
import { type Kind, tagFields } from '../records/schema.ts';

export type JsonKind = Kind<FromColumn>;

/** A number whose digits a float would not give back: it has many, ends in a zero after its point, or has an exponent. */
const FRAGILE_NUMBER = /[:,[]\s*-?(?:\d+\.\d*0(?!\d)|[\d.]{16}|[\d.]+[eE])/;

/** A number as the file spells it. */
class Literal {
  readonly digits: string;

  constructor(digits: string) {
    this.digits = digits;
  }
}

export function stepsOf({ name, from }: FromColumn): string[] {
  return from?.split('.') ?? [name];
}

/** Makes a record of JSON text: the value as it is, or its declared columns. */
export function recordMaker(kind: JsonKind, cells: FileCells): (text: string) => unknown {
  const { columns } = kind;
  if (!columns) return (text) => parsed(text, parseJson);
  const fields = columns.map((column) => new Field(column, cells.readerOf(kind.name, column)));
  const code = columns.map((column, index) => {
    const [key, ...within] = stepsOf(column);
    const found = `helpers[${index}].find(record)`;
    // A key that stands in the code is read several times as fast as one in a variable.
    const value = within.length > 0 || key! in [] ? found : `record[${JSON.stringify(key)}] ?? ${found}`;
    return [column.name, `helpers[${index}].read(${value})`] as const;
  });
  const build = objectMaker<[unknown]>([...tagFields(kind), ...code], fields, 'record');
  return (text) => {
    const record = parsed(text, parseExactly);
    if (!isContainer(record)) throw new RecordError(`the record is ${show(text)}, which is not an object`);
    return build(record);
  };
}

function parseExactly(text: string): unknown {
  if (!FRAGILE_NUMBER.test(text)) return JSON.parse(text);
  return parse(text, null, {
    parseNumber: (digits) => new Literal(digits),
    onDuplicateKey: ({ newValue }) => newValue,
  });
}

function parsed(text: string, parseText: (text: string) => unknown): unknown {
  try {
    const value = parseText(text);
    if (text.length <= MAX_DEPTH * 2 || !isDeeper(value, MAX_DEPTH)) return value;
  } catch (error) {
    // A parser that keeps digits calls itself for each level, and runs out of stack.
    if (!(error instanceof RangeError)) {
      const advice = /[,[{]$/.test(text) ? '. If the file is one document over many lines, use json()' : '';
      throw new RecordError(`the record is not one JSON value: ${messageOf(error).replaceAll(/\s+/g, ' ')}${advice}`);
    }
  }
  throw new RecordError(`the record is nested deeper than the limit of ${MAX_DEPTH} levels`);
}

function isDeeper(value: unknown, levels: number): boolean {
  return isContainer(value) && (levels === 0 || Object.values(value).some((child) => isDeeper(child, levels - 1)));
}

function isContainer(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !(value instanceof Literal);
}

class Field {
  readonly #key: string;
  readonly #within: string[];
  readonly #reader: CellReader;
  /** Set if the name may be spelled in another case or spacing. */
  readonly #simple: string | undefined;
  /** Whether each key that has been met is such a spelling. */
  readonly #spellings = new Map<string, boolean>();

  constructor(column: FromColumn, reader: CellReader) {
    [this.#key = '', ...this.#within] = stepsOf(column);
    this.#reader = reader;
    this.#simple = column.from === undefined ? simplify(column.name) : undefined;
  }

  find(record: Record<string, unknown>): unknown {
    const key = this.#keyIn(record);
    let value = key === undefined ? undefined : record[key];
    for (const step of this.#within) value = isContainer(value) && Object.hasOwn(value, step) ? value[step] : undefined;
    return value;
  }

  read(value: unknown): unknown {
    const reader = this.#reader;
    if (typeof value === 'string') return value === '' && reader.column.type === 'text' ? '' : reader.read(value);
    if (typeof value === 'number') return reader.readNumber(value);
    if (typeof value === 'boolean') return reader.read(String(value));
    if (value === null || value === undefined) return reader.readAbsent();
    if (value instanceof Literal) return reader.readLiteral(value.digits);
    const what = Array.isArray(value) ? 'a list' : 'an object';
    return reader.failed(
      new RecordError(`${reader.column.name} is ${what}. Name a value within it with the column's from`),
    );
  }

  /** The key under which the record has the column, or the object that holds it. */
  #keyIn(record: Record<string, unknown>): string | undefined {
    if (Object.hasOwn(record, this.#key)) return this.#key;
    if (this.#simple === undefined) return undefined;
    const spellings = this.#spellings;
    for (const key in record) {
      if (!spellings.has(key)) {
        if (spellings.size === 1000) spellings.clear();
        spellings.set(key, simplify(key) === this.#simple);
      }
      if (spellings.get(key)) return key;
    }
    return undefined;
  }
}
