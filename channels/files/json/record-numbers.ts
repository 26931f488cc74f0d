import { parse } from 'lossless-json';
import { escapePattern } from '../records/escape-pattern.ts';

/** Part of any number with more digits than a float holds. V8 searches ten times as fast for a run that is written out. */
const LONG_RUN = new RegExp('[.-9]'.repeat(16));

/** Part of any other number that is too small for a float, or whose exponent is too long to be written out. */
const TINY = /[eE](?:-|\+?\d)\d\d\d/;

/** A number that a float would not give back as it is spelled, such as 1.50, 1e3, -0, or one with many digits. */
const FRAGILE_NUMBER = /[:,[]\s*(?:-0(?![.\d])|-?(?:\d+\.\d*0(?!\d)|0\.0{6}|[\d.]{16}|[\d.]+[eE]))/;

/** It also matches some text that is no key. */
const ESCAPED_KEY = /\\.[^"\\]*"\s*:/;

/** These bound the pattern, whatever keys a file makes up. */
const MAX_KEYS = 1000;
const MAX_KEY_LENGTH = 100;

/** The numbers under one key at any depth, and the search that found them. */
interface Found {
  literals: string[];
  search: number;
}

/** What a record's text says of its numbers, beyond the floats that `JSON.parse` has made of them. */
export class RecordNumbers {
  /** For each key that has been asked for. */
  readonly #found = new Map<string, Found>();
  #pattern: RegExp | undefined;
  #searches = 0;
  #text = '';
  #isSearched = false;
  #hasLongRun: boolean | undefined;
  #hasTiny: boolean | undefined;
  #spelled: Record<string, unknown> | null | undefined;

  /** Goes on to the next record, which must be valid JSON. */
  turnTo(text: string): void {
    this.#text = text;
    this.#isSearched = false;
    this.#hasLongRun = this.#hasTiny = this.#spelled = undefined;
  }

  /** Whether a safe integer in the record is sure to have the value that was written. */
  isExact(integer: number): boolean {
    if ((this.#hasLongRun ??= LONG_RUN.test(this.#text))) return false;
    return integer !== 0 || !(this.#hasTiny ??= TINY.test(this.#text));
  }

  /** The record with each number as its text, or null if the floats give those back. It is several times as slow as a search. */
  get spelled(): Record<string, unknown> | null {
    if (this.#spelled === undefined) this.#spelled = FRAGILE_NUMBER.test(this.#text) ? parseSpelled(this.#text) : null;
    return this.#spelled;
  }

  /**
   * Searches for the text of a number that some object in the record has under `key`. It finds that key in all objects, so
   * the answer is undefined unless all that have this value there spell it alike.
   */
  spellingAt(key: string, float: number): string | undefined {
    const found = this.#found.get(key);
    if (!found) this.#add(key);
    else if (!this.#isSearched) this.#search();
    if (found?.search !== this.#searches) return undefined;
    if (found.literals.length === 1) return found.literals[0];
    const [first, ...others] = found.literals.filter((literal) => Number(literal) === float);
    return others.every((other) => other === first) ? first : undefined;
  }

  /** The key is searched for from the next record on. */
  #add(key: string): void {
    if (this.#found.size === MAX_KEYS || key.length > MAX_KEY_LENGTH) return;
    this.#found.set(key, { literals: [], search: -1 });
    this.#pattern = undefined;
  }

  /** One pass for all keys, so that a record with hundreds takes linear time. */
  #search(): void {
    const text = this.#text;
    const search = ++this.#searches;
    this.#isSearched = true;
    // A key that is written with an escape would be missed.
    if (text.includes('\\') && ESCAPED_KEY.test(text)) return;
    const pattern = (this.#pattern ??= patternOf([...this.#found.keys()]));
    for (let match; (match = pattern.exec(text));) {
      const found = this.#found.get(match[1]!)!;
      if (found.search === search) found.literals.push(match[2]!);
      else found.literals = [match[2]!];
      found.search = search;
    }
  }
}

function patternOf(keys: string[]): RegExp {
  return new RegExp(String.raw`"(${keys.map(escapePattern).join('|')})(?="\s*:\s*(-?\d[-+\d.eE]*))`, 'g');
}

function parseSpelled(text: string): Record<string, unknown> {
  const spelled = parse(text, null, { parseNumber: (digits) => digits, onDuplicateKey: ({ newValue }) => newValue });
  return spelled as Record<string, unknown>;
}
