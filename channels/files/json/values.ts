import { parse } from 'lossless-json';
import { messageOf, parseJson, RecordError, show } from 'millrace';
import { objectMaker } from '../../object-maker.ts';
import type { CellReader } from '../columns/cell-reader.ts';
import { type FromColumn, simplify } from '../columns/columns.ts';
import type { FileCells } from '../columns/file-cells.ts';
import { MAX_DEPTH } from '../records/scanner.ts';
import { type Kind, tagFields } from '../records/schema.ts';
import { flatShape } from './flat-shape.ts';
import { measure } from './measure.ts';

export type JsonKind = Kind<FromColumn>;

/** A number whose digits a float would not give back: it has many, ends in a zero after its point, or has an exponent. */
const FRAGILE_NUMBER = /[:,[]\s*-?(?:\d+\.\d*0(?!\d)|[\d.]{16}|[\d.]+[eE])/;

/** A file whose records have more shapes than these is mostly left to `JSON.parse`. */
const MAX_SHAPES = 4;
const MAX_ATTEMPTS = 32;

const NINE = 57;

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
  const compile = (call: (field: Field) => string): ((record: unknown) => unknown) => {
    const code = fields.map((field, index) => [columns[index]!.name, `helpers[${index}].${call(field)}`] as const);
    return objectMaker<[unknown]>([...tagFields(kind), ...code], fields, 'record');
  };
  const build = compile(() => 'read(record)');
  const shapes: { expression: RegExp; build: (match: RegExpExecArray) => unknown }[] = [];
  let attempts = columns.some((column) => stepsOf(column).length > 1) ? MAX_ATTEMPTS : 0;

  function learn(record: Record<string, unknown>): void {
    const keys = Object.keys(record);
    const expression = Array.isArray(record) || Object.values(record).some(isContainer) ? undefined : flatShape(keys);
    if (!expression || shapes.some((shape) => shape.expression.source === expression.source)) return;
    const call = (field: Field): string => {
      const at = keys.indexOf(field.keyIn(record)!);
      return at === -1 ? "readToken(undefined, 'null')" : `readToken(record[${2 * at + 1}], record[${2 * at + 2}])`;
    };
    shapes.push({ expression, build: compile(call) });
  }

  return (text) => {
    for (const shape of shapes) {
      const match = shape.expression.exec(text);
      if (match) return shape.build(match);
    }
    const record = parsed(text, parseExactly);
    if (!isContainer(record)) throw new RecordError(`the record is ${show(text)}, which is not an object`);
    if (shapes.length < MAX_SHAPES && attempts++ < MAX_ATTEMPTS) learn(record);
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

  read(record: Record<string, unknown>): unknown {
    const key = this.keyIn(record);
    let value = key === undefined ? undefined : record[key];
    for (const step of this.#within) value = isContainer(value) && Object.hasOwn(value, step) ? value[step] : undefined;
    if (typeof value === 'string') return this.readToken(value, '');
    if (value instanceof Literal) return this.readToken(undefined, value.digits);
    if (!isContainer(value)) return this.readToken(undefined, String((value as number | boolean | null) ?? null));
    const what = Array.isArray(value) ? 'a list' : 'an object';
    const { name } = this.#reader.column;
    return this.#reader.failed(new RecordError(`${name} is ${what}. Name a value within it with the column's from`));
  }

  /** A string's content, or else a number or word. */
  readToken(content: string | undefined, bare: string): unknown {
    const reader = this.#reader;
    if (content !== undefined) return content === '' && reader.column.type === 'text' ? '' : reader.read(content);
    if (bare.charCodeAt(0) <= NINE) return reader.readLiteral(bare);
    return bare === 'null' ? reader.readAbsent() : reader.read(bare);
  }

  /** The key under which the record has the column, or the object that holds it. */
  keyIn(record: Record<string, unknown>): string | undefined {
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
