import type { Ledger } from '../../core/chunk.ts';
import { HELD, type StageState } from '../../core/component.ts';

/** Lines in the order of their keys, stored in numbered blocks. */
export interface Run {
  readonly id: string;
  /** Among equal keys, lines of the run with the lower rank came first. */
  readonly rank: string;
  blocks: number;
  /** The bytes of its longest block. */
  longest: number;
}

/** Followed by an id: the runs that wait to be merged. */
export const WAITING = `${HELD}run/`;

export function blockKey({ id }: Run, block: number): string {
  return `${HELD}block/${id}/${block}`;
}

export const TAB = 9;
export const LINE_FEED = 10;

/** Up to this length, a loop copies text faster than a call to Node does. */
const SHORT_TEXT = 64;

/** Adds lines to a run, within one chunk. They are gathered as bytes, which makes no garbage. */
export class RunWriter {
  readonly #state: StageState;
  readonly #ledger: Ledger;
  readonly #run: Run;
  readonly #blockSize: number;
  #bytes: Buffer;
  #length = 0;
  #lineStart = 0;

  constructor(state: StageState, ledger: Ledger, run: Run, blockSize: number) {
    this.#state = state;
    this.#ledger = ledger;
    this.#run = run;
    this.#blockSize = blockSize;
    this.#bytes = Buffer.allocUnsafe(2 * blockSize);
  }

  byte(byte: number): void {
    this.#makeRoom(1);
    this.#bytes[this.#length++] = byte;
  }

  /** In digits. Turning it into text first would fill V8's cache of such texts, which lives in the old heap. */
  wholeNumber(number: number): void {
    let digits = 1;
    for (let power = 10; power <= number; power *= 10) digits++;
    this.#makeRoom(digits);
    const bytes = this.#bytes;
    for (let at = this.#length + digits - 1, rest = number; at >= this.#length; at--) {
      const tens = Math.floor(rest / 10);
      bytes[at] = 0x30 + (rest - tens * 10);
      rest = tens;
    }
    this.#length += digits;
  }

  /** It must be well formed, and have no line feed. */
  text(text: string): void {
    this.#makeRoom(3 * text.length);
    if (!this.#copyPrintable(text)) this.#length += this.#bytes.write(text, this.#length);
  }

  /** Writes a byte and the text, unless it has a tab or a line feed, or is not well formed. */
  tryText(byte: number, text: string): boolean {
    this.byte(byte);
    this.#makeRoom(3 * text.length);
    if (this.#copyPrintable(text)) return true;
    const isPlain = !text.includes('\t') && !text.includes('\n') && text.isWellFormed();
    this.#length += isPlain ? this.#bytes.write(text, this.#length) : -1;
    return isPlain;
  }

  endLine(): void {
    this.byte(LINE_FEED);
    this.#lineStart = this.#length;
    if (this.#length >= this.#blockSize) this.flush();
  }

  dropLine(): void {
    this.#length = this.#lineStart;
  }

  flush(): void {
    if (this.#length === 0) return;
    const text = this.#bytes.toString('utf8', 0, this.#length);
    this.#state.set(this.#ledger, blockKey(this.#run, this.#run.blocks++), text);
    this.#run.longest = Math.max(this.#run.longest, this.#length);
    this.#length = this.#lineStart = 0;
  }

  #copyPrintable(text: string): boolean {
    if (text.length > SHORT_TEXT) return false;
    const bytes = this.#bytes;
    let at = this.#length;
    for (let index = 0; index < text.length; index++) {
      const code = text.charCodeAt(index);
      if (code < 0x20 || code > 0x7e) return false;
      bytes[at++] = code;
    }
    this.#length = at;
    return true;
  }

  #makeRoom(bytes: number): void {
    if (this.#length + bytes <= this.#bytes.length) return;
    const larger = Buffer.allocUnsafe(2 * this.#length + bytes);
    this.#bytes.copy(larger, 0, 0, this.#length);
    this.#bytes = larger;
  }
}
