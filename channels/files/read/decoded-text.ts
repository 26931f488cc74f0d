import type { TextDecoder } from 'node:util';
import { lazy } from '../../lazy.ts';
import { LINK } from '../text-digest.ts';
import type { Content } from './content.ts';

/** Text is cheapest to collect in small pieces. */
const PIECE = 64 * 1024;

/** In these a byte of ASCII is always a whole character, so a new decoder can start after it. */
const RESTARTABLE = /^(?:utf-8|windows-|iso-8859-)/;

/** Both have the same decoder. The larger adds the East Asian tables, which take milliseconds to load. */
const loadUnicode = lazy(() => import('@exodus/bytes/encoding-lite.js'));
const loadAll = lazy(() => import('@exodus/bytes/encoding.js'));

/** A point in one version of a file, both in its bytes and in its text. */
export interface Anchor {
  version: string;
  encoding: string;
  byte: number;
  character: number;
}

export class InvalidTextError extends Error {
  /** The text between what has been given and the fault. */
  readonly before: string;

  constructor(encoding: string, before: string) {
    super(
      `is not valid ${encoding}. Name the file's encoding with the option encoding, such as 'windows-1252' or 'utf-16le'`,
    );
    this.before = before;
  }
}

/** A file's content as pieces of text. */
export class DecodedText {
  /** How many characters of the file come before its first piece. */
  readonly start: number;
  readonly #content: Content;
  readonly #decoder: TextDecoder;
  /** In order, and about one for each link of the digest. */
  readonly #anchors: Anchor[];
  #block: Uint8Array = new Uint8Array();
  #bytes: number;
  #characters: number;

  private constructor(content: Content, decoder: TextDecoder, anchor: Anchor | undefined) {
    this.#content = content;
    this.#decoder = decoder;
    this.#anchors = anchor ? [anchor] : [];
    this.#bytes = anchor?.byte ?? 0;
    this.start = this.#characters = anchor?.character ?? 0;
  }

  /** `anchor` is where the content starts, if not at the start of the file. */
  static async open(content: Content, encoding: string, anchor: Anchor | undefined): Promise<DecodedText> {
    const { getBOMEncoding, TextDecoder } = await (encoding.startsWith('utf-') ? loadUnicode() : loadAll());
    // The library's own spelling of the Encoding Standard's "decode", whose single call can't stream or refuse bytes.
    const decoder = new TextDecoder(anchor?.encoding ?? getBOMEncoding(content.start) ?? encoding, {
      fatal: true,
      ignoreBOM: anchor !== undefined,
    });
    return new DecodedText(content, decoder, anchor);
  }

  get fraction(): number | undefined {
    return this.#content.fraction(this.#block.length);
  }

  /** The last at or before a character. Earlier ones are forgotten. */
  anchorBefore(character: number): Anchor | undefined {
    const anchors = this.#anchors;
    while (anchors.length > 1 && anchors[1]!.character <= character) anchors.shift();
    return anchors[0] && anchors[0].character <= character ? anchors[0] : undefined;
  }

  /** Undefined at the end. */
  async next(): Promise<string | undefined> {
    if (this.#block.length === 0) {
      const block = await this.#content.blocks.next();
      if (block.done) return this.#decode(undefined) || undefined;
      this.#block = block.value;
    }
    const piece = this.#block.subarray(0, PIECE);
    this.#block = this.#block.subarray(PIECE);
    const text = this.#decode(piece);
    this.#bytes += piece.length;
    this.#characters += text.length;
    if (piece.at(-1)! < 0x80) this.#anchor();
    return text;
  }

  #anchor(): void {
    const { version } = this.#content;
    const { encoding } = this.#decoder;
    if (version === undefined || !RESTARTABLE.test(encoding)) return;
    const linkOf = (character: number): number => Math.ceil(character / LINK);
    if (linkOf(this.#anchors.at(-1)?.character ?? -LINK) === linkOf(this.#characters)) this.#anchors.pop();
    this.#anchors.push({ version, encoding, byte: this.#bytes, character: this.#characters });
  }

  #decode(piece: Uint8Array | undefined): string {
    try {
      return this.#decoder.decode(piece, { stream: piece !== undefined });
    } catch {
      const { encoding } = this.#decoder;
      // Only to find the line. A piece may start within a character, so its first three say nothing.
      const text = new globalThis.TextDecoder(encoding).decode(piece);
      const at = text.indexOf('\uFFFD', this.#bytes === 0 ? 0 : 3);
      throw new InvalidTextError(encoding, text.slice(0, Math.max(0, at)));
    }
  }
}
