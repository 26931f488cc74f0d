import { fnv } from '../../core/fnv.ts';

/** 2 MiB. Up to some five million texts it tells most new ones, and then ever fewer. */
const WORDS = 2 ** 19;

/** Tells most texts that were never added from those that were, in a fixed room. A text's three bits share one word. */
export class BloomFilter {
  readonly #words = new Int32Array(WORDS);

  add(text: string): void {
    const hash = hashOf(text);
    this.#words[hash & (WORDS - 1)]! |= bitsOf(hash);
  }

  mayHave(text: string): boolean {
    const hash = hashOf(text);
    const bits = bitsOf(hash);
    return (this.#words[hash & (WORDS - 1)]! & bits) === bits;
  }
}

/** FNV-1a, folded, as its high bits are mixed best. */
function hashOf(text: string): number {
  const hash = fnv(text);
  return hash ^ (hash >>> 16);
}

function bitsOf(hash: number): number {
  const mixed = Math.imul(hash, 0x9e3779b1);
  return (1 << (mixed >>> 27)) | (1 << (mixed >>> 22)) | (1 << (mixed >>> 17));
}
