import { FatalError } from 'millrace';
import { SURROGATE } from '../fixed-width/fields.ts';
import { MAX_RECORD, type TextStream } from '../text-stream.ts';
import type { LineTypes } from './line-types.ts';
import type { Found, Scanner } from './scanner.ts';

/** `\n` also stands for `\r\n`, so a file may mix the two. */
export type Newline = '\n' | '\r';

/** A record's place in the scanned text. */
export interface Line<Detail = undefined> extends Found {
  start: number;
  /** Before its line break. */
  end: number;
  /** After it, and the number of the line that starts there. */
  next: number;
  nextLine: number;
  /** What a format has found out about it. */
  detail: Detail | undefined;
}

const CR = 13;

/** Old programs end a file with Ctrl-Z. */
const BLANK = /^[\s\x1a]*$/; // oxlint-disable-line no-control-regex

/** What it looks like when it lacks a byte-order mark, and is taken for UTF-8. */
const UTF_16 = /[^\0]\0[^\0]\0/; // oxlint-disable-line no-control-regex

/** Finds records that start at the start of a line, and end at the end of one. */
export abstract class LineScanner<State, Detail = undefined> implements Scanner<Line<Detail>, State> {
  abstract readonly state: State;
  protected readonly text: TextStream;
  protected readonly types: LineTypes;
  /** The whole lines that were last scanned. */
  protected lines = '';
  /** A number is the length of records that have no line breaks. */
  readonly #newline: Newline | number;
  #scanned = 0;
  #scannedLine = 0;

  constructor(text: TextStream, types: LineTypes, newline: Newline | number) {
    this.text = text;
    this.types = types;
    this.#newline = newline;
  }

  abstract make(found: Line<Detail>): unknown;

  scan(max: number): Line<Detail>[] {
    const newline = this.#newline;
    const { text, types } = this;
    const lines = (this.lines = typeof newline === 'number' ? wholeRecords(text, newline) : text.wholeLines(newline));
    const found: Line<Detail>[] = [];
    const hasPairs = typeof newline === 'number' && SURROGATE.test(lines);
    let start = 0;
    let { line } = text;
    while (start < lines.length && found.length < max) {
      const next =
        typeof newline === 'number'
          ? Math.min(hasPairs ? pastCharacters(lines, start, newline) : start + newline, lines.length)
          : lines.indexOf(newline, start) + 1;
      const end = typeof newline === 'number' ? next : endOfLine(lines, start, next);
      const record: Line<Detail> = { kind: types.only, line, start, end, next, nextLine: line + 1, detail: undefined };
      const first = lines.charCodeAt(start);
      const isBlank = (first <= 32 || first >= 0xa0) && BLANK.test(lines.slice(start, end));
      const verdict = isBlank || types.isIgnored(lines, start, end) ? 'blank' : this.examine(record);
      if (verdict === 'unfinished') break;
      if (verdict === 'record') found.push(record);
      start = record.next;
      line = record.nextLine;
    }
    this.#scanned = start;
    this.#scannedLine = line;
    return found;
  }

  raw({ start, end }: Line<Detail>): string {
    return this.lines.slice(start, end);
  }

  consume(last: Line<Detail> | undefined): void {
    this.text.consume(last?.next ?? this.#scanned, (last?.nextLine ?? this.#scannedLine) - this.text.line);
  }

  skipLines(length: number): boolean {
    const newline = this.#newline;
    if (typeof newline === 'number') return false;
    const { buffer } = this.text;
    const end = buffer.indexOf(newline, length - 1) + 1 || buffer.lastIndexOf(newline) + 1;
    if (end === 0 || this.maySpanLines(buffer.slice(0, end))) return false;
    let count = 0;
    for (let at = 0; at < end; at = buffer.indexOf(newline, at) + 1) count++;
    this.text.consume(end, count);
    return true;
  }

  /** False if each of these lines is sure to be a record of its own, or none. */
  protected maySpanLines(_lines: string): boolean {
    return false;
  }

  /** Finds the type of a line. It may extend the record over the lines that follow. */
  protected examine(record: Line<Detail>): 'record' | 'blank' | 'unfinished' {
    record.kind ??= this.types.of(this.raw(record));
    return 'record';
  }
}

/** Where the line that ends before `next` has its line break. */
export function endOfLine(lines: string, start: number, next: number): number {
  let end = next - 1;
  while (end > start && lines.charCodeAt(end - 1) === CR) end--;
  return end;
}

function wholeRecords({ buffer, isAtEnd }: TextStream, length: number): string {
  if (isAtEnd) return buffer;
  if (!SURROGATE.test(buffer)) return buffer.slice(0, buffer.length - (buffer.length % length));
  let end = 0;
  for (let next; (next = pastCharacters(buffer, end, length)) <= buffer.length;) end = next;
  return buffer.slice(0, end);
}

/** It lies beyond the text's end if that has too few. */
function pastCharacters(text: string, start: number, count: number): number {
  for (; count > 0; count--) start += (text.codePointAt(start) ?? 0) > 0xffff ? 2 : 1;
  return start;
}

/** Finds the line break, and consumes the lines to be skipped. A line break inside `quoted` text says nothing. */
export async function startLines(text: TextStream, skipLines: number, quoted?: RegExp): Promise<Newline> {
  const newline = await findNewline(text, quoted);
  if (UTF_16.test(text.buffer.slice(0, 200))) {
    throw new FatalError(
      `${text.name} line 1 holds NUL characters, so it is not plain text in this encoding. If it is UTF-16, set encoding: 'utf-16le'`,
    );
  }
  for (let left = skipLines; left > 0;) {
    const length = text.wholeLines(newline).indexOf(newline) + 1;
    if (length > 0) left--;
    else if (text.isAtEnd) break;
    await (length > 0 ? text.consume(length, 1) : text.more());
  }
  return newline;
}

async function findNewline(text: TextStream, quoted: RegExp | undefined): Promise<Newline> {
  for (await text.fill(200); ; await text.more()) {
    const { buffer } = text;
    const isAll = text.isAtEnd || buffer.length > MAX_RECORD;
    const bare = quoted ? buffer.replaceAll(quoted, '') : buffer;
    const [, breaks, next] = /(\r+|\n)([^]?)/.exec(bare) ?? (isAll ? /(\r+|\n)([^]?)/.exec(buffer) : null) ?? [];
    if (breaks === '\n' || next === '\n') return '\n';
    if (next || isAll) return breaks ? '\r' : '\n';
  }
}
