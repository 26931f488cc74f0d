import { FatalError, RefusedError } from 'millrace';
import { ChangedFileError } from './places/errors.ts';
import { type Anchor, type DecodedText, InvalidTextError } from './read/decoded-text.ts';
import { LINK, TextDigest } from './text-digest.ts';

/** The longest record that a file may have, in characters. */
export const MAX_RECORD = 16 * 1024 * 1024;

/** How far a text has been consumed, and proof of what stood before that point. */
export interface TextMark {
  /** In characters. */
  offset: number;
  /** The number of the next line. */
  line: number;
  digest: string;
  /** Whether nothing was known to follow. */
  isAtEnd: boolean;
  /** Where the file can be taken up again while it is the same version, and the digest's chain at the link after that. */
  shortcut: { anchor: Anchor; chain: string } | undefined;
  /** Set if the text is a stretch of a file: the line on which that began. It moves if lines before it are deleted. */
  firstLine?: number;
}

export class ChangedPastError extends RefusedError {
  constructor(name: string, where: string) {
    super(
      `${name} has changed ${where}, in the part that has been committed. Put that part back to resume, or pass --new-instance to start over`,
    );
  }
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
  readonly #text: DecodedText;
  #digest = new TextDigest();
  /** The buffer as it was when the digest last caught up. Doing so for each record would cost more than reading it. */
  #undigested = '';
  /** Set once it has been narrowed. `unread` is how much of the stretch has yet to come into the buffer. */
  #stretch: { firstLine: number; length: number; unread: number; isLast: boolean } | undefined;

  constructor(name: string, text: DecodedText) {
    this.name = name;
    this.#text = text;
  }

  /** Whether it is only a stretch of the file. */
  get isNarrowed(): boolean {
    return this.#stretch !== undefined;
  }

  /** Whether its end is the file's. */
  get reachesEnd(): boolean {
    return this.#stretch?.isLast ?? true;
  }

  get mark(): TextMark {
    const { length: offset, value: digest, chain } = this.#caughtUp();
    const anchor = this.#text.anchorBefore(offset - (offset % LINK));
    const isAtEnd = this.isAtEnd && this.buffer === '';
    if (this.#stretch)
      return { offset, line: this.line, digest, isAtEnd, shortcut: undefined, firstLine: this.#stretch.firstLine };
    return { offset, line: this.line, digest, isAtEnd, shortcut: anchor && { anchor, chain } };
  }

  get fraction(): number | undefined {
    const { length } = this.#caughtUp();
    if (this.#stretch) return length / (this.#stretch.length || 1);
    const read = this.#text.fraction;
    return read && Math.min(1, (read * length) / (length + this.buffer.length || 1));
  }

  /** Reads until the buffer has `length` characters, or to the end. */
  async fill(length: number): Promise<void> {
    this.#caughtUp();
    try {
      while (this.buffer.length < length && !this.isAtEnd) {
        const text = await this.#next();
        this.#undigested = this.buffer += text ?? '';
        this.isAtEnd = text === undefined;
      }
    } catch (error) {
      if (!(error instanceof InvalidTextError)) throw error;
      const line = this.line + (this.buffer + error.before).split(/\r\n?|\n/).length - 1;
      throw new FatalError(`${this.name} line ${line} ${error.message}`);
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
    this.buffer = this.buffer.slice(length);
    this.line += lines;
  }

  /** Consumes up to an offset, or to the end if that comes first. Returns the last character consumed. */
  async skipTo(offset: number): Promise<string> {
    let last = '';
    for (await this.fill(1); this.#caughtUp().length < offset && this.buffer !== ''; await this.fill(1)) {
      const skipped = this.buffer.slice(0, offset - this.#digest.length);
      last = skipped.at(-1)!;
      this.consume(skipped.length, countLines(skipped));
    }
    return last;
  }

  /** From now on the text is its next `length` characters alone. Of what lies before them, marks know only `head`. */
  narrow({ length, isLast, head }: { length: number; isLast: boolean; head: string }): void {
    this.#digest = new TextDigest(0, head);
    this.#undigested = this.buffer = this.buffer.slice(0, length);
    this.#stretch = { firstLine: this.line, length, unread: length - this.buffer.length, isLast };
  }

  /** Goes to where an earlier run stopped, provided that the text before it is the same. */
  async resume(mark: TextMark): Promise<void> {
    const line = mark.line + (this.#stretch ? this.#stretch.firstLine - mark.firstLine! : 0);
    if (this.#text.start > 0 && !this.#stretch) {
      const link = mark.offset - (mark.offset % LINK);
      this.#digest = new TextDigest(this.#text.start);
      await this.skipTo(link);
      this.#digest = new TextDigest(link, mark.shortcut!.chain);
    }
    const last = await this.skipTo(mark.offset);
    // The last record of a file may lack its line break, and then it must not have grown.
    const isOpen = mark.isAtEnd && /[^\r\n]/.test(last) && this.buffer !== '';
    if (this.#caughtUp().value !== mark.digest || (isOpen && !/^[\r\n]/.test(this.buffer)))
      throw new ChangedPastError(this.name, `before line ${line}`);
    this.line = isOpen ? line - 1 : line;
  }

  async #next(): Promise<string | undefined> {
    const stretch = this.#stretch;
    if (!stretch) return this.#text.next();
    if (stretch.unread === 0) return undefined;
    const text = (await this.#text.next())?.slice(0, stretch.unread);
    if (text === undefined) throw new ChangedFileError(this.name);
    stretch.unread -= text.length;
    return text;
  }

  #caughtUp(): TextDigest {
    this.#digest.update(this.#undigested.slice(0, this.#undigested.length - this.buffer.length));
    this.#undigested = this.buffer;
    return this.#digest;
  }
}

function countLines(text: string): number {
  let count = 0;
  for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) count++;
  return count;
}
