import { parse } from 'lossless-json';
import { messageOf, parseJson, RecordError, show } from 'millrace';
import { objectMaker } from '../../object-maker.ts';
import type { CellReader } from '../columns/cell-reader.ts';
import { type FromColumn, simplify } from '../columns/columns.ts';
import type { FileCells } from '../columns/file-cells.ts';
import { MAX_DEPTH } from '../records/scanner.ts';
import { type Kind, tagFields } from '../records/schema.ts';
import { measure } from './measure.ts';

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
  const code = columns.map(({ name }, index) => [name, `helpers[${index}].read(record)`] as const);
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
  if (text.length > MAX_DEPTH * 2 && measure(text, 0).depth > MAX_DEPTH)
    throw new RecordError(`the record is nested deeper than the limit of ${MAX_DEPTH} levels`);
  try {
    return parseText(text);
  } catch (error) {
    const advice = /[,[{]$/.test(text) ? '. If the file is one document over many lines, use json()' : '';
    throw new RecordError(`the record is not one JSON value: ${messageOf(error).replaceAll(/\s+/g, ' ')}${advice}`);
  }
}

function isContainer(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !(value instanceof Literal);
}

class Field {
  readonly #steps: string[];
  readonly #reader: CellReader;
  /** Set if the name may be spelled in another case or spacing. */
  readonly #simple: string | undefined;
  /** Whether each key that has been met is such a spelling. */
  readonly #spellings = new Map<string, boolean>();

  constructor(column: FromColumn, reader: CellReader) {
    this.#steps = stepsOf(column);
    this.#reader = reader;
    this.#simple = column.from === undefined ? simplify(column.name) : undefined;
  }

  read(record: Record<string, unknown>): unknown {
    const reader = this.#reader;
    let value: unknown = record;
    for (const step of this.#steps) value = isContainer(value) && Object.hasOwn(value, step) ? value[step] : undefined;
    if (value === undefined && this.#simple !== undefined) value = this.#respelled(record);
    const { name, type } = reader.column;
    if (typeof value === 'string') return value === '' && type === 'text' ? '' : reader.read(value);
    if (typeof value === 'number')
      return type === 'integer' && value === (value | 0) && !reader.hasNulls
        ? value | 0
        : reader.readLiteral(String(value));
    if (value instanceof Literal) return reader.readLiteral(value.digits);
    if (typeof value === 'boolean') return type === 'boolean' ? value : reader.read(String(value));
    if (value === null || value === undefined) return reader.readAbsent();
    const what = Array.isArray(value) ? 'a list' : 'an object';
    return reader.failed(new RecordError(`${name} is ${what}. Name a value within it with the column's from`));
  }

  #respelled(record: Record<string, unknown>): unknown {
    const spellings = this.#spellings;
    for (const key in record) {
      if (!spellings.has(key)) {
        if (spellings.size === 1000) spellings.clear();
        spellings.set(key, simplify(key) === this.#simple);
      }
      if (spellings.get(key)) return record[key];
    }
    return undefined;
  }
}
