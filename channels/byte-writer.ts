/** Past this length, a search and a native call are faster than a loop. */
const SHORT = 48;

/** UTF-8 takes two bytes for the characters below this. */
const TWO_BYTES = 0x800;

const ZERO = 48;

/** Marks the characters at which `ByteWriter.plain` gives up. */
export function stopsAt(characters: string): Uint8Array {
  const stops = new Uint8Array(TWO_BYTES);
  for (let index = 0; index < characters.length; index++) stops[characters.charCodeAt(index)] = 1;
  return stops;
}

const NO_STOPS = stopsAt('');

/** Writes the cells of rows as UTF-8. Joining them as text first would make as much garbage as parsing them. */
export class ByteWriter {
  /** How many bytes it has. Lowering it takes the last ones back. */
  length = 0;
  #bytes = Buffer.allocUnsafe(64 * 1024);
  #view = viewOf(this.#bytes);

  /** A character of ASCII. */
  byte(code: number): void {
    this.#makeRoom(1);
    this.#bytes[this.length++] = code;
  }

  /** Binary numbers have their highest byte first. */
  int16(number: number): void {
    this.#makeRoom(2);
    this.#view.setInt16(this.length, number);
    this.length += 2;
  }

  int32(number: number): void {
    this.#makeRoom(4);
    this.setInt32(this.length, number);
    this.length += 4;
  }

  setInt32(at: number, number: number): void {
    this.#view.setInt32(at, number);
  }

  text(text: string): void {
    if (this.plain(text, NO_STOPS)) return;
    this.#makeRoom(text.length * 3);
    this.length += this.#bytes.write(text, this.length);
  }

  /** A few bytes. For so few, a loop is faster than a native call. */
  bytes(source: Uint8Array): void {
    const { length } = source;
    this.#makeRoom(length);
    const bytes = this.#bytes;
    const start = this.length;
    for (let index = 0; index < length; index++) bytes[start + index] = source[index]!;
    this.length = start + length;
  }

  /** A character of ASCII, several times. */
  repeat(code: number, count: number): void {
    this.#makeRoom(count);
    const bytes = this.#bytes;
    let end = this.length;
    for (let left = count; left > 0; left--) bytes[end++] = code;
    this.length = end;
  }

  /** Writes a small natural number. For any other it writes nothing, and returns false. */
  digits(number: number): boolean {
    return isSmallNatural(number) && this.paddedDigits(number, digitsIn(number), ZERO);
  }

  /** The same, at the right of a field that it must fit. */
  paddedDigits(number: number, width: number, padding: number): boolean {
    if (!isSmallNatural(number)) return false;
    this.#makeRoom(width);
    const bytes = this.#bytes;
    const start = this.length;
    let at = start + width;
    let rest = number;
    do {
      if (at === start) return false;
      const tens = (rest / 10) | 0;
      bytes[--at] = ZERO + rest - tens * 10;
      rest = tens;
    } while (rest > 0);
    while (at > start) bytes[--at] = padding;
    this.length = start + width;
    return true;
  }

  /** Writes short text that is sure to have none of the stops. For any other it writes nothing, and returns false. */
  plain(text: string, stops: Uint8Array): boolean {
    const { length } = text;
    if (length > SHORT) return false;
    this.#makeRoom(length * 2);
    const bytes = this.#bytes;
    let end = this.length;
    for (let index = 0; index < length; index++) {
      const code = text.charCodeAt(index);
      if (code >= TWO_BYTES || stops[code] === 1) return false;
      if (code >= 0x80) bytes[end++] = 0xc0 | (code >> 6);
      bytes[end++] = code < 0x80 ? code : 0x80 | (code & 0x3f);
    }
    this.length = end;
    return true;
  }

  textFrom(start: number): string {
    return this.#bytes.toString('utf8', start, this.length);
  }

  /** All that it has. It then starts anew. */
  take(): Buffer {
    const bytes = Buffer.from(this.#bytes.subarray(0, this.length));
    this.length = 0;
    return bytes;
  }

  #makeRoom(more: number): void {
    const room = this.length + more;
    if (room > this.#bytes.length) this.#grow(room);
  }

  #grow(room: number): void {
    this.#bytes = Buffer.concat([this.#bytes], Math.max(room, this.#bytes.length * 2));
    this.#view = viewOf(this.#bytes);
  }
}

function isSmallNatural(number: number): boolean {
  return number === (number & 0x3fffffff);
}

function digitsIn(number: number): number {
  let count = 1;
  for (let power = 10; power <= number; power *= 10) count++;
  return count;
}

function viewOf({ buffer, byteOffset, length }: Buffer): DataView {
  return new DataView(buffer, byteOffset, length);
}
