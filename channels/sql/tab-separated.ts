import type { Batch } from './dialect.ts';

const ESCAPES: Record<string, string> = { '\\': '\\\\', '\t': '\\t', '\n': '\\n', '\r': '\\r' };
const TAB = 9;
const NEWLINE = 10;
const BACKSLASH = 92;
const N = 78;

/** Past this length, one native call is faster than a loop. */
const SHORT = 48;

const reused = Buffer.allocUnsafe(256 * 1024);

/**
 * The batch as COPY and LOAD DATA read it, valid until the next call. Bytes are written directly, because joining the cells as
 * text makes as much garbage as parsing them did.
 */
export function tabSeparated({ columns: { length: width }, values, count }: Batch): Buffer {
  let bytes = reused;
  let end = 0;
  for (let first = 0; first < count * width; first += width) {
    for (let at = 0; at < width; at++) {
      const value = values[first + at] as string | number | null;
      const text = typeof value === 'string' ? value : value === null ? '' : `${value}`;
      // A character takes at most three bytes, escaped or not.
      const room = end + text.length * 3 + 3;
      if (room > bytes.length) bytes = Buffer.concat([bytes.subarray(0, end)], Math.max(room, bytes.length * 2));
      if (value === null) {
        bytes[end++] = BACKSLASH;
        bytes[end++] = N;
      }
      end = writeCell(bytes, end, text);
      bytes[end++] = at === width - 1 ? NEWLINE : TAB;
    }
  }
  return bytes.subarray(0, end);
}

/** Returns where the cell ends. */
function writeCell(bytes: Buffer, start: number, text: string): number {
  const { length } = text;
  let index = 0;
  for (const most = length > SHORT ? 0 : length; index < most; index++) {
    const code = text.charCodeAt(index);
    if (code < 32 || code > 126 || code === BACKSLASH) break;
    bytes[start + index] = code;
  }
  if (index === length) return start + length;
  return (
    start +
    bytes.write(
      text.replaceAll(/[\\\t\n\r]/g, (letter) => ESCAPES[letter]!),
      start,
    )
  );
}
