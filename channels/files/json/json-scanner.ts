import { FatalError } from 'millrace';
import { show } from 'millrace/kit';
import type { FileCells } from '../columns/file-cells.ts';
import { type Found, MAX_DEPTH, type Scanner } from '../records/scanner.ts';
import type { TextStream } from '../text-stream.ts';
import { type NewTokenizer, Tokens } from './tokens.ts';
import { type JsonKind, recordMaker, stepsOf } from './values.ts';

/** A place between two tokens of the document. It is never changed, so records can share one. */
export interface Cursor {
  /** The way from the root: the current key of each open object, or null for an array. */
  path: (string | null)[];
  expects: 'value' | 'first value' | 'key' | 'first key' | 'colon' | 'comma' | 'nothing';
  hasFoundArray: boolean;
  /** The paths of other arrays, for the error if the one asked for is missing. */
  otherArrays: string[];
  /** The text of the trailer's fields, by column. They may stand anywhere outside the array. */
  trailer: [column: string, text: string][];
}

export interface Element extends Found {
  text: string;
  end: number;
  endLine: number;
  after: Cursor;
}

export interface JsonReading {
  /** `*` stands for each item of an array, or each value of an object. */
  path: string[];
  plain: JsonKind;
  trailer: JsonKind | undefined;
  newTokenizer: NewTokenizer;
}

const START: Cursor = { path: [], expects: 'value', hasFoundArray: false, otherArrays: [], trailer: [] };

/**
 * Follows the path to the array, and takes each of its items whole, for `JSON.parse`. The library's own token parser
 * can't be resumed within a document, or go on after a bad item.
 */
export class JsonScanner implements Scanner<Element, Cursor> {
  state: Cursor;
  readonly #text: TextStream;
  readonly #reading: JsonReading;
  readonly #makers = new Map<unknown, (text: string) => unknown>();
  /** How far the last scan has come. */
  #at = 0;
  #line = 0;
  #cursor = START;
  #nextBreak = 0;
  #tokens!: Tokens;

  constructor(text: TextStream, cells: FileCells, state: Cursor | undefined, reading: JsonReading) {
    const { plain, trailer } = reading;
    this.state = state ?? START;
    this.#text = text;
    this.#reading = reading;
    this.#makers.set(plain, recordMaker(plain, cells));
    if (trailer) {
      const columns = trailer.columns!.map((column) => ({ ...column, from: undefined }));
      this.#makers.set(trailer, recordMaker({ ...trailer, columns }, cells));
    }
  }

