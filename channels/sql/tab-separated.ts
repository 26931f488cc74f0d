import { ByteWriter, stopsAt } from '../byte-writer.ts';
import type { Batch } from './dialect.ts';

const ESCAPES: Record<string, string> = { '\\': '\\\\', '\t': '\\t', '\n': '\\n', '\r': '\\r' };
const UNESCAPES: Record<string, string> = { b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };
const NULL = '\\N';
const TAB = 9;
const NEWLINE = 10;
const STOPS = stopsAt(Object.keys(ESCAPES).join(''));
const NO_STOPS = stopsAt('');

const writer = new ByteWriter();

/** A batch as COPY and LOAD DATA read it. */
export class TabSeparated {
  readonly bytes: Buffer;
  readonly #isNumber: Uint8Array;

  constructor({ columns: { length: width }, values, count }: Batch) {
    const isNumber = new Uint8Array(count * width);
    for (let index = 0; index < isNumber.length;) {
      for (const last = index + width - 1; index <= last; index++) {
        const value = values[index] as string | number | null;
        if (typeof value === 'number') isNumber[index] = 1;
        if (value === null) writer.plain(NULL, NO_STOPS);
        else if (typeof value !== 'number' || !writer.digits(value)) writeText(`${value}`);
        writer.byte(index === last ? NEWLINE : TAB);
      }
    }
    this.bytes = writer.take();
    this.#isNumber = isNumber;
  }

  /** The batch's values, if they were text, numbers and nulls. */
  readonly recall = (): unknown[] =>
    this.bytes
      .toString('utf8', 0, this.bytes.length - 1)
      .split('\n')
      .flatMap(cellsOfLine)
      .map((cell, index) => (this.#isNumber[index] ? Number(cell) : cell));
}

export function cellsOfLine(line: string): (string | null)[] {
  const cells: string[] = [];
  let start = 0;
  for (let end = line.indexOf('\t'); end !== -1; end = line.indexOf('\t', (start = end + 1)))
    cells.push(line.slice(start, end));
  cells.push(line.slice(start));
  return line.includes('\\') ? cells.map(unescaped) : cells;
}

function unescaped(cell: string): string | null {
  return cell === NULL ? null : cell.replaceAll(/\\(.)/g, (_, letter: string) => UNESCAPES[letter] ?? letter);
}

function writeText(text: string): void {
  if (!writer.plain(text, STOPS)) writer.text(text.replaceAll(/[\\\t\n\r]/g, (letter) => ESCAPES[letter]!));
}
