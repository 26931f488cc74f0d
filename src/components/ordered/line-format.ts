import { decode, encode, isPlainObject, whyUnstorable } from '../../core/codec.ts';
import type { SourceKey } from '../../core/origin.ts';
import { type RunWriter, TAB } from './run.ts';

/*
 * A message lies in a run as one line of cells with tabs between them: its encoded key, the number of its layout, its
 * origin, and its fields. A layout is a list of field names, so they are stored once, and that is several times faster
 * than JSON. A message with no layout is one cell. A cell's first character tells text, whole numbers and the codec's text apart.
 */
const TEXT = 0x74;
const WHOLE_NUMBER = 0x6e;
const ENCODED = 0x65;

/** For each input. Messages with yet other fields do without. */
const MOST_LAYOUTS = 32;

export type Layouts = string[][];

type Fields = Record<string, unknown>;

export interface Stored {
  origin: SourceKey;
  value: unknown;
}

export class LinePacker {
  readonly #layouts: Layouts;
  readonly #firstNumber: number;

  /** It adds to `layouts`, which must be stored with the lines. */
  constructor(input: number, layouts: Layouts) {
    this.#layouts = layouts;
    this.#firstNumber = input * MOST_LAYOUTS;
  }

  /** Throws `RecordError`, and writes nothing, if the value can't be stored. */
  write(writer: RunWriter, key: string, value: unknown, origin: SourceKey): void {
    const layout = isPlainObject(value) ? this.#layoutOf(value) : -1;
    try {
      writer.text(key);
      writer.byte(TAB);
      if (layout >= 0) writer.wholeNumber(this.#firstNumber + layout);
      writeCell(writer, origin);
      if (layout < 0) writeCell(writer, value);
      else writeFields(writer, value as Fields);
    } catch (error) {
      writer.dropLine();
      throw whyUnstorable(value) ?? error;
    }
    writer.endLine();
  }

  #layoutOf(fields: Fields): number {
    const layouts = this.#layouts;
    for (let index = 0; index < layouts.length; index++) if (hasLayout(fields, layouts[index]!)) return index;
    const names = Object.keys(fields);
    return layouts.length === MOST_LAYOUTS || names.includes('__proto__') ? -1 : layouts.push(names) - 1;
  }
}

function hasLayout(fields: Fields, names: string[]): boolean {
  let index = 0;
  for (const name in fields) if (name !== names[index++]) return false;
  return index === names.length;
}

function writeFields(writer: RunWriter, fields: Fields): void {
  for (const name in fields) writeCell(writer, fields[name]);
}

function writeCell(writer: RunWriter, value: unknown): void {
  writer.byte(TAB);
  if (Number.isSafeInteger(value) && ((value as number) > 0 || Object.is(value, 0))) {
    writer.byte(WHOLE_NUMBER);
    writer.wholeNumber(value as number);
  } else if (typeof value !== 'string' || !writer.tryText(TEXT, value)) {
    writer.byte(ENCODED);
    writer.text(encode(value));
  }
}

export class LineUnpacker {
  /** By number. The blank record has the fields in their order, so that its copies all have one shape. */
  readonly #layouts: { names: string[]; blank: Fields }[] = [];
  #line = '';
  /** The tab before the next cell. */
  #at = 0;

  add(input: number, layouts: Layouts): void {
    for (const [index, names] of layouts.entries())
      this.#layouts[input * MOST_LAYOUTS + index] = {
        names,
        blank: Object.fromEntries(names.map((name) => [name, null])),
      };
  }

  /** Each call gives a copy of its own. */
  read(line: string): Stored {
    const start = line.indexOf('\t') + 1;
    this.#line = line;
    this.#at = line.indexOf('\t', start);
    const layout = this.#at > start ? this.#layouts[wholeNumberIn(line, start, this.#at)] : undefined;
    const origin = this.#cell() as SourceKey;
    if (!layout) return { origin, value: this.#cell() };
    const value = { ...layout.blank };
    for (const name of layout.names) value[name] = this.#cell();
    return { origin, value };
  }

  #cell(): unknown {
    const line = this.#line;
    const kind = line.charCodeAt(this.#at + 1);
    const start = this.#at + 2;
    const tab = line.indexOf('\t', start);
    this.#at = tab < 0 ? line.length : tab;
    if (kind === WHOLE_NUMBER) return wholeNumberIn(line, start, this.#at);
    const text = line.slice(start, this.#at);
    return kind === TEXT ? text : text === 'null' ? null : decode(text);
  }
}

function wholeNumberIn(line: string, start: number, end: number): number {
  let number = 0;
  for (let at = start; at < end; at++) number = number * 10 + (line.charCodeAt(at) - 0x30);
  return number;
}
