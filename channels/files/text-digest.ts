import { createHash, type Hash } from 'node:crypto';

/** In characters. */
export const LINK = 1024 * 1024;

/** The text is hashed in blocks of this many characters, so it makes no difference in what pieces it comes. */
const BLOCK = LINK / 128;

const BEYOND_LATIN_1 = /[\u0100-\uffff]/;

/** A digest of a text as a chain of links. Unlike one hash, it can be taken up again at the start of any link. */
export class TextDigest {
  /** How many characters it has had. */
  length: number;
  /** The digest of all before the current link. */
  chain: string;
  #hash: Hash;
  /** What it has had of the current block. */
  #block = '';

  constructor(length: number = 0, chain: string = '') {
    this.length = length;
    this.chain = chain;
    this.#hash = createHash('sha256').update(chain);
  }

  get value(): string {
    return withBlock(this.#hash.copy(), this.#block).digest('hex');
  }

  update(text: string): void {
    for (let start = 0; start < text.length;) {
      const part = text.slice(start, start + BLOCK - (this.length % BLOCK));
      this.#block += part;
      start += part.length;
      this.length += part.length;
      if (this.length % BLOCK > 0) continue;
      withBlock(this.#hash, this.#block);
      this.#block = '';
      if (this.length % LINK > 0) continue;
      this.chain = this.#hash.digest('hex');
      this.#hash = createHash('sha256').update(this.chain);
    }
  }
}

/** These are the two forms in which V8 keeps text. Making UTF-8 of it would take as long as hashing it. */
function withBlock(hash: Hash, block: string): Hash {
  const encoding = BEYOND_LATIN_1.test(block) ? 'utf16le' : 'latin1';
  return hash.update(encoding).update(block, encoding);
}
