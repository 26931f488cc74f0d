import { BsonValue } from '../core/bson-value.ts';
import { RecordError } from '../core/errors.ts';
import { show } from '../core/show.ts';
import { encodeDate, encodeDecimal, encodeNumber, encodeText, reverseOrder } from '../core/key-encoding.ts';
import type { KeyColumns } from './key-columns.ts';
import { type Field, type KeyRule, type Part, valueOfField } from './key-rule.ts';

/**
 * How text is compared. Nothing says what `unsure` text is, so a fraction in it may be a decimal. `suspect` text may be a
 * decimal column under another name, so there a whole number may be one too.
 */
type Reading = 'decimal' | 'text' | 'unsure' | 'suspect' | readonly Reading[];

/** What keys are for. Groups need no order, and pairs need it only among themselves. */
export type KeyUse = 'groups' | 'pairs' | 'order';

/** The letter that starts a value's encoding. Null sorts last, in both directions. */
const TYPE_NAMES = { b: 'true or false', d: 'a date', n: 'a number', t: 'text', x: 'bytes', '[': 'a list' };
const NULL = '}';

/** The types that the values of a key have had so far, by position. It is plain data. */
export type KeyTypes = (keyof typeof TYPE_NAMES | null)[];

const FRACTION = /^-?\d+\.\d+$/;
const WHOLE_NUMBER = /^-?\d+$/;
const DEEPEST = 8;

/** Gives each message's key as printable ASCII, which is equal and sorts (with `<`) as the key does. */
export class KeyReader {
  /** Whether the last key that was encoded has a null in it. */
  hadNull = false;
  /**
   * For groups, text that may be a decimal is encoded without the zeros that end it, and this tells what they were. Keys
   * that differ only in it are equal as decimals, but not as text.
   */
  spelling = '';
  readonly #rule: KeyRule;
  readonly #use: KeyUse;
  readonly #readings: Reading[];
  readonly #types: KeyTypes | undefined;
  #position = 0;

  /** With `types`, which it fills in, a key whose type differs from that of earlier ones is a bad record. */
  constructor(rule: KeyRule, use: KeyUse, columns: KeyColumns | undefined, types?: KeyTypes) {
    this.#use = use;
    this.#rule = rule;
    this.#readings = rule.parts.map((part) => part.as ?? readingOf(part.field, columns ?? {}));
    this.#types = types;
  }

  /** The key as the message has it. */
  valueOf(message: unknown): unknown {
    const values = this.#rule.parts.map((part) => valueOfField(part.field, message));
    return this.#rule.isList ? values : values[0];
  }

  /** Throws `RecordError` if the key is missing or can't be used, and whatever a key's function throws. */
  encode(message: unknown): string {
    const { parts } = this.#rule;
    this.hadNull = false;
    this.spelling = '';
    this.#position = 0;
    if (parts.length === 1)
      return this.#encode(valueOfField(parts[0]!.field, message), parts[0]!, this.#readings[0]!, 0);
    this.#position++;
    let encoded = '[';
    for (let index = 0; index < parts.length; index++)
      encoded += this.#encode(valueOfField(parts[index]!.field, message), parts[index]!, this.#readings[index]!, 0);
    return `${encoded} `;
  }