  scan(max: number): Element[] {
    const { buffer, line } = this.#text;
    const found: Element[] = [];
    [this.#at, this.#line, this.#cursor, this.#nextBreak] = [0, line, this.state, buffer.indexOf('\n')];
    this.#tokens = new Tokens(buffer, this.#reading.newTokenizer);
    try {
      while (found.length < max && this.#skipSpace() && this.#step(found, max));
    } catch (error) {
      // The records before a fault are given first, and it is met again after them.
      if (found.length === 0) throw error;
    }
    return found;
  }

  make({ kind, text }: Element): unknown {
    return this.#makers.get(kind)!(text);
  }

  raw({ text }: Element): string {
    return text;
  }

  stateFor({ after }: Element): Cursor {
    return { ...after, expects: 'value' };
  }

  consume(last: Element | undefined): void {
    this.#text.consume(last?.end ?? this.#at, (last?.endLine ?? this.#line) - this.#text.line);
    this.state = last?.after ?? this.#cursor;
  }

  end(): void {
    const { name, buffer, line } = this.#text;
    const { path, expects, hasFoundArray, otherArrays } = this.state;
    if (expects === 'value' && path.length === 0 && buffer === '') throw new FatalError(`${name} is empty`);
    if (expects !== 'nothing') {
      const within = buffer === '' ? 'before its brackets close' : `within the value ${show(buffer)}`;
      throw new FatalError(`${name} line ${line}: the file ends ${within}, so it may be cut off`);
    }
    if (hasFoundArray) return;
    const wanted = this.#reading.path.join('.');
    const advice =
      otherArrays.length > 0
        ? `. Name one of its arrays with the option path: ${otherArrays.map(show).join(', ')}`
        : '. For one value on each line, use jsonl()';
    throw new FatalError(`${name} ${wanted ? `has no array at ${show(wanted)}` : 'is not an array'}${advice}`);
  }

  /** Takes one token, or some items. False if the buffer ends first. */
  #step(found: Element[], max: number): boolean {
    const { path, expects } = this.#cursor;
    const character = this.#text.buffer[this.#at]!;
    const isInArray = path.at(-1) === null;
    const closing = isInArray ? ']' : '}';
    if (expects === 'nothing')
      throw this.#fault('text follows the end of the document. For one value on each line, use jsonl()');
    if (character === closing && (expects === 'comma' || expects.startsWith('first'))) {
      // An empty list of pages has no array of records, and that is no mistake in the path.
      if (expects !== 'comma' && this.#reading.path[path.length - 1] === '*' && this.#isOnWay(path.slice(0, -1)))
        this.#move(this.#at, { hasFoundArray: true });
      this.#endValue(path.slice(0, -1), this.#at + 1, found);
    } else if (expects === 'comma') {
      if (character !== ',') throw this.#unexpected(`',' or '${closing}'`);
      this.#move(this.#at + 1, { expects: isInArray ? 'value' : 'key' });
    } else if (expects === 'colon') {
      if (character !== ':') throw this.#unexpected("':'");
      this.#move(this.#at + 1, { expects: 'value' });
    } else if (expects.endsWith('key')) {
      if (character !== '"') throw this.#unexpected('a key');
      const end = this.#valueEnd();
      if (end === -1) return false;
      this.#move(end, { path: path.with(-1, this.#scalar(end) as string), expects: 'colon' });
    } else {
      return isInArray && this.#isTarget(path.slice(0, -1)) ? this.#takeItems(found, max) : this.#takeValue(found);
    }
    return true;
  }

  #takeItems(found: Element[], max: number): boolean {
    const { buffer } = this.#text;
    const after: Cursor = { ...this.#cursor, expects: 'comma' };
    const between: Cursor = { ...after, expects: 'value' };
    const kind = this.#reading.plain;
    for (;;) {
      const end = this.#valueEnd();
      if (end === -1) return false;
      const line = this.#line;
      const text = buffer.slice(this.#at, end);
      this.#advance(end);
      this.#cursor = after;
      found.push({ kind, line, text, end, endLine: this.#line, after });
      if (found.length === max || !this.#skipSpace() || buffer[this.#at] !== ',') return true;
      this.#advance(this.#at + 1);
      this.#cursor = between;
      if (!this.#skipSpace()) return false;
    }
  }

  /** A value outside the array. It enters an object or array, so that none has to fit in memory. */
  #takeValue(found: Element[]): boolean {
    const { path, otherArrays, trailer } = this.#cursor;
    const character = this.#text.buffer[this.#at];
    const isTarget = this.#isTarget(path);
    if (character === '[' || character === '{') {
      if (path.length === MAX_DEPTH) throw this.#fault(`it is nested deeper than the limit of ${MAX_DEPTH} levels`);
      const isArray = character === '[';
      const name = path.map((key) => key ?? '*').join('.');
      const isNew = isArray && otherArrays.length < 10 && !otherArrays.includes(name);
      this.#move(this.#at + 1, {
        path: [...path, isArray ? null : ''],
        expects: isArray ? 'first value' : 'first key',
        ...(isArray && isTarget && { hasFoundArray: true }),
        ...(isNew && { otherArrays: [...otherArrays, name] }),
      });
      if (isTarget && !isArray && path.length > 0) throw this.#fault(`${show(name)} is an object, not an array`);
      return true;
    }
    const end = this.#valueEnd();
    if (end === -1) return false;
    const value = this.#scalar(end);
    if (isTarget && value !== null) throw this.#fault(`the value ${show(value)} stands where an array should`);
    const column = this.#reading.trailer?.columns!.find((other) => isSame(stepsOf(other), path));
    const field: Cursor['trailer'] = column ? [[column.name, this.#text.buffer.slice(this.#at, end)]] : [];
    this.#move(this.#at, { ...(isTarget && { hasFoundArray: true }), trailer: [...trailer, ...field] });
    this.#endValue(path, end, found);
    return true;
  }

  #endValue(path: Cursor['path'], end: number, found: Element[]): void {
    this.#move(end, { path, expects: path.length === 0 ? 'nothing' : 'comma' });
    const { trailer: kind } = this.#reading;
    if (path.length > 0 || !kind) return;
    const fields = this.#cursor.trailer.map(([name, text]) => `${JSON.stringify(name)}:${text}`);
    found.push({ kind, line: this.#line, text: `{${fields.join()}}`, end, endLine: this.#line, after: this.#cursor });
  }

  #isTarget(path: Cursor['path']): boolean {
    return path.length === this.#reading.path.length && this.#isOnWay(path);
  }

  #isOnWay(path: Cursor['path']): boolean {
    const wanted = this.#reading.path;
    return path.every((key, at) => wanted[at] === '*' || wanted[at] === key);
  }

  /** -1 if the buffer ends first. */
  #valueEnd(): number {
    const { buffer, isAtEnd } = this.#text;
    if (',:]}'.includes(buffer[this.#at]!)) throw this.#unexpected('a value');
    const end = this.#tokens.endOfValue(this.#at);
    return end === -1 && isAtEnd && this.#cursor.path.length === 0 ? buffer.length : end;
  }

  #scalar(end: number): unknown {
    try {
      return JSON.parse(this.#text.buffer.slice(this.#at, end));
    } catch {
      throw this.#unexpected('valid JSON');
    }
  }

  /** Whether anything follows. */
  #skipSpace(): boolean {
    const { buffer } = this.#text;
    let at = this.#at;
    while (at < buffer.length && buffer.charCodeAt(at) <= 32) at++;
    this.#advance(at);
    return at < buffer.length;
  }

  #move(to: number, changes: Partial<Cursor>): void {
    this.#advance(to);
    this.#cursor = { ...this.#cursor, ...changes };
  }

  #advance(to: number): void {
    this.#at = to;
    for (; this.#nextBreak !== -1 && this.#nextBreak < to; this.#line++)
      this.#nextBreak = this.#text.buffer.indexOf('\n', this.#nextBreak + 1);
  }

  #unexpected(expected: string): FatalError {
    const [text] = this.#text.buffer.slice(this.#at, this.#at + 40).split(/[\r\n]/);
    return this.#fault(`${expected} should stand at ${show(text)}`);
  }

  #fault(message: string): FatalError {
    return new FatalError(`${this.#text.name} line ${this.#line}: ${message}`);
  }
}

function isSame(steps: readonly string[], path: Cursor['path']): boolean {
  return steps.length === path.length && steps.every((step, at) => step === path[at]);
}
