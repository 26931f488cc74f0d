import { RecordError, RefusedError } from 'millrace';
import { option, show } from 'millrace/kit';
import type { ByteWriter } from '../../byte-writer.ts';
import type { Checked, Column } from '../columns/columns.ts';
import type { Printer } from './record-writer.ts';
import { formatOptions, groupOption, type Kind, type Schema, titleOf } from './schema.ts';

/** Without the flags that would make it remember where it last matched. */
const patternOption = option.define('a regular expression', (value) =>
  value instanceof RegExp ? new RegExp(value.source, value.flags.replaceAll(/[gy]/g, '')) : undefined,
);

const prefixOption = option.define('text with no line break', (value) =>
  typeof value === 'string' && /^[^\r\n]+$/.test(value) ? value : undefined,
);

export const lineSelector = { prefix: option.optional(prefixOption), pattern: option.optional(patternOption) };

export type Selector = Checked<typeof lineSelector>;

export const ANY_LINE: Selector = { prefix: undefined, pattern: undefined };

export const lineOptions = {
  ...formatOptions,
  group: groupOption,
  ignore: option.optional((value, label) => (value instanceof RegExp ? patternOption : prefixOption)(value, label)),
  skipLines: option.withDefault(option.wholeNumber(0), 0),
  newline: option.withDefault(option.oneOf('\n', '\r\n'), '\n'),
};

/** Tells the type of a line. The longest prefix wins, then the first pattern, and then the type that has neither. */
export class LineTypes<K extends Kind<Column, Selector> = Kind<Column, Selector>> {
  /** The type of every line, if none has to be looked at. */
  readonly only: K | undefined;
  readonly #chosen: K[];
  readonly #fallback: K | undefined;
  readonly #ignore: string | RegExp | undefined;

  constructor(kinds: K[], ignore: string | RegExp | undefined, label: string) {
    const isFallback = ({ selector }: K): boolean => !selector.prefix && !selector.pattern;
    const seen = new Map<string, K>();
    for (const kind of kinds) {
      const { prefix, pattern } = kind.selector;
      const twin = seen.get(`${prefix}\n${pattern}`);
      if (kind.role !== 'data' && isFallback(kind))
        throw new RefusedError(`${label}: ${titleOf(kind)} needs a prefix or a pattern`);
      if (twin) throw new RefusedError(`${label}: no prefix or pattern tells ${titleOf(kind)} from ${titleOf(twin)}`);
      seen.set(`${prefix}\n${pattern}`, kind);
    }
    const rank = ({ selector }: K): number => (selector.prefix?.length ?? 0) * 2 + (selector.pattern ? 1 : 0);
    this.#chosen = kinds.filter((kind) => !isFallback(kind)).toSorted((a, b) => rank(b) - rank(a));
    this.#fallback = kinds.find(isFallback);
    this.#ignore = ignore;
    this.only = this.#chosen.length === 0 ? this.#fallback : undefined;
  }

  isIgnored(text: string, start: number, end: number): boolean {
    const ignore = this.#ignore;
    if (ignore === undefined) return false;
    return typeof ignore === 'string' ? text.startsWith(ignore, start) : ignore.test(text.slice(start, end));
  }

  /** Where lines have cells, a prefix is the whole first one. */
  of(line: string, firstCell?: string): K | undefined {
    for (const kind of this.#chosen) {
      const { prefix, pattern } = kind.selector;
      const hasPrefix = !prefix || (firstCell === undefined ? line.startsWith(prefix) : firstCell === prefix);
      if (hasPrefix && (!pattern || pattern.test(line))) return kind;
    }
    return this.#fallback;
  }

  /** Whether `checkWritten` can refuse anything. */
  get isSelective(): boolean {
    return !this.only || this.#ignore !== undefined;
  }

  checkWritten(kind: Kind, line: string, firstCell?: string): void {
    if (this.isIgnored(line, 0, line.length))
      throw new RecordError(`the option ignore would have the line passed over when it is read: ${show(line)}`);
    const read = this.of(line, firstCell);
    if (read !== kind)
      throw new RecordError(`the line would be read as ${read ? titleOf(read) : 'no type of record'}: ${show(line)}`);
  }
}

export function unknownType(line: string): RecordError {
  return new RecordError(`the line has the prefix or pattern of no type of record: ${show(line)}`);
}

/** The printer of a format whose header and trailer are lines like any other. `printLine` leaves out the line break. */
export function linePrinter(
  out: ByteWriter,
  { header, trailer }: Schema,
  { types, newline }: { types: LineTypes; newline: string },
  printLine: (kind: Kind, row: unknown) => void,
  firstCellOf?: (line: string) => string,
): Printer<null> {
  const { isSelective } = types;
  function print(kind: Kind, row: unknown): void {
    const start = out.length;
    printLine(kind, row);
    if (isSelective) {
      const line = out.textFrom(start);
      types.checkWritten(kind, line, firstCellOf?.(line));
    }
    if (newline === '\n') out.byte(10);
    else out.text(newline);
  }
  return {
    open: (row) => header && print(header, row),
    print,
    close: (row) => trailer && print(trailer, row),
    state: null,
  };
}