  #encode(value: unknown, part: Part, reading: Reading, depth: number): string {
    const position = this.#position++;
    if (value === null) {
      this.hadNull = true;
      return NULL;
    }
    const isList = Array.isArray(value) && depth < DEEPEST;
    const encoded = isList
      ? '['
      : typeof value === 'string'
        ? this.#encodeString(value, part, reading)
        : encodeOther(value, part);
    const type = encoded[0] as keyof typeof TYPE_NAMES;
    const expected = this.#types && (this.#types[position] ??= type);
    if (expected && expected !== type)
      throw new RecordError(
        `${nameOf(part)} is ${show(value)}, which is ${TYPE_NAMES[type]}, but the keys that it is compared with are ${TYPE_NAMES[expected]}. ` +
          'Give them one type: declare the column, convert it in a function, or use { decimal: … } for numbers in text',
      );
    if (!isList) return part.descending ? type + reverseOrder(encoded.slice(1)) : encoded;
    const items = Array.from(value, (item: unknown, index) =>
      this.#encode(item, part, typeof reading === 'string' ? reading : (reading[index] ?? 'unsure'), depth + 1),
    );
    return `[${items.join('')}${part.descending ? '~' : ' '}`;
  }

  #encodeString(text: string, part: Part, reading: Reading): string {
    if (reading === 'decimal') return encodeDecimalText(text, part);
    const mayBeDecimal =
      reading !== 'text' &&
      (FRACTION.test(text) || (reading === 'suspect' && this.#use === 'order' && WHOLE_NUMBER.test(text)));
    if (!mayBeDecimal) return `t${encodeText(text)}`;
    if (this.#use !== 'groups')
      throw new RecordError(`${nameOf(part)} is ${show(text)}, which may be a decimal or text. ${adviceFor(part)}`);
    let end = text.length;
    while (text[end - 1] === '0') end--;
    if (text[end - 1] === '.') end--;
    if (end < text.length) this.spelling += `${this.#position}:${text.length - end} `;
    return `t${encodeText(text.slice(0, end))}`;
  }

  /** For a message whose key differs from an earlier one only in its `spelling`. */
  ambiguityOf(message: unknown): RecordError {
    const { parts } = this.#rule;
    return new RecordError(
      `the key ${show(this.valueOf(message))} equals an earlier one as a decimal, but not as text. ` +
        adviceFor(parts.length === 1 ? parts[0] : undefined),
    );
  }
}

/** The names of the first two types that differ at one position, if any do. */
export function clashOf(one: KeyTypes, other: KeyTypes): [string, string] | undefined {
  const at = one.findIndex((type, position) => type && other[position] && type !== other[position]);
  return at < 0 ? undefined : [TYPE_NAMES[one[at]!], TYPE_NAMES[other[at]!]];
}

function encodeOther(value: unknown, part: Part): string {
  if (typeof value === 'number' && !Number.isNaN(value)) return `n${encodeNumber(value)}`;
  if (typeof value === 'bigint') return encodeDecimalText(String(value), part);
  if (typeof value === 'boolean') return value ? 'b1' : 'b0';
  if (value instanceof Date && !Number.isNaN(value.getTime())) return `d${encodeDate(value)}`;
  if (value instanceof BsonValue)
    return value.type === 'decimal' ? encodeDecimalText(value.text, part) : `t${encodeText(value.text)}`;
  if (value instanceof Uint8Array) return `x${Buffer.from(value).toString('hex')} `;
  throw new RecordError(
    `${nameOf(part)} is ${value instanceof Promise ? 'a promise' : show(value)}. ` +
      'A key must be text, a number, a bigint, true or false, a valid date, bytes, null, or a list of these',
  );
}

function encodeDecimalText(text: string, part: Part): string {
  const encoded = encodeDecimal(text);
  if (encoded !== undefined) return `n${encoded}`;
  throw new RecordError(
    `${nameOf(part)} is ${show(text)}, which is no decimal number. To compare it as text, use { text: ${codeOf(part)} }`,
  );
}

/** A function is tried on a record whose cells are all distinct, to see which columns it passes on as they are. */
function readingOf(field: Field, columns: KeyColumns): Reading {
  const types = Object.values(columns);
  if (types.length === 0) return 'unsure';
  const ofColumn = (name: string | undefined): Reading => {
    if (name === undefined || !Object.hasOwn(columns, name)) return types.includes('decimal') ? 'suspect' : 'unsure';
    const type = columns[name];
    return type === 'decimal' || type === 'text' ? type : 'unsure';
  };
  if (typeof field === 'string') return ofColumn(field);
  const record = Object.fromEntries(Object.keys(columns).map((name, index) => [name, `${index + 1}.0625`]));
  const ofValue = (value: unknown): Reading =>
    Array.isArray(value) ? value.map(ofValue) : ofColumn(Object.keys(record).find((name) => record[name] === value));
  try {
    return ofValue(valueOfField(field, { ...record }));
  } catch {
    return ofColumn(undefined);
  }
}

function nameOf({ field }: Part): string {
  return typeof field === 'string' ? `the key '${field}'` : 'the key';
}

function adviceFor(part: Part | undefined): string {
  const code = part ? codeOf(part) : '…';
  return `Use { decimal: ${code} } to compare it by value, or { text: ${code} }`;
}

function codeOf({ field }: Part): string {
  return typeof field === 'string' ? `'${field}'` : 'fn';
}
