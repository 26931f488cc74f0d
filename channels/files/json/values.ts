import { RecordError } from 'millrace';
import { messageOf, parseJson, show } from 'millrace/kit';
import { objectMaker } from '../../object-maker.ts';
import type { CellReader } from '../columns/cell-reader.ts';
import { type FromColumn, simplify } from '../columns/columns.ts';
import type { FileCells } from '../columns/file-cells.ts';
import { MAX_DEPTH } from '../records/scanner.ts';
import { type Kind, tagFields } from '../records/schema.ts';
import { RecordNumbers } from './record-numbers.ts';
import { RecordShape } from './record-shape.ts';

export type JsonKind = Kind<FromColumn>;

type Container = Record<string, unknown>;

/** A shape is taken from the record at which this many have been parsed, and again each time that number has doubled. */
const FIRST_SHAPE = 32;

const QUOTE = 34;
const NINE = 57;

export function stepsOf({ name, from }: FromColumn): string[] {
  return from?.split('.') ?? [name];
}

/** Makes a record of JSON text: the value as it is, or its declared columns. */
export function recordMaker(kind: JsonKind, cells: FileCells): (text: string) => unknown {
  const { columns } = kind;
  if (!columns) return (text) => parsed(text, parseJson);
  const numbers = new RecordNumbers();
  const fields = columns.map((column) => new Field(column, cells.readerOf(kind.name, column), numbers));
  const code = columns.map((column, index) => {
    const [key, ...within] = stepsOf(column);
    const found = `helpers[${index}].find(record)`;
    // A key that stands in the code is read several times as fast as one in a variable.
    const value = within.length > 0 || key! in [] ? found : `record[${JSON.stringify(key)}] ?? ${found}`;
    return [column.name, `helpers[${index}].read(${value}, record)`] as const;
  });
  const build = objectMaker<[unknown]>([...tagFields(kind), ...code], fields, 'record');
  const takesItems = columns.some((column) => /^\d+$/.test(stepsOf(column)[0]!));
  let byShape: ShapedMaker | undefined;
  let [parses, shapeAt] = [0, FIRST_SHAPE];
  return (text) => {
    const row = byShape?.(text);
    if (row) return row;
    const record = parsed(text, JSON.parse);
    if (!isContainer(record)) throw new RecordError(`the record is ${show(text)}, which is not an object`);
    if (!takesItems && Array.isArray(record)) {
      throw new RecordError(
        "the record is a list, not an object. Take its items with from, such as '0', or if the file is one array of records, use json()",
      );
    }
    if (++parses === shapeAt) {
      shapeAt *= 2;
      byShape = shapedMaker(kind, fields, record, text) ?? byShape;
    }
    numbers.turnTo(text);
    return build(record);
  };
}

/** Gives undefined for a text of another shape. */
type ShapedMaker = (text: string) => Container | undefined;

function shapedMaker(kind: JsonKind, fields: Field[], record: Container, text: string): ShapedMaker | undefined {
  const finders = fields.map((field) => (within: Container) => field.find(within));
  const shape = RecordShape.of(record, text, finders);
  if (!shape) return undefined;
  const code = shape.groups.map((group, index) => {
    const field = `helpers[${index}]`;
    const value = `match[${group}] === undefined ? ${field}.readToken(match[${group! + 1}]) : ${field}.readString(match[${group}])`;
    return [kind.columns![index]!.name, group === undefined ? `${field}.readToken('null')` : value] as const;
  });
  const build = objectMaker<[RegExpExecArray]>([...tagFields(kind), ...code], fields, 'match');
  return (other) => {
    const match = shape.match(other);
    return match ? build(match) : undefined;
  };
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

function isContainer(value: unknown): value is Container {
  return typeof value === 'object' && value !== null;
}

class Field {
  readonly #key: string;
  readonly #within: string[];
  /** The steps within but the last, and that one. */
  readonly #toHolder: string[];
  readonly #last: string | undefined;
  readonly #reader: CellReader;
  readonly #numbers: RecordNumbers;
  /** Set if the name may be spelled in another case or spacing. */
  readonly #simple: string | undefined;
  /** Whether each key that has been met is such a spelling. */
  readonly #spellings = new Map<string, boolean>();

  constructor(column: FromColumn, reader: CellReader, numbers: RecordNumbers) {
    [this.#key = '', ...this.#within] = stepsOf(column);
    this.#toHolder = this.#within.slice(0, -1);
    this.#last = this.#within.at(-1);
    this.#reader = reader;
    this.#numbers = numbers;
    this.#simple = column.from === undefined ? simplify(column.name) : undefined;
  }

  find(record: Container, within: readonly string[] = this.#within): unknown {
    const key = this.#keyIn(record);
    let value = key === undefined ? undefined : record[key];
    for (const step of within) value = isContainer(value) && Object.hasOwn(value, step) ? value[step] : undefined;
    return value;
  }

  read(value: unknown, record: Container): unknown {
    const reader = this.#reader;
    if (typeof value === 'string') return this.readString(value);
    if (typeof value === 'number') return this.#readNumber(value, record);
    if (typeof value === 'boolean') return reader.read(String(value));
    if (value === null || value === undefined) return reader.readAbsent();
    const what = Array.isArray(value) ? 'a list' : 'an object';
    return reader.failed(
      new RecordError(`${reader.column.name} is ${what}. Name a value within it with the column's from`),
    );
  }

  readString(value: string): unknown {
    return value === '' && this.#reader.column.type === 'text' ? '' : this.#reader.read(value);
  }

  /** The JSON of any value but an object or a list. */
  readToken(token: string): unknown {
    const reader = this.#reader;
    const first = token.charCodeAt(0);
    if (first === QUOTE) return this.readString(JSON.parse(token) as string);
    if (first > NINE) return token === 'null' ? reader.readAbsent() : reader.read(token);
    return (reader.column.type === 'number' ? reader.readFloat(Number(token)) : undefined) ?? reader.readLiteral(token);
  }

  #readNumber(float: number, record: Container): unknown {
    const reader = this.#reader;
    const value = reader.readFloat(float);
    if (value !== undefined && (reader.column.type === 'number' || this.#numbers.isExact(value))) return value;
    return reader.readLiteral(this.#literalOf(float, record));
  }

  #literalOf(float: number, record: Container): string {
    const numbers = this.#numbers;
    const last = this.#last;
    const hasKey = !Array.isArray(last === undefined ? record : this.find(record, this.#toHolder));
    const literal = hasKey ? numbers.spellingAt(last ?? this.#keyIn(record)!, float) : undefined;
    return literal ?? String(numbers.spelled ? this.find(numbers.spelled) : float);
  }

  /** The key under which the record has the column, or the object that holds it. */
  #keyIn(record: Container): string | undefined {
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
