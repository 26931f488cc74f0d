import { NUMBERS, packNameOf } from '../../engine/letter-pack.ts';

/** A set of letters' ids, which takes one bit for each beside the name of its pack. */
export class LetterIds {
  readonly #packs = new Map<string, bigint>();
  #size = 0;

  get size(): number {
    return this.#size;
  }

  /** False if it was there. */
  add(id: string): boolean {
    return this.#set(id, true);
  }

  /** False if it wasn't there. */
  delete(id: string): boolean {
    return this.#set(id, false);
  }

  /** By pack, in the order in which those were first added. */
  *lists(size: number): Generator<string[], undefined> {
    let ids: string[] = [];
    for (const [name, bits] of this.#packs) {
      for (let rest = bits, at = 0; rest > 0n; rest >>= 1n, at++) {
        if ((rest & 1n) === 0n || ids.push(name + NUMBERS[at]!) < size) continue;
        yield ids;
        ids = [];
      }
    }
    if (ids.length > 0) yield ids;
  }

  #set(id: string, isIn: boolean): boolean {
    const name = packNameOf(id);
    const bit = 1n << BigInt(parseInt(id.slice(name.length), 16));
    const bits = this.#packs.get(name) ?? 0n;
    if (((bits & bit) !== 0n) === isIn) return false;
    this.#packs.set(name, bits ^ bit);
    this.#size += isIn ? 1 : -1;
    return true;
  }
}
