import type { Tokenizer } from '@streamparser/json';

export type NewTokenizer = () => Tokenizer;

/** How much text is tokenized at a time, so that little is beyond a page. */
const PIECE = 8 * 1024;

/** After an error it starts with this much, or each word of a damaged stretch would cost a whole piece. */
const FIRST_PIECE = 32;

/** The library counts bytes. With these masked, that is characters too, and no token's bounds depend on them. */
const NOT_ASCII = /[\u0080-\uffff]/g;

/** What is passed over to get the tokenizer going again after an error: a string, a sign, or a word. */
const DAMAGE = /([ \t\r\n]*)(?:"[^"\\]*(?:\\[^][^"\\]*)*"|[,:[\]{}]|[^ \t\r\n",:[\]{}]+)/y;

/** `[` and `{` differ only in this bit, and so do `]` and `}`. */
const CURLY = 32;
const OPEN = 123;
const CLOSE = 125;

const SPACE = 32;

/**
 * Stands in for the buffers in which the tokenizer builds each string and number. That is half its work, and only their
 * length is needed. They are private to it, so its version is pinned.
 */
class Unbuilt {
  byteLength = 0;

  appendChar(): void {
    this.byteLength++;
  }

  appendBuf(bytes: Uint8Array, start = 0, end = bytes.length): void {
    this.byteLength += end - start;
  }

  /** Half of a surrogate pair, which the tokenizer counts itself. */
  appendCharCode(): void {}

  reset(): void {
    this.byteLength = 0;
  }

  toString(): string {
    return '';
  }
}

/** The tokens of a text, as @streamparser/json finds them. What it refuses counts as a token too, for `JSON.parse` to name. */
export class Tokens {
  readonly #text: string;
  readonly #newTokenizer: NewTokenizer;
  #tokenizer: Tokenizer | undefined;
  /** Where the tokenizer started, how far it has been fed, and where its last token starts. */
  #origin = 0;
  #fed = 0;
  #last = -1;
  #pieceLength = PIECE;
  /** Where the tokens of the last piece start, and which is the next. */
  #starts: number[] = [];
  #index = 0;

  constructor(text: string, newTokenizer: NewTokenizer) {
    this.#text = text;
    this.#newTokenizer = newTokenizer;
  }

  /** Where the value that starts at `start` ends, or -1 if the text ends first. Values must be asked for in order. */
  endOfValue(start: number): number {
    const text = this.#text;
    let at = this.#from(start + 1);
    if ((text.charCodeAt(start) | CURLY) === OPEN) {
      for (let open = 1; at !== -1; at = this.#from(at + 1)) {
        const code = text.charCodeAt(at) | CURLY;
        if (code === OPEN) open++;
        else if (code === CLOSE && --open === 0) return at + 1;
      }
      return -1;
    }
    // A word such as 01 is two tokens, but one bad value.
    while (at !== -1 && text[start] !== '"' && text.charCodeAt(at - 1) > SPACE && !',:]}'.includes(text[at]!))
      at = this.#from(at + 1);
    return at === -1 ? -1 : start + text.slice(start, at).trimEnd().length;
  }

  /** The start of the first token at or after an offset, or -1. */
  #from(offset: number): number {
    for (;;) {
      const starts = this.#starts;
      for (; this.#index < starts.length; this.#index++)
        if (starts[this.#index]! >= offset) return starts[this.#index]!;
      if (this.#fed >= this.#text.length) return -1;
      this.#tokenizePiece();
    }
  }

  #tokenizePiece(): void {
    const piece = this.#text.slice(this.#fed, this.#fed + this.#pieceLength);
    this.#fed += piece.length;
    this.#pieceLength = Math.min(PIECE, 2 * this.#pieceLength);
    this.#starts = [];
    this.#index = 0;
    try {
      (this.#tokenizer ??= this.#open()).write(Buffer.from(piece.replace(NOT_ASCII, '_'), 'latin1'));
    } catch {
      this.#recover();
    }
  }

  #open(): Tokenizer {
    const tokenizer = this.#newTokenizer();
    Object.assign(tokenizer, { bufferedString: new Unbuilt(), bufferedNumber: new Unbuilt() });
    tokenizer.onToken = ({ offset }) => void this.#starts.push((this.#last = this.#origin + offset));
    return tokenizer;
  }

  /** A tokenizer is of no use after an error. The next starts after its last token, or else after the one it refused. */
  #recover(): void {
    const hasTokens = this.#last >= this.#origin;
    DAMAGE.lastIndex = hasTokens ? this.#last : this.#origin;
    const match = DAMAGE.exec(this.#text);
    if (match && !hasTokens) this.#starts.push(match.index + match[1]!.length);
    this.#origin = this.#fed = match ? DAMAGE.lastIndex : this.#text.length;
    this.#tokenizer = undefined;
    this.#pieceLength = FIRST_PIECE;
  }
}
