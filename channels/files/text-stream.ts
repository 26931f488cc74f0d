import { createHash } from 'node:crypto';
import { TextDecoder } from 'node:util';
import { FatalError, RefusedError } from 'millrace';
import type { Place } from './place.ts';

/** The longest record that a file may have, in characters. */
export const MAX_RECORD = 16 * 1024 * 1024;

/** How far a text has been consumed, and proof of what stood before that point. */
export interface TextMark {
  /** In characters. */
  offset: number;
  /** The number of the next line. */
  line: number;
  digest: string;
}

/** A file as decoded text, consumed from the front. */
export class TextStream {
  readonly name: string;
  /** Read, and not yet consumed. */
  buffer = '';
  /** Whether the buffer holds all that is left. */
  isAtEnd = false;
  /** The number of the buffer's first line. */
  line = 1;
  readonly #blocks: AsyncIterator<Uint8Array> | Iterator<Uint8Array>;
  readonly #size: number | undefined;
  readonly #decoder: TextDecoder;
  readonly #closer: AbortController;
  readonly #hash = createHash('sha256');
  #offset = 0;
  #bytesRead = 0;

  private constructor(
    name: string,
    { blocks, size }: Awaited<ReturnType<Place['open']>>,
    encoding: string,
    closer: AbortController,
  ) {
    this.name = name;
    this.#blocks = Symbol.asyncIterator in blocks ? blocks[Symbol.asyncIterator]() : blocks[Symbol.iterator]();
    this.#size = size;
    this.#decoder = new TextDecoder(encoding, { fatal: true });
    this.#closer = closer;
  }

  static async open(place: Place, encoding: string, signal: AbortSignal): Promise<TextStream> {
    const closer = new AbortController();
    signal.addEventListener('abort', () => closer.abort(), { signal: closer.signal });
    return new TextStream(place.name, await place.open(closer.signal), encoding, closer);
  }

  get mark(): TextMark {
    return { offset: this.#offset, line: this.line, digest: this.#hash.copy().digest('hex') };
  }

  get fraction(): number | undefined {
    if (!this.#size) return undefined;
    const consumedShare = this.#offset / (this.#offset + this.buffer.length || 1);
    return Math.min(1, (consumedShare * this.#bytesRead) / this.#size);
  }

  /** Reads until the buffer has `length` characters, or to the end. */
  async fill(length: number): Promise<void> {
    while (this.buffer.length < length && !this.isAtEnd) {
      const { done = false, value } = await this.#blocks.next();
      this.buffer += this.#decode(done ? undefined : value);
      this.isAtEnd = done;
    }
  }

  /** Reads on, in steps that grow with a long record, so that searching it again and again takes linear time. */
  async more(): Promise<void> {
    const { length } = this.buffer;
    await this.fill(length < 65_536 ? length + 1 : length * 2);
  }

  /** The buffer up to its last line break. At the end of the file, a last line that lacks one is given one. */
  wholeLines(newline: string): string {
    const { buffer } = this;
    if (this.isAtEnd) return buffer === '' || buffer.endsWith(newline) ? buffer : buffer + newline;
    const length = buffer.lastIndexOf(newline) + 1;
    if (length === 0 && buffer.length > MAX_RECORD)
      throw new FatalError(`${this.name} line ${this.line} is longer than the limit of ${MAX_RECORD} characters`);
    return buffer.slice(0, length);
  }

  consume(length: number, lines: number): void {
    const consumed = this.buffer.slice(0, length);
    this.#hash.update(consumed);
    this.#offset += consumed.length;
    this.buffer = this.buffer.slice(length);
    this.line += lines;
  }

  /** Consumes up to an offset, or to the end if that comes first. Returns the last character consumed. */
  async skipTo(offset: number): Promise<string> {
    let last = '';
    for (await this.fill(1); this.#offset < offset && this.buffer !== ''; await this.fill(1)) {
      const length = Math.min(this.buffer.length, offset - this.#offset);
      last = this.buffer[length - 1]!;
      this.consume(length, 0);
    }
    return last;
  }

  /** Goes to where an earlier run stopped, provided that the text before it is the same. */
  async resume(mark: TextMark): Promise<void> {
    const last = await this.skipTo(mark.offset);
    // The last record of a file may lack its line break, and then it must not have grown.
    const isOpen = /[^\r\n]/.test(last) && this.buffer !== '';
    if (this.mark.digest !== mark.digest || (isOpen && !/^[\r\n]/.test(this.buffer))) {
      throw new RefusedError(
        `${this.name} has changed before line ${mark.line}, in the part that has been committed. Put that part back to resume, or pass --new-instance to start over`,
      );
    }
    this.line = isOpen ? mark.line - 1 : mark.line;
  }

  close(): void {
    this.#closer.abort();
  }

  #decode(block: Uint8Array | undefined): string {
    this.#bytesRead += block?.length ?? 0;
    try {
      return this.#decoder.decode(block, { stream: block !== undefined });
    } catch {
      const { encoding } = this.#decoder;
      // A block may start within a character, so its first three say nothing.
      const text = new TextDecoder(encoding).decode(block);
      const before =
        this.buffer + text.slice(0, Math.max(0, text.indexOf('\uFFFD', this.#bytesRead === block?.length ? 0 : 3)));
      const line = this.line + before.split(/\r\n?|\n/).length - 1;
      throw new FatalError(
        `${this.name} line ${line} is not valid ${encoding}. Name the file's encoding with the option encoding, such as 'windows-1252' or 'utf-16le'`,
      );
    }
  }
}
