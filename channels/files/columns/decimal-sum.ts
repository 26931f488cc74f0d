import { RecordError } from 'millrace';
import { show } from 'millrace/kit';
import { plainDecimal, withScale } from './numbers.ts';

/** A float adds whole numbers exactly up to 2^53, which two of this size don't reach. */
const SMALL = 1e15;

/** An exact sum of decimals, with as many places as the longest of them. */
export class DecimalSum {
  /** The sum, in units of its last place, is both together. Most terms only touch the float. */
  #small = 0;
  #large = 0n;
  #places = 0;

  constructor(start: unknown = 0) {
    this.add(start);
  }

  get isZero(): boolean {
    return this.#units === 0n;
  }

  /** Null adds nothing. */
  add(term: unknown, sign: 1 | -1 = 1): this {
    if (term === null || term === undefined) return this;
    if (this.#places === 0 && Number.isInteger(term) && Math.abs(term as number) < SMALL)
      return this.#addSmall(sign * (term as number));
    const plain = plainDecimal(term);
    if (plain === undefined) throw new RecordError(`${show(term)} is not a decimal number, so it can't be added`);
    const point = plain.indexOf('.');
    const places = point === -1 ? 0 : plain.length - point - 1;
    const digits = point === -1 ? plain : plain.slice(0, point) + plain.slice(point + 1);
    if (places === this.#places && digits.length <= 15) return this.#addSmall(sign * Number(digits));
    if (places > this.#places) {
      this.#large = this.#units * 10n ** BigInt(places - this.#places);
      this.#small = 0;
      this.#places = places;
    }
    this.#large += BigInt(sign) * BigInt(digits) * 10n ** BigInt(this.#places - places);
    return this;
  }

  /** Drops all but the last digits, as a hash total does. */
  keep(digits: number): this {
    this.#large = this.#units % 10n ** BigInt(digits);
    this.#small = 0;
    return this;
  }

  toString(): string {
    return withScale(String(this.#units), this.#places)!;
  }

  get #units(): bigint {
    return this.#large + BigInt(this.#small);
  }

  #addSmall(units: number): this {
    this.#small += units;
    if (Math.abs(this.#small) >= SMALL) {
      this.#large = this.#units;
      this.#small = 0;
    }
    return this;
  }
}
