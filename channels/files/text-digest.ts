import { createHash, type Hash } from 'node:crypto';

/** In characters. */
export const LINK = 1024 * 1024;

/** A digest of a text as a chain of links. Unlike one hash, it can be taken up again at the start of any link. */
export class TextDigest {
  /** How many characters it has had. */
  length: number;
  /** The digest of all before the current link. */
  chain: string;
  #hash: Hash;

  constructor(length: number = 0, chain: string = '') {
    this.length = length;
    this.chain = chain;
    this.#hash = createHash('sha256').update(chain);
  }

  get value(): string {
    return this.#hash.copy().digest('hex');
  }

  update(text: string): void {
    for (let start = 0; start < text.length;) {
      const part = text.slice(start, start + LINK - (this.length % LINK));
      this.#hash.update(part);
      start += part.length;
      this.length += part.length;
      if (this.length % LINK > 0) continue;
      this.chain = this.#hash.digest('hex');
      this.#hash = createHash('sha256').update(this.chain);
    }
  }
}
