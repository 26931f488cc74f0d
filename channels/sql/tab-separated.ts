import { ByteWriter, stopsAt } from '../byte-writer.ts';
import type { Batch, EncodedBatch } from './dialect.ts';

const ESCAPES: Record<string, string> = { '\\': '\\\\', '\t': '\\t', '\n': '\\n', '\r': '\\r' };
const UNESCAPES: Record<string, string> = { b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };
const NULL = '\\N';
const TAB = 9;
const NEWLINE = 10;
const STOPS = stopsAt(Object.keys(ESCAPES).join(''));
const NO_STOPS = stopsAt('');

const writer = new ByteWriter();

/** A batch as COPY and LOAD DATA read it. */
export function tabSeparated({ columns: { length: width }, values, count }: Batch): EncodedBatch {
  const isNumber = new Uint8Array(count * width);
  const rowEnds = new Uint32Array(count);
  for (let row = 0, index = 0; row < count; row++) {
    for (const last = index + width - 1; index <= last; index++) {
      const value = values[index] as string | number | null;
      if (typeof value === 'number') isNumber[index] = 1;
      if (value === null) writer.plain(NULL, NO_STOPS);
      else if (typeof value !== 'number' || !writer.digits(value)) writeText(`${value}`);
      writer.byte(index === last ? NEWLINE : TAB);
    }
    rowEnds[row] = writer.length;
  }
  const bytes = writer.take();
  return { bytes, rowEnds, recall: () => valuesOf(bytes, width, isNumber) };
}

function valuesOf(bytes: Buffer, width: number, isNumber: Uint8Array): unknown[] {
  return bytes
    .toString('utf8', 0, bytes.length - 1)
    .split('\n')
    .flatMap((line) => cellsOfLine(line, width))
    .map((cell, index) => (isNumber[index] ? Number(cell) : cell));
}

/** The line has `width` cells. */
export function cellsOfLine(line: string, width: number): (string | null)[] {
  // A list that grows by pushing would take twice the memory.
  const cells = new Array<string>(width); // oxlint-disable-line unicorn/no-new-array
  let start = 0;
  for (let at = 0; at < width - 1; at++) {
    const end = line.indexOf('\t', start);
    cells[at] = line.slice(start, end);
    start = end + 1;
  }
  cells[width - 1] = line.slice(start);
  return line.includes('\\') ? cells.map(unescaped) : cells;
}

function unescaped(cell: string): string | null {
  return cell === NULL ? null : cell.replaceAll(/\\(.)/g, (_, letter: string) => UNESCAPES[letter] ?? letter);
}

function writeText(text: string): void {
  if (!writer.plain(text, STOPS)) writer.text(text.replaceAll(/[\\\t\n\r]/g, (letter) => ESCAPES[letter]!));
}
