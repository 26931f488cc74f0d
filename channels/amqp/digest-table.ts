/** In characters of base64: 96 bits. */
export const DIGEST_LENGTH = 16;

/** A slot is six 32-bit words: four for the digest's characters, and two for its number. */
const SLOT = 6;

const FIRST_SLOTS = 1024;

/**
 * A map from digests to positive numbers, by linear probing in one buffer. In a `Map`, the strings that come and go would
 * cost the garbage collector more than all else that a reader does.
 */
export class DigestTable {
  #words = new Int32Array(FIRST_SLOTS * SLOT);
  /** A view of the same buffer. 0 marks a free slot. */
  #numbers = new Float64Array(this.#words.buffer);
  #mask = FIRST_SLOTS - 1;
  #size = 0;

  /** Sets the number of the digest that starts at `at` in the text. Returns the one that it had, or 0. */
  swap(text: string, at: number, number: number): number {
    if (this.#size * 2 > this.#mask) this.#grow();
    return this.#put(wordOf(text, at), wordOf(text, at + 4), wordOf(text, at + 8), wordOf(text, at + 12), number);
  }

  /** Removes the digest if it has this number. */
  remove(text: string, at: number, number: number): void {
    const [words, numbers, mask] = [this.#words, this.#numbers, this.#mask];
    let hole = this.#find(wordOf(text, at), wordOf(text, at + 4), wordOf(text, at + 8), wordOf(text, at + 12));
    if (numbers[numberAt(hole)] !== number) return;
    // A search ends at a free slot, so each later digest that would have to pass the hole moves into it.
    for (let slot = (hole + 1) & mask; numbers[numberAt(slot)] !== 0; slot = (slot + 1) & mask) {
      const home = homeOf(words[slot * SLOT]!, words[slot * SLOT + 1]!);
      if (((slot - home) & mask) < ((slot - hole) & mask)) continue;
      for (let word = 0; word < SLOT; word++) words[hole * SLOT + word] = words[slot * SLOT + word]!;
      hole = slot;
    }
    numbers[numberAt(hole)] = 0;
    this.#size--;
  }

  /** The slot that has these words, or else the free one that they would get. */
  #find(a: number, b: number, c: number, d: number): number {
    const words = this.#words;
    for (let slot = homeOf(a, b) & this.#mask; ; slot = (slot + 1) & this.#mask) {
      const at = slot * SLOT;
      if (this.#numbers[numberAt(slot)] === 0) return slot;
      if (words[at] === a && words[at + 1] === b && words[at + 2] === c && words[at + 3] === d) return slot;
    }
  }

  #put(a: number, b: number, c: number, d: number, number: number): number {
    const slot = this.#find(a, b, c, d);
    const words = this.#words;
    const old = this.#numbers[numberAt(slot)]!;
    words[slot * SLOT] = a;
    words[slot * SLOT + 1] = b;
    words[slot * SLOT + 2] = c;
    words[slot * SLOT + 3] = d;
    this.#numbers[numberAt(slot)] = number;
    if (old === 0) this.#size++;
    return old;
  }

  #grow(): void {
    const [words, numbers] = [this.#words, this.#numbers];
    this.#words = new Int32Array(2 * words.length);
    this.#numbers = new Float64Array(this.#words.buffer);
    this.#mask = 2 * this.#mask + 1;
    this.#size = 0;
    for (let at = 0; at < words.length; at += SLOT) {
      const number = numbers[numberAt(at / SLOT)]!;
      if (number !== 0) this.#put(words[at]!, words[at + 1]!, words[at + 2]!, words[at + 3]!, number);
    }
  }
}

function numberAt(slot: number): number {
  return slot * (SLOT / 2) + 2;
}

/** Four ASCII characters. */
function wordOf(text: string, at: number): number {
  return (
    text.charCodeAt(at) |
    (text.charCodeAt(at + 1) << 8) |
    (text.charCodeAt(at + 2) << 16) |
    (text.charCodeAt(at + 3) << 24)
  );
}

/** A character has only six random bits, so those of eight are mixed. */
function homeOf(a: number, b: number): number {
  const mixed = Math.imul(a ^ Math.imul(b, 0x85ebca6b), 0x9e3779b1);
  return mixed ^ (mixed >>> 15);
}
